"""AFO: YOLO rows in `6categories/NAME.txt`, split by `train.txt`, `validation.txt` and `test.txt`."""

from pathlib import Path

from hf_uavdetr.data.folder import Folder
from hf_uavdetr.data.records import LabelledObject, Reading, checked_box
from hf_uavdetr.data.rows import numeric_rows
from hf_uavdetr.errors import InputError
from hf_uavdetr.processing.decoding import upright_size

CLASSES = ["human", "wind/sup-board", "boat", "bouy", "sailboat", "kayak"]  # spelt as in the data set
_LAYOUT = "class, centre x, centre y, width, height"


def label_files(folder: Folder) -> list[Path]:
    # 1category and 2categories hold the same boxes again, under coarser classes.
    return [file for file in folder.with_suffix(".txt") if file.parent.name.lower() == "6categories"]


def read(folder: Folder, files: list[Path]) -> Reading:
    reading = Reading(CLASSES)
    for record in folder.records_for(files, reading):
        image_width, image_height = upright_size(record.image)
        for where, (category, x, y, width, height) in numeric_rows(record.label_file, range(5, 6), _LAYOUT, reading):
            if category not in range(len(CLASSES)):
                raise InputError(f"{where}: class {category:g} is not one of AFO's, 0 to 5. Correct it.")
            if max(x, y, width, height) > 1.5:
                raise InputError(f"{where}: these look like pixels. Give fractions of the image's width and height.")
            width, height = width * image_width, height * image_height
            box = checked_box(x * image_width - width / 2, y * image_height - height / 2, width, height, where)
            record.objects.append(LabelledObject(CLASSES[int(category)], box))
    return reading
