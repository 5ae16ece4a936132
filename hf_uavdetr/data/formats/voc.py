"""Pascal VOC: one XML file for each image, split by the lists in `ImageSets/Main` or by folder."""

from pathlib import Path
from xml.etree import ElementTree

from hf_uavdetr.data.folder import SPLIT_NAMES, Folder, read_bytes, read_lines
from hf_uavdetr.data.records import LabelledObject, Reading, Record, checked_box
from hf_uavdetr.errors import InputError
from hf_uavdetr.processing.decoding import IMAGE_SUFFIXES

_IGNORED_NAMES = ("dontcare", "don't care", "dont_care")


def label_files(folder: Folder) -> list[Path]:
    # Mapping software leaves NAME.tif.aux.xml beside images.
    files = [file for file in folder.with_suffix(".xml") if not file.name.lower().endswith(".aux.xml")]
    return files if any(_parse(file).tag == "annotation" for file in files) else []


def read(folder: Folder, files: list[Path]) -> Reading:
    reading = Reading([])
    listed = _listed_splits(folder)
    spellings: dict[str, str] = {}
    for file in files:
        root = _parse(file)
        if root.tag != "annotation":
            reading.report("XML files that are not Pascal VOC, left out", file)
            continue
        stated_name = (root.findtext("filename") or "").strip()
        image = folder.find_image(file.name, file) or folder.find_image(stated_name, file)
        split = listed.get(file.stem.casefold()) if listed else folder.split_of(file.parent) or "train"
        if image is None or split is None:
            reading.report(f"Label files {'in no split list' if image else 'without an image'}, left out", file)
            continue
        record = Record(image, split, file)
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
        reading.records.append(record)
    reading.classes = [spellings[key] for key in sorted(spellings)]
    return reading


def _listed_splits(folder: Folder) -> dict[str, str]:
    lists = [
        file
        for file in folder.with_suffix(".txt")
        if file.stem.lower() in SPLIT_NAMES and file.parent.name.lower() in ("main", "imagesets")
    ]
    splits: dict[str, str] = {}
    for file in sorted(lists, key=lambda file: file.stem.lower() == "trainval"):  # trainval only adds the rest
        split = SPLIT_NAMES[file.stem.lower()]
        for line in filter(None, map(str.strip, read_lines(file))):
            entry = Path(line.casefold())
            stem = entry.stem if entry.suffix in IMAGE_SUFFIXES else entry.name
            if splits.setdefault(stem, split) != split and file.stem.lower() != "trainval":
                raise InputError(f"{file}: {line} is also listed for {splits[stem]}. Keep it in one split.")
    return splits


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
