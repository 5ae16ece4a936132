"""Multi-scale deformable attention: a weighted sum of bilinear samples from a feature pyramid."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

Shapes = Sequence[tuple[int, int]]


def deformable_attention(values: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor) -> Tensor:
    """Sample in float32, by the faster method for the device.

    Args:
        values: [batch, tokens, heads, channels], the levels flattened one after another.
        shapes: (height, width) of each level.
        locations: [batch, queries, heads, levels, points, 2], (x, y) in fractions of the map; outside it is zero.
        weights: [batch, queries, heads, levels, points].

    Returns:
        [batch, queries, heads * channels].
    """
    method = by_gathering if values.device.type == "cpu" else by_grid_sample
    with torch.autocast(values.device.type, enabled=False):
        return method(values.float(), shapes, locations.float(), weights.float()).to(values.dtype)


def by_grid_sample(values: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor) -> Tensor:
    """The definition."""
    maps = values.permute(0, 2, 3, 1).flatten(0, 1).split([height * width for height, width in shapes], -1)
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1)
    samples = [
        F.grid_sample(flat.unflatten(-1, shape), grids[:, :, level], align_corners=False)
        for level, (flat, shape) in enumerate(zip(maps, shapes, strict=True))
    ]
    mixed = (torch.stack(samples, -2) * weights.transpose(1, 2).flatten(0, 1).unsqueeze(1)).sum((-2, -1))
    return mixed.unflatten(0, (len(values), -1)).flatten(1, 2).transpose(1, 2)


def by_gathering(values: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor) -> Tensor:
    """One `embedding_bag` over the four corners of every sample, which never materialises the samples."""
    batch, tokens, heads, channels = values.shape
    _, queries, _, levels, points = weights.shape

    # Heads, levels and points share one long axis: CPU kernels vectorise only along the last.
    level_heights, level_widths = torch.tensor(shapes, device=values.device).T
    level_areas = level_heights * level_widths
    heights, widths, starts = (
        column.repeat_interleave(points).repeat(heads)
        for column in (level_heights, level_widths, level_areas.cumsum(0) - level_areas)
    )
    head = torch.arange(heads, device=values.device).repeat_interleave(levels * points)
    image = torch.arange(batch, device=values.device)[:, None, None]
    first_row = (image * tokens + starts) * heads + head

    columns = _neighbours(locations[..., 0].flatten(2), widths)
    rows = [
        (first_row + row * (widths * heads), share * weights.flatten(2))
        for row, share in _neighbours(locations[..., 1].flatten(2), heights)
    ]
    indices = torch.stack([row + column * heads for row, _ in rows for column, _ in columns], -1)
    shares = torch.stack([vertical * horizontal for _, vertical in rows for _, horizontal in columns], -1)
    bags = (-1, levels * points * 4)
    mixed = F.embedding_bag(
        indices.view(bags), values.reshape(-1, channels), per_sample_weights=shares.view(bags), mode="sum"
    )
    return mixed.view(batch, queries, heads * channels)


def _neighbours(fractions: Tensor, lengths: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The two cells around each position on one axis, with their bilinear shares (zero outside the map)."""
    position = fractions * lengths - 0.5
    low = position.detach().floor()
    high_share = position - low
    neighbours = []
    for cell, share in ((low.long(), 1 - high_share), (low.long() + 1, high_share)):
        inside = cell.clamp(min=0).minimum(lengths - 1)
        neighbours.append((inside, share * (inside == cell)))
    return neighbours
