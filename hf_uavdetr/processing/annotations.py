"""One image's boxes in pixels, and their way from COCO annotations to the model's labels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_uavdetr.errors import InputError
from hf_uavdetr.ops.boxes import area, clip, corners_from_coco, to_centers


class Annotations(NamedTuple):
    corners: Tensor  # [N, 4]
    classes: Tensor  # [N]
    ignored: Tensor  # [N]: a region where nothing is taught, and no object

    @classmethod
    def from_coco(cls, objects: Sequence[Mapping[str, Any]]) -> "Annotations":
        corners = corners_from_coco([[float(number) for number in item["bbox"]] for item in objects])
        if not (corners[:, 2:] >= corners[:, :2]).all():
            raise InputError("A bbox has a negative size or is not a number; give [left, top, width, height].")
        classes = torch.tensor([int(item["category_id"]) for item in objects], dtype=torch.long)
        ignored = torch.tensor([bool(item.get("iscrowd") or item.get("ignore")) for item in objects], dtype=torch.bool)
        return cls(corners, classes, ignored)

    def to_labels(self, height: int, width: int) -> dict[str, Tensor]:
        """Labels for the model, clipped to the image. A box with no area in it has nothing to be found by."""
        extent = torch.tensor([width, height])
        corners = clip(self.corners, extent)
        boxes = to_centers(corners) / extent.tile(2)
        is_object = ~self.ignored & (area(corners) > 0)
        return {"class_labels": self.classes[is_object], "boxes": boxes[is_object], "ignore_boxes": boxes[self.ignored]}
