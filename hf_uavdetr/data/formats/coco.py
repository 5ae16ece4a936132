"""COCO: a JSON file for each split, with `images`, `annotations` and `categories`."""

import json
from pathlib import Path
from typing import Any

from hf_uavdetr.data.folder import Folder, read_bytes
from hf_uavdetr.data.records import LabelledObject, Reading, Record, checked_box
from hf_uavdetr.errors import InputError

_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_")


def label_files(folder: Folder) -> list[Path]:
    files = [file for file in folder.with_suffix(".json") if not file.name.startswith(_OTHER_TASKS)]
    # Looking for the keys, and not parsing, lets a damaged file be reported as damaged.
    return [file for file in files if _mentions(file, b'"images"', b'"annotations"')]


def _mentions(file: Path, *keys: bytes) -> bool:
    content = read_bytes(file)
    return all(key in content for key in keys)


def read(folder: Folder, files: list[Path]) -> Reading:
    reading = Reading([])
    for file in files:
        try:
            _read_file(folder, file, json.loads(read_bytes(file)), reading)
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"{file}: lacks the key {error}, which COCO labels need. Add it.") from error
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{file}: is not valid COCO JSON ({error}). Correct it.") from error
    return reading


def _read_file(folder: Folder, file: Path, content: dict[str, Any], reading: Reading) -> None:
    categories = sorted(content["categories"], key=lambda category: float(category["id"]))
    names = {str(category["id"]): str(category["name"] or "").strip() for category in categories}
    if not all(names.values()):
        raise InputError(f"{file}: a category has no name. Give it one.")
    used = {str(annotation["category_id"]) for annotation in content["annotations"]}
    parents = {category.get("supercategory") for category in categories if str(category["id"]) != "0"}
    if "0" in names and "0" not in used and names["0"] in parents:  # Roboflow's heading for the real classes
        del names["0"]
    reading.classes += [name for name in dict.fromkeys(names.values()) if name not in reading.classes]

    split = folder.split_of(file)
    records: dict[str, Record] = {}
    for entry in content["images"]:
        image = folder.find_image(entry["file_name"], file, split)
        if image is None:
            raise InputError(f"{file}: its image {entry['file_name']} is not in {folder.root}. Add it or its folder.")
        if str(entry["id"]) in records:
            raise InputError(f"{file}: two images have the id {entry['id']}. Give each its own.")
        size = (int(entry.get("width") or 0), int(entry.get("height") or 0))
        records[str(entry["id"])] = Record(
            image, split or folder.split_of(image.parent) or "train", file, stated_size=size
        )

    for number, annotation in enumerate(content["annotations"], 1):
        where = f"{file}, annotation {annotation.get('id', number)}"
        for key, known in (("image_id", records), ("category_id", names)):
            if str(annotation[key]) not in known:
                raise InputError(f"{where}: its {key} {annotation[key]} is not in the file. Correct or remove it.")
        if len(annotation["bbox"]) != 4:
            raise InputError(f"{where}: bbox should be [left, top, width, height], not {annotation['bbox']}.")
        left, top, width, height = map(float, annotation["bbox"])
        labelled = LabelledObject(
            names[str(annotation["category_id"])],
            checked_box(left, top, width, height, where),
            crowd=bool(int(annotation.get("iscrowd") or 0) or int(annotation.get("ignore") or 0)),
            area=float(annotation.get("area") or 0) or None,
        )
        records[str(annotation["image_id"])].objects.append(labelled)
    reading.records += records.values()
