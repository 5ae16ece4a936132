"""The two post-norm residual attention layers. Positions steer where they look, and never enter the values."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import initialization

from hf_uavdetr.detector.geometry import Geometry
from hf_uavdetr.detector.layers import Float32Linear, Linear
from hf_uavdetr.ops.deformable_attention import deformable_attention


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key = Linear(width, 2 * width)
        self.value = Linear(width, width)
        self.output = Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, positions: Tensor, mask: Tensor | None) -> Tensor:
        """`mask` is a bias, or true where a token may look, as `scaled_dot_product_attention` takes it."""
        projections = (*self.query_key(tokens + positions).chunk(2, -1), self.value(tokens))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projections)
        mixed = F.scaled_dot_product_attention(query, key, value, mask)
        return self.norm(tokens + self.output(mixed.transpose(1, 2).flatten(2)))


class SamplingOffsets(Float32Linear):
    """Starts each head looking in its own direction, with its points evenly spaced out to the box's edge."""

    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        self.layout = (heads, levels, points)
        super().__init__(width, heads * levels * points * 2)

    def reset_parameters(self) -> None:
        heads, levels, points = self.layout
        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = torch.stack([angles.cos(), angles.sin()], -1)
        directions = directions / directions.abs().amax(-1, keepdim=True)
        offsets = directions[:, None, None] * torch.arange(1, points + 1)[:, None]
        nn.init.zeros_(self.weight)
        initialization.copy_(self.bias, offsets.expand(heads, levels, points, 2).flatten())

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).unflatten(-1, (*self.layout, 2))


class DeformableAttention(nn.Module):
    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.heads = heads
        self.offsets = SamplingOffsets(width, heads, levels, points)
        self.weights = Float32Linear(width, heads * levels * points)
        self.value = Linear(width, width)
        self.output = Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(
        self, queries: Tensor, positions: Tensor, centers: Tensor, steps: Tensor, tokens: Tensor, geometry: Geometry
    ) -> Tensor:
        """Let each query sample the pyramid's `tokens` around its centre.

        `centers` is [batch, queries, 2], and `steps`, the length of an offset of 1, is [batch, queries or 1,
        levels or 1, 2]; both in units.
        """
        steering = queries + positions
        offsets = self.offsets(steering)
        weights = self.weights(steering).unflatten(-1, (self.heads, -1)).softmax(-1).view(offsets.shape[:-1])
        scale = geometry.unit_on_canvas[:, None, None, None, None]
        locations = centers[:, :, None, None, None] * scale + offsets * (steps[:, :, None, :, None] * scale)
        values = (self.value(tokens) * geometry.valid.unsqueeze(-1)).unflatten(-1, (self.heads, -1))
        return self.norm(queries + self.output(deformable_attention(values, geometry.shapes, locations, weights)))
