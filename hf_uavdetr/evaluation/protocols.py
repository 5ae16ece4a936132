"""Average precision under the named protocols."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from faster_coco_eval import COCO, COCOeval_faster

from hf_uavdetr.ops.boxes import corners_from_coco, mostly_inside_any

Row = Mapping[str, Any]

_OBJECT_COLUMNS = ("bbox", "category", "area", "iscrowd")


class Protocol(NamedTuple):
    max_detections: int  # for each image and class
    honours_ignored_regions: bool


PROTOCOLS = {"coco": Protocol(100, False), "dense": Protocol(500, True)}


def outside_ignored_regions(candidates: np.ndarray, row: Row) -> np.ndarray:
    inside = mostly_inside_any(torch.tensor(candidates[:, :4]), corners_from_coco(row["ignored_regions"]))
    return candidates[~inside.numpy()]


def score(
    rows: Iterable[Row], candidates: Iterable[np.ndarray], classes: Sequence[str], protocol: str = "coco"
) -> dict[str, Any]:
    """Score each row's detections, given as [N, 6] corners, score and class.

    Scores are fractions of 1, and None where the labels hold no object of that size or class.
    """
    rules = PROTOCOLS[protocol]
    images: list[dict] = []
    truths: list[dict] = []
    detections: list[dict] = []
    for image_id, (row, found) in enumerate(zip(rows, candidates, strict=True)):
        images.append({"id": image_id})
        objects = row["objects"]
        for box, category, area, crowd in zip(*(objects[key] for key in _OBJECT_COLUMNS), strict=True):
            truths.append(_annotation(len(truths), image_id, box, category, area, iscrowd=int(crowd)))
        found = found[found[:, 4] > 0]
        if rules.honours_ignored_regions:
            found = outside_ignored_regions(found, row)
        for x0, y0, x1, y1, confidence, category in found.tolist():
            box = [x0, y0, x1 - x0, y1 - y0]
            detections.append(_annotation(len(detections), image_id, box, category, box[2] * box[3], score=confidence))

    categories = [{"id": index} for index in range(len(classes))]
    sets = (COCO({"images": images, "categories": categories, "annotations": side}) for side in (truths, detections))
    evaluator = COCOeval_faster(*sets, iouType="bbox")
    evaluator.params.maxDets = [rules.max_detections]
    evaluator.evaluate()
    evaluator.accumulate()
    precision = evaluator.eval["precision"][..., 0]  # [IoU threshold, recall, class, size]
    any_size = precision[..., 0]
    return {
        "ap": _mean(any_size),
        "ap50": _mean(any_size[0]),
        "ap75": _mean(any_size[5]),
        **{f"ap_{size}": _mean(precision[..., index]) for index, size in enumerate(("small", "medium", "large"), 1)},
        "classes": {
            name: {"ap": _mean(any_size[..., index]), "ap50": _mean(any_size[0, :, index])}
            for index, name in enumerate(classes)
        },
    }


def _annotation(index: int, image: int, box: list[float], category: float, area: float, **rest: float) -> dict:
    return {"id": index + 1, "image_id": image, "bbox": box, "category_id": int(category), "area": area, **rest}


def _mean(precision: np.ndarray) -> float | None:
    defined = precision[precision >= 0]
    return float(defined.mean()) if defined.size else None
