"""VisDrone-DET: `annotations/NAME.txt` beside `images/NAME.jpg`."""

from pathlib import Path

from hf_uavdetr.data.folder import Folder
from hf_uavdetr.data.records import LabelledObject, Reading, checked_box
from hf_uavdetr.data.rows import numeric_rows
from hf_uavdetr.errors import InputError

CLASSES = ["pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor"]
_IGNORED_REGION, _OTHERS = 0, 11
_LAYOUT = "left,top,width,height,score,category,truncation,occlusion"


def label_files(folder: Folder) -> list[Path]:
    files = [file for file in folder.with_suffix(".txt") if file.parent.name.lower() == "annotations"]
    return files if any(folder.find_image(file.name, file) for file in files) else []


def read(folder: Folder, files: list[Path]) -> Reading:
    reading = Reading(CLASSES)
    for record in folder.records_for(files, reading):
        file = record.label_file
        for where, (left, top, width, height, score, category, *_) in numeric_rows(file, range(6, 9), _LAYOUT, reading):
            box = checked_box(left, top, width, height, where)
            if category not in range(_OTHERS + 1):
                raise InputError(f"{where}: category {category:g} is not one of VisDrone's, 0 to 11. Correct it.")
            if category == _IGNORED_REGION:
                record.ignored_regions.append(box)
            elif category == _OTHERS:
                reading.report('Boxes of "others", which VisDrone does not score, left out', file)
            else:
                record.objects.append(LabelledObject(CLASSES[int(category) - 1], box, crowd=score == 0))
    return reading
