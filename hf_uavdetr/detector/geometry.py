"""Where a batch's tokens lie, and the unit that its boxes are measured in."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

MIN_SIZE = 1e-3
_MAX_LOG_GROWTH = 4.0


class Geometry:
    """Boxes are float32 (centre x, centre y, width, height) in units.

    A unit is the image's own size (`box_unit=None`) or a fixed number of pixels. With a fixed unit nothing depends
    on an absolute position or on the image's size, so a crop and a whole frame are the same world.

    Args:
        sizes: [batch, 2], each image's (width, height) in pixels, without padding.
        padded_shape: (height, width) of the batch.
    """

    def __init__(
        self, sizes: Tensor, padded_shape: Sequence[int], strides: Sequence[int], box_unit: int | None
    ) -> None:
        self.sizes = sizes.float()
        self.strides = strides
        self.box_unit = box_unit
        self.unit = self.sizes if box_unit is None else torch.full_like(self.sizes, box_unit)
        height, width = (side + -side % strides[-1] for side in padded_shape)
        self.canvas = (height, width)
        self.shapes = [(height // stride, width // stride) for stride in strides]

    @cached_property
    def extent(self) -> Tensor:
        """[batch, 1, 2]: each image's (width, height) in units."""
        return (self.sizes / self.unit).unsqueeze(1)

    @cached_property
    def _cells(self) -> Tensor:
        """[tokens, 3]: each token's left and top in pixels, and its stride."""
        levels = []
        for stride, shape in zip(self.strides, self.shapes, strict=True):
            axes = [torch.arange(side, device=self.sizes.device, dtype=torch.float32) * stride for side in shape]
            top, left = torch.meshgrid(axes, indexing="ij")
            levels.append(torch.stack([left, top, torch.full_like(left, stride)], -1).flatten(0, 1))
        return torch.cat(levels)

    @cached_property
    def valid(self) -> Tensor:
        """[batch, tokens]: false for tokens that cover only padding."""
        return (self._cells[:, :2] < self.sizes.unsqueeze(1)).all(-1)

    @cached_property
    def centers(self) -> Tensor:
        """[batch, tokens, 2]: each token's centre in units."""
        return (self._cells[:, :2] + self._cells[:, 2:] / 2) / self.unit.unsqueeze(1)

    @cached_property
    def levels(self) -> Tensor:
        """[tokens]: each token's level."""
        return (self._cells[:, 2] / self.strides[0]).log2().round().long()

    @cached_property
    def cell_sizes(self) -> Tensor:
        """[batch, 1, levels, 2]: the (width, height) of each level's cells in units."""
        return self.unit.new_tensor(self.strides)[:, None] / self.unit[:, None, None]

    def anchors(self, finest_size: float) -> tuple[Tensor, Tensor]:
        """A box on every token, doubling in size with each level, and whether it may become a proposal."""
        sizes = (finest_size / self.strides[0] * self._cells[:, 2:]).expand_as(self.centers)
        anchors = torch.cat([self.centers, sizes], -1)
        if self.box_unit is None:
            return anchors, self.valid & ((anchors > 0.01) & (anchors < 0.99)).all(-1)
        return anchors, self.valid

    def refine(self, boxes: Tensor, steps: Tensor) -> Tensor:
        """Apply a box head's output: in logits for fractions of the image, else relative to the box's own size."""
        if self.box_unit is None:
            return (boxes.logit(MIN_SIZE) + steps).sigmoid()
        centers, sizes = boxes.chunk(2, -1)
        shift, growth = steps.chunk(2, -1)
        return torch.cat([centers + shift * sizes, sizes * growth.clamp(max=_MAX_LOG_GROWTH).exp()], -1)

    @cached_property
    def unit_on_canvas(self) -> Tensor:
        """[batch, 2]: a unit as a fraction of the padded feature maps."""
        return self.unit / self.unit.new_tensor(self.canvas[::-1])

    def to_fractions(self, boxes: Tensor) -> Tensor:
        """Units -> fractions of each image."""
        return boxes / self.extent.tile(2)

    def from_fractions(self, boxes: Tensor) -> Tensor:
        return boxes * self.extent.tile(2)
