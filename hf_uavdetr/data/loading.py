"""`load_detection_dataset`: a labelled folder as a DatasetDict."""

import logging
import os
from pathlib import Path
from typing import Any

from datasets import ClassLabel, Dataset, DatasetDict, Features, Image, List, Value

from hf_uavdetr.data.checks import check_pairing, checked_size, drop_empty_boxes
from hf_uavdetr.data.folder import Folder
from hf_uavdetr.data.formats import FORMATS
from hf_uavdetr.data.records import Reading, Record
from hf_uavdetr.errors import InputError

logger = logging.getLogger(__name__)


def load_detection_dataset(path: str | os.PathLike) -> DatasetDict:
    """Read a folder in any known format into the splits `train`, `val` and `test` that it has.

    Labels are read afresh on every call and nothing is cached. Images stay on disk, for `decode_image`.
    """
    root = Path(path).expanduser().absolute()
    if not root.is_dir():
        raise InputError(f"{path}: no such folder. Give the folder that holds the images and their labels.")
    folder = Folder(root)
    reading = _read(folder)
    check_pairing(reading, folder)
    if not reading.records or not reading.classes:
        raise InputError(" ".join([f"{root}: holds no labelled objects.", *reading.summarise_problems()]))

    class_ids = {name: index for index, name in enumerate(reading.classes)}
    splits: dict[str, list[dict[str, Any]]] = {"train": [], "val": [], "test": []}
    for record in reading.records:
        size = checked_size(record)
        drop_empty_boxes(record, size, reading)
        splits[record.split].append(_row(record, len(splits[record.split]), size, class_ids))
    for problem in reading.summarise_problems():
        logger.warning(problem)
    features = _features(reading.classes)
    return DatasetDict({split: Dataset.from_list(rows, features) for split, rows in splits.items() if rows})


def class_names(dataset: Dataset) -> list[str]:
    return list(dataset.features["objects"]["category"].feature.names)


def image_paths(dataset: Dataset) -> list[str]:
    return [image["path"] for image in dataset["image"]]


def pick_split(splits: DatasetDict, name: str) -> Dataset:
    if name not in splits:
        raise InputError(f"The data has no {name} split; it has {', '.join(map(str, splits))}.")
    return splits[name]


def _read(folder: Folder) -> Reading:
    found = {name: files for name, reader in FORMATS.items() if (files := reader.label_files(folder))}
    if not found:
        raise InputError(
            f"{folder.root}: no labels in a known format ({', '.join(FORMATS)}) were found beside its "
            f"{len(folder.images)} images. docs/data.md shows each layout."
        )
    if len(found) > 1:
        examples = " and ".join(f"{name} ({files[0]})" for name, files in found.items())
        raise InputError(f"{folder.root}: holds labels in several formats, {examples}. Give a folder with one.")
    ((name, files),) = found.items()
    return FORMATS[name].read(folder, files)


def _row(record: Record, image_id: int, size: tuple[int, int], class_ids: dict[str, int]) -> dict[str, Any]:
    return {
        "image": {"path": str(record.image), "bytes": None},
        "image_id": image_id,
        "width": size[0],
        "height": size[1],
        "objects": {
            "bbox": [list(item.box) for item in record.objects],
            "category": [class_ids[item.name] for item in record.objects],
            "area": [item.area or item.box[2] * item.box[3] for item in record.objects],
            "iscrowd": [item.crowd for item in record.objects],
        },
        "ignored_regions": [list(box) for box in record.ignored_regions],
    }


def _features(classes: list[str]) -> Features:
    boxes = List(List(Value("float64"), length=4))
    objects = {
        "bbox": boxes,
        "category": List(ClassLabel(names=classes)),
        "area": List(Value("float64")),
        "iscrowd": List(Value("bool")),
    }
    numbers = {name: Value("int64") for name in ("image_id", "width", "height")}
    # Undecoded, so that one decoder with one EXIF policy serves training and prediction.
    return Features({"image": Image(decode=False), **numbers, "objects": objects, "ignored_regions": boxes})
