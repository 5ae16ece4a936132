"""DINO's encoder: every token samples a few points on every level."""

import math
from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn

from hf_uavdetr.detector.attention import DeformableAttention
from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.geometry import Geometry
from hf_uavdetr.detector.layers import FeedForward, sine_encoding
from hf_uavdetr.detector.neck import Neck, flatten_levels


class EncoderLayer(nn.Module):
    def __init__(self, config: UavDetrConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.attention = DeformableAttention(width, config.num_heads, len(config.level_strides), config.num_points)
        self.feedforward = FeedForward(width, config.feedforward_size, nn.ReLU())

    def forward(self, tokens: Tensor, positions: Tensor, geometry: Geometry) -> Tensor:
        attended = self.attention(tokens, positions, geometry.centers, geometry.cell_sizes, tokens, geometry)
        return self.feedforward(attended)


class DeformableEncoder(nn.Module):
    """Backbone maps in, tokens [batch, tokens, width] out, finest level first."""

    def __init__(self, config: UavDetrConfig, channels: Sequence[int]) -> None:
        super().__init__()
        width = config.hidden_size
        groups = math.gcd(32, width // 2)  # at least two channels each, or a 1x1 map has nothing to normalise
        self.neck = Neck(channels, width, config.extra_levels, partial(nn.GroupNorm, groups))
        self.level_embedding = nn.Embedding(len(config.level_strides), width)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))

    def forward(self, maps: Sequence[Tensor], geometry: Geometry) -> Tensor:
        tokens = flatten_levels(self.neck(maps))
        positions = self.level_embedding(geometry.levels)
        if geometry.box_unit is None:  # with a pixel unit, nothing may depend on where a token lies
            far_corners = geometry.centers + geometry.cell_sizes[:, 0, geometry.levels] / 2
            positions = positions + sine_encoding(far_corners, tokens.shape[-1] // 2, temperature=20)
        positions = positions.to(tokens.dtype)
        for layer in self.layers:
            tokens = layer(tokens, positions, geometry)
        return tokens
