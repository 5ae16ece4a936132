"""Pascal VOC: one XML file for each image, split by the lists in `ImageSets/Main` or by folder."""

from pathlib import Path
from xml.etree import ElementTree

from hf_uavdetr.data.folder import Folder, read_bytes
from hf_uavdetr.data.records import LabelledObject, Reading, checked_box
from hf_uavdetr.errors import InputError

_IGNORED_NAMES = ("dontcare", "don't care", "dont_care")


def label_files(folder: Folder) -> list[Path]:
    # Mapping software leaves NAME.tif.aux.xml beside images.
    files = [file for file in folder.with_suffix(".xml") if not file.name.lower().endswith(".aux.xml")]
    return files if any(_parse(file).tag == "annotation" for file in files) else []


def read(folder: Folder, files: list[Path]) -> Reading:
    reading = Reading([])
    roots = {}
    for file in files:
        if (root := _parse(file)).tag == "annotation":
            roots[file] = root
        else:
            reading.report("XML files that are not Pascal VOC, left out", file)
    stated_names = {file: (root.findtext("filename") or "").strip() for file, root in roots.items()}
    spellings: dict[str, str] = {}
    for record in folder.records_for(roots, reading, stated_names):
        file, root = record.label_file, roots[record.label_file]
        if root.findtext("size/width") and root.findtext("size/height"):
            record.stated_size = (int(_number(root, "size/width", file)), int(_number(root, "size/height", file)))
        for number, item in enumerate(root.iterfind("object"), 1):
            where = f"{file}, object {number}"
            x0, y0, x1, y1 = (_number(item, f"bndbox/{edge}", where) for edge in ("xmin", "ymin", "xmax", "ymax"))
            box = checked_box(x0, y0, x1 - x0, y1 - y0, where)
            name = (item.findtext("name") or "").strip()
            if not name:
                raise InputError(f"{where}: has no <name>. Give it its class.")
            if name.casefold() in _IGNORED_NAMES:
                record.ignored_regions.append(box)
                continue
            if spellings.setdefault(name.casefold(), name) != name:
                reading.report("Class names that differ only in letter case, merged", file)
            difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
            record.objects.append(LabelledObject(spellings[name.casefold()], box, crowd=difficult))
    reading.classes = [spellings[key] for key in sorted(spellings)]
    return reading


def _parse(file: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_bytes(file))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file}: is not valid XML ({error}). Correct or remove it.") from error


def _number(element: ElementTree.Element, path: str, where: object) -> float:
    text = element.findtext(path) or ""
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{where}: <{path}> should be a number, but is {text[:40]!r}. Correct it.") from None
