"""From the backbone's maps to levels of one width."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn


class Neck(nn.ModuleList):
    """A 1x1 convolution for each map, and a strided 3x3 one on the last map for each extra level; each with a norm."""

    def __init__(self, channels: Sequence[int], width: int, extra_levels: int, norm: Callable[[int], nn.Module]):
        convolutions = [nn.Conv2d(inputs, width, 1, bias=False) for inputs in channels]
        convolutions += [
            nn.Conv2d(width if extra else channels[-1], width, 3, 2, 1, bias=False) for extra in range(extra_levels)
        ]
        super().__init__(nn.Sequential(convolution, norm(width)) for convolution in convolutions)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        projections = list(self)
        levels = [project(level) for project, level in zip(projections, maps, strict=False)]
        source = maps[-1]
        for project in projections[len(maps) :]:
            source = project(source)
            levels.append(source)
        return levels


def flatten_levels(levels: Sequence[Tensor]) -> Tensor:
    """Maps -> [batch, tokens, width], finest level first."""
    return torch.cat([level.flatten(2).transpose(1, 2) for level in levels], 1)
