"""`uavdetr evaluate`."""

import json
from argparse import Namespace
from typing import Any

import numpy as np
from tqdm import tqdm

from hf_uavdetr.data.loading import class_names, image_paths, load_detection_dataset, pick_split
from hf_uavdetr.detector.relabelling import find_classes
from hf_uavdetr.errors import InputError
from hf_uavdetr.evaluation.protocols import PROTOCOLS, score
from hf_uavdetr.inference.detector import Detector


def run(options: Namespace) -> int:
    splits = load_detection_dataset(options.data)
    split = options.split or (str(next(iter(splits))) if len(splits) == 1 else "val")
    dataset = pick_split(splits, split)
    classes = class_names(dataset)
    detector = Detector.from_pretrained(options.model, options.device)

    known = detector.model.config.class_names
    labelled = {classes[index] for objects in dataset["objects"] for index in objects["category"]}
    if None in find_classes(sorted(labelled), known):
        raise InputError(
            f"The data has classes that the model lacks. Model: {', '.join(known)}. Data: {', '.join(classes)}."
        )
    to_data = np.array([-1 if index is None else index for index in find_classes(known, classes)])

    candidates = []
    for found in tqdm(detector.candidates(image_paths(dataset)), total=len(dataset), disable=None, leave=False):
        found[:, 5] = to_data[found[:, 5].astype(int)]
        candidates.append(found[found[:, 5] >= 0])  # as in COCO, a class with no labels is not scored
    scores = {name: score(dataset, candidates, classes, name) for name in PROTOCOLS}
    print(json.dumps(scores) if options.json else f"{len(dataset)} images of {split}\n\n{_table(scores)}")
    return 0


def _table(scores: dict[str, dict[str, Any]]) -> str:
    def line(title: str, cells: list[Any]) -> str:
        texts = [f"{cell:.3f}" if isinstance(cell, float) else cell or "-" for cell in cells]
        return f"{title:<20}" + "".join(f"{text:>11}" for text in texts)

    columns = [name for name in scores["coco"] if name != "classes"]
    by_protocol = [line(name, [result[column] for column in columns]) for name, result in scores.items()]
    by_class = [line(name, list(result.values())) for name, result in scores["coco"]["classes"].items()]
    return "\n".join([line("protocol", columns), *by_protocol, "", line("class (coco)", ["ap", "ap50"]), *by_class])
