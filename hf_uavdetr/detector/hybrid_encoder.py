"""H-DETR's hybrid encoder: attention on the coarsest level only, and convolutions across the levels."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hf_uavdetr.detector.attention import SelfAttention
from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.geometry import Geometry
from hf_uavdetr.detector.layers import ConvNorm, FeedForward, sine_encoding
from hf_uavdetr.detector.neck import Neck, flatten_levels
from hf_uavdetr.ops.windows import merge_windows, split_windows


class HybridEncoder(nn.Module):
    """Backbone maps in, tokens [batch, tokens, width] out, finest level first."""

    def __init__(self, config: UavDetrConfig, channels: Sequence[int]) -> None:
        super().__init__()
        width, joins = config.hidden_size, range(len(config.level_strides) - 1)
        self.neck = Neck(channels, width, config.extra_levels, nn.BatchNorm2d)
        self.enhancement = SemanticEnhancement(width, config.num_heads, config.feedforward_size)
        self.laterals = nn.ModuleList(ConvNorm(width, width) for _ in joins)
        self.top_down = nn.ModuleList(CspLayer(width, config.fusion_blocks) for _ in joins)
        self.downsamples = nn.ModuleList(ConvNorm(width, width, kernel=3, stride=2) for _ in joins)
        self.bottom_up = nn.ModuleList(CspLayer(width, config.fusion_blocks) for _ in joins)

    def forward(self, maps: Sequence[Tensor], geometry: Geometry) -> Tensor:
        projected = self.neck(maps)
        levels = [*projected[:-1], self.enhancement(projected[-1], geometry)]
        for fine in reversed(range(len(levels) - 1)):
            levels[fine + 1] = self.laterals[fine](levels[fine + 1])
            levels[fine] = self.top_down[fine](F.interpolate(levels[fine + 1], geometry.shapes[fine]), levels[fine])
        for fine in range(len(levels) - 1):
            levels[fine + 1] = self.bottom_up[fine](self.downsamples[fine](levels[fine]), levels[fine + 1])
        return flatten_levels([level + shortcut for level, shortcut in zip(levels, projected, strict=True)])


class CspLayer(nn.Module):
    """Fuses two maps at half width; only one of its two branches passes through the bottlenecks."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        half = width // 2
        self.branches = ConvNorm(2 * width, width)  # both 1x1 branches, in one convolution
        self.bottlenecks = nn.Sequential(
            *(nn.Sequential(ConvNorm(half, half), ConvNorm(half, half, kernel=3)) for _ in range(blocks))
        )
        self.merge = ConvNorm(width, width)

    def forward(self, resampled: Tensor, level: Tensor) -> Tensor:
        deep, shallow = self.branches(torch.cat([resampled, level], 1)).chunk(2, 1)
        return self.merge(torch.cat([self.bottlenecks(deep), shallow], 1))


class SemanticEnhancement(nn.Module):
    """One transformer layer on the coarsest map. It attends within one unit: the image, or windows of `box_unit`."""

    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__()
        self.attention = SelfAttention(width, heads)
        self.feedforward = FeedForward(width, inner, nn.GELU())

    def forward(self, level: Tensor, geometry: Geometry) -> Tensor:
        batch, channels, height, width = level.shape
        side = None if geometry.box_unit is None else geometry.box_unit // geometry.strides[-1]
        window = (side or height, side or width)

        def windows(of_tokens: Tensor) -> Tensor:
            """The coarsest level's share of [batch, tokens, N], as [batch * windows, cells, N]."""
            return split_windows(of_tokens[:, -height * width :].unflatten(1, (height, width)), window).flatten(0, 1)

        tokens, centers = windows(flatten_levels([level])), windows(geometry.centers)
        positions = sine_encoding(centers if side is None else centers % 1, channels // 2).to(tokens.dtype)
        visible = windows(geometry.valid.unsqueeze(-1)).transpose(1, 2).unsqueeze(1)
        visible = visible | ~visible.any(-1, keepdim=True)  # a window of pure padding must still look somewhere
        tokens = self.feedforward(self.attention(tokens, positions, visible))
        return merge_windows(tokens.unflatten(0, (batch, -1)), window, (height, width)).permute(0, 3, 1, 2)
