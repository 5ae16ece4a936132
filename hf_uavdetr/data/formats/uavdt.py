"""UAVDT: `GT/SEQUENCE_gt_whole.txt` labels the frames `SEQUENCE/img000001.jpg`."""

from pathlib import Path

from hf_uavdetr.data.folder import Folder
from hf_uavdetr.data.records import LabelledObject, Reading, Record, checked_box
from hf_uavdetr.data.rows import numeric_rows
from hf_uavdetr.errors import InputError

CLASSES = ["car", "truck", "bus"]
_LABELS, _IGNORED = "_gt_whole.txt", "_gt_ignore.txt"
_LAYOUT = "frame,track,left,top,width,height,out-of-view,occlusion,category"
# For copies that lack the M_attr folder.
_OFFICIAL_TEST = (
    "m0203 m0205 m0208 m0209 m0403 m0601 m0602 m0606 m0701 m0801 "
    "m0802 m1001 m1004 m1007 m1009 m1101 m1301 m1302 m1303 m1401"
)


def label_files(folder: Folder) -> list[Path]:
    return [file for file in folder.files if file.name.lower().endswith(_LABELS)]


def read(folder: Folder, files: list[Path]) -> Reading:
    reading = Reading(CLASSES)
    frames = {(image.parent.name.lower(), image.stem.lower()): image for image in folder.images}
    by_name = {(file.parent, file.name.lower()): file for file in folder.with_suffix(".txt")}
    splits = {
        file.name[:5].lower(): file.parent.name.lower()
        for file in folder.files
        if file.parent.parent.name.lower() == "m_attr" and file.parent.name.lower() in ("train", "test")
    }
    for file in files:
        sequence = file.name.lower().removesuffix(_LABELS)
        split = splits.get(sequence, "test" if sequence in _OFFICIAL_TEST.split() else "train")
        # A frame with no rows gets no record: some sequences are unlabelled for a stretch that does show vehicles.
        records: dict[float, Record] = {}
        for where, (frame, _, left, top, width, height, _, _, category) in numeric_rows(
            file, range(9, 10), _LAYOUT, reading
        ):
            if category not in (1, 2, 3):
                raise InputError(f"{where}: category {category:g} is not one of UAVDT's, 1 to 3. Correct it.")
            image = frames.get((sequence, f"img{frame:06.0f}"))
            if image is None:
                reading.report("Boxes on frames that are missing, left out", file)
                continue
            labelled = LabelledObject(CLASSES[int(category) - 1], checked_box(left, top, width, height, where))
            records.setdefault(frame, Record(image, split, file)).objects.append(labelled)
        if ignore_file := by_name.get((file.parent, sequence + _IGNORED)):
            for where, (frame, _, left, top, width, height, *_) in numeric_rows(
                ignore_file, range(6, 10), _LAYOUT, reading
            ):
                if frame in records:
                    records[frame].ignored_regions.append(checked_box(left, top, width, height, where))
        reading.records += [records[frame] for frame in sorted(records)]
    return reading
