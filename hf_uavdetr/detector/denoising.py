"""Denoising queries: noisy copies of the labels, which the decoder must restore (positives) or reject (negatives)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.geometry import MIN_SIZE, Geometry
from hf_uavdetr.detector.structures import Assignment, Queries
from hf_uavdetr.detector.targets import Targets
from hf_uavdetr.ops.boxes import clip, to_centers, to_corners


class DenoisingQueries(NamedTuple):
    queries: Queries
    assignment: Assignment
    groups: Tensor  # [batch, slots]

    def visibility(self, matching_queries: int) -> Tensor:
        """[batch, 1, all, all] for these queries followed by the matching ones, which everyone may see."""
        groups = nn.functional.pad(self.groups, (0, matching_queries), value=-1)
        return ((groups[:, :, None] == groups[:, None]) | (groups[:, None] == -1)).unsqueeze(1)


def _signed_magnitudes(like: Tensor, negative: Tensor) -> Tensor:
    """Uniform in (-1, 1) for positives, and of magnitude [1, 2) for negatives."""
    return (torch.rand_like(like) + negative) * (torch.randint_like(like, 2) * 2 - 1)


def adversarial_noise(boxes: Tensor, negative: Tensor, extent: Tensor, scale: float = 0.5) -> Tensor:
    """H-DETR's equations 5 and 6: centres stay, and each side is multiplied by 1 + alpha * lambda / 2."""
    centers, sizes = boxes.chunk(2, -1)
    lambdas = _signed_magnitudes(sizes, negative) / 4
    return torch.cat([centers, sizes * (1 + scale * lambdas / 2)], -1)


def dino_noise(boxes: Tensor, negative: Tensor, extent: Tensor, scale: float = 1.0) -> Tensor:
    """DINO's: each edge moves by itself, by a multiple of half the side."""
    shifts = _signed_magnitudes(boxes, negative) * boxes[..., 2:].tile(2) * (scale / 2)
    return to_centers(clip(to_corners(boxes) + shifts, extent))


class Denoiser(nn.Module):
    """Fills `denoising_pairs` positive slots and as many negative ones, whatever the number of objects.

    An image with few objects repeats them in several groups; one with too many gives a random sample.
    """

    def __init__(self, config: UavDetrConfig) -> None:
        super().__init__()
        self.config = config
        self.label_embedding = nn.Embedding(config.num_classes, config.hidden_size)

    def forward(self, targets: Targets, geometry: Geometry) -> DenoisingQueries:
        config, device = self.config, targets.boxes.device
        pairs = config.denoising_pairs
        slots = torch.arange(2 * pairs, device=device)
        negative, places = slots >= pairs, slots % pairs

        counts = targets.counts.unsqueeze(1)
        group_size = counts.clamp(1, pairs)
        filled = pairs // group_size * group_size
        is_padding = torch.arange(targets.classes.shape[1], device=device) >= counts
        shuffled = (torch.rand(is_padding.shape, device=device) + is_padding).argsort(1)
        objects = shuffled.gather(1, places % group_size)
        classes, boxes = targets.take(objects)

        redrawn = torch.rand(classes.shape, device=device) < config.label_noise
        classes = torch.where(redrawn, torch.randint_like(classes, config.num_classes), classes)
        noise = adversarial_noise if config.denoising_noise == "adversarial" else dino_noise
        strength = () if config.box_noise_scale is None else (config.box_noise_scale,)
        centers, sizes = noise(boxes, negative.unsqueeze(1), geometry.extent, *strength).chunk(2, -1)
        boxes = torch.cat([centers, sizes.clamp(min=MIN_SIZE)], -1)

        # An image's positives together weigh as much as its objects do in the matching loss; spare slots nothing.
        weights = (places < filled) * targets.findable(config.num_queries).unsqueeze(1) / filled
        assignment = Assignment(objects.masked_fill(negative, -1)[None], weights)
        return DenoisingQueries(Queries(self.label_embedding(classes), boxes), assignment, places // group_size)
