"""The tensors that pass between the detector's parts. Boxes are (centre x, centre y, width, height) in units."""

from typing import NamedTuple

from torch import Tensor


class Queries(NamedTuple):
    content: Tensor  # [batch, queries, width]
    boxes: Tensor  # [batch, queries, 4]


class Predictions(NamedTuple):
    logits: Tensor  # [layers, batch, queries, classes]
    boxes: Tensor  # [layers, batch, queries, 4]

    def of_queries(self, queries: slice) -> "Predictions":
        return Predictions(self.logits[:, :, queries], self.boxes[:, :, queries])


class Assignment(NamedTuple):
    objects: Tensor  # [layers or 1, batch, queries]: the object that each query must find, or -1 for background
    weights: Tensor  # broadcasts against `objects`: how much each query's loss counts
