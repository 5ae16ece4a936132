"""A batch's labels as padded tensors."""

from collections.abc import Mapping, Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hf_uavdetr.errors import InputError

_BUCKET = 16  # few distinct shapes, for allocators and compilers


class Targets(dict[str, Tensor]):
    """A mapping, so that Trainer and Accelerate move it between devices. Boxes are centre and size."""

    @classmethod
    def from_labels(cls, labels: Sequence[Mapping[str, Tensor]], num_classes: int) -> Self:
        """Check and pad labels in transformers' form, with optional `ignore_boxes`."""
        boxes = [label["boxes"].reshape(-1, 4).float() for label in labels]
        ignored = [label.get("ignore_boxes", boxes[0][:0]).reshape(-1, 4).float() for label in labels]
        targets = cls(
            classes=_padded([label["class_labels"].long() for label in labels]),
            boxes=_padded(boxes),
            ignored=_padded(ignored),
            counts=torch.tensor([len(rows) for rows in boxes], device=boxes[0].device),
        )
        if ((targets.classes < 0) | (targets.classes >= num_classes)).any():
            raise InputError(
                f"class_labels run from {targets.classes.min()} to {targets.classes.max()}, but the model's classes "
                f"are 0 to {num_classes - 1}. Map category ids to that range."
            )
        if not ((targets.boxes.abs() <= 2).all() and (targets.boxes[..., 2:] >= 0).all()):
            raise InputError(
                "boxes must be (centre x, centre y, width, height) in fractions of the image, with no negative size. "
                "The image processor makes them from COCO annotations."
            )
        return targets

    @property
    def classes(self) -> Tensor:
        """[batch, objects]"""
        return self["classes"]

    @property
    def boxes(self) -> Tensor:
        """[batch, objects, 4]"""
        return self["boxes"]

    @property
    def ignored(self) -> Tensor:
        """[batch, regions, 4]; padding has no area."""
        return self["ignored"]

    @property
    def counts(self) -> Tensor:
        """[batch]: each image's objects, which come before its padding."""
        return self["counts"]

    def findable(self, num_queries: int) -> Tensor:
        """[batch]: the objects that can get a query, which are those that a loss is averaged over."""
        return self.counts.clamp(max=num_queries)

    def take(self, objects: Tensor) -> tuple[Tensor, Tensor]:
        """The classes and boxes at indices [..., batch, N]."""
        images = torch.arange(len(self.counts), device=objects.device).unsqueeze(1)
        return self.classes[images, objects], self.boxes[images, objects]


def _padded(rows: list[Tensor]) -> Tensor:
    stacked = pad_sequence(rows, batch_first=True)
    length = stacked.shape[1]
    return F.pad(stacked, (0, 0) * (stacked.ndim - 2) + (0, -length % _BUCKET if length else _BUCKET))
