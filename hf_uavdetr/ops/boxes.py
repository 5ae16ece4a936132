"""Box geometry. Boxes lie on the last axis, and all other axes broadcast."""

import math

import torch
from torch import Tensor

_TINY = 1e-12  # a 2 px box covers 3e-7 of a 4,000 px frame, so the usual 1e-7 would distort its overlap


def to_corners(boxes: Tensor) -> Tensor:
    """(centre x, centre y, width, height) -> (x0, y0, x1, y1)."""
    centers, sizes = boxes.chunk(2, -1)
    return torch.cat([centers - sizes / 2, centers + sizes / 2], -1)


def to_centers(corners: Tensor) -> Tensor:
    """(x0, y0, x1, y1) -> (centre x, centre y, width, height)."""
    low, high = corners.chunk(2, -1)
    return torch.cat([(low + high) / 2, high - low], -1)


def corners_from_coco(boxes: object) -> Tensor:
    """Rows of (left, top, width, height), possibly none -> float corners [N, 4]."""
    low, sizes = torch.as_tensor(boxes, dtype=torch.float32).reshape(-1, 4).chunk(2, -1)
    return torch.cat([low, low + sizes], -1)


def clip(corners: Tensor, extent: Tensor) -> Tensor:
    """Keep corners between the origin and `extent`, which is (width, height)."""
    return corners.clamp(min=0).minimum(extent.tile(2))


def area(corners: Tensor) -> Tensor:
    return (corners[..., 2] - corners[..., 0]) * (corners[..., 3] - corners[..., 1])


def _intersection(a: Tensor, b: Tensor) -> Tensor:
    width, height = (
        (a[..., axis + 2].minimum(b[..., axis + 2]) - a[..., axis].maximum(b[..., axis])).clamp(min=0)
        for axis in (0, 1)
    )
    return width * height


def _hull_sides(a: Tensor, b: Tensor) -> list[Tensor]:
    return [a[..., axis + 2].maximum(b[..., axis + 2]) - a[..., axis].minimum(b[..., axis]) for axis in (0, 1)]


def _iou_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    intersection = _intersection(a, b)
    union = area(a) + area(b) - intersection
    return intersection / union.clamp(min=_TINY), union


def share_inside(corners: Tensor, regions: Tensor) -> Tensor:
    """The fraction of each box that its region covers."""
    return _intersection(corners, regions) / area(corners).clamp(min=_TINY)


def mostly_inside_any(corners: Tensor, regions: Tensor) -> Tensor:
    """Whether at least half of each box [..., N, 4] lies in one of the regions [..., R, 4]."""
    return (share_inside(corners.unsqueeze(-2), regions.unsqueeze(-3)) >= 0.5).any(-1)


def generalized_iou(a: Tensor, b: Tensor) -> Tensor:
    """GIoU of boxes given as corners."""
    iou, union = _iou_and_union(a, b)
    width, height = _hull_sides(a, b)
    hull = width * height
    return iou - (hull - union) / hull.clamp(min=_TINY)


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """CIoU of boxes given as corners; finite, with a finite gradient, for boxes of no size."""
    iou, _ = _iou_and_union(a, b)
    width, height = _hull_sides(a, b)
    a, b = to_centers(a), to_centers(b)
    distance = (a[..., :2] - b[..., :2]).square().sum(-1) / (width.square() + height.square()).clamp(min=_TINY)
    angle_a, angle_b = (torch.atan2(*box[..., 2:].clamp(min=1e-6).unbind(-1)) for box in (a, b))
    aspect = (2 / math.pi * (angle_a - angle_b)).square()
    trade_off = (aspect / (1 - iou + aspect).clamp(min=1e-7)).detach()
    return iou - distance - trade_off * aspect
