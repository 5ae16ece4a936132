"""The token mixer of the coarse stages: separable window attention, after SepViT."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hf_uavdetr.ops.windows import merge_windows, split_windows


class WindowMixer(nn.Module):
    """Attention inside each window, then between the windows. [batch, height, width, channels] in and out."""

    def __init__(self, width: int, heads: int, window: int, table_window: int) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.window_token = nn.Parameter(torch.empty(width))
        self.relative_bias = nn.Parameter(torch.empty(heads, 2 * table_window - 1, 2 * table_window - 1))
        self.query_key_value = nn.Linear(width, 3 * width)
        self.window_query_key = nn.Sequential(nn.LayerNorm(width, eps=1e-6), nn.GELU(), nn.Linear(width, 2 * width))
        self.output = nn.Linear(width, width)

    def forward(self, maps: Tensor) -> Tensor:
        window, shape = (self.window, self.window), (maps.shape[1], maps.shape[2])
        cells = split_windows(maps, window)
        tokens = torch.cat([self.window_token.to(cells).expand(*cells.shape[:2], 1, -1), cells], 2)
        bias = relative_bias(self.relative_bias, self.window)[None]
        if shape[0] % self.window or shape[1] % self.window:
            is_real = F.pad(split_windows(maps.new_ones(1, *shape, 1), window)[0, :, :, 0], (1, 0), value=1)
            bias = (bias + is_real.log()[:, None, None]).repeat(len(maps), 1, 1, 1)
        tokens = tokens + self._within_windows(tokens.flatten(0, 1), bias).view_as(tokens)
        cells = tokens[:, :, 1:]
        cells = cells + self._between_windows(tokens[:, :, 0], cells)
        return self.output(merge_windows(cells, window, shape))

    def _within_windows(self, tokens: Tensor, bias: Tensor) -> Tensor:
        """The paper's depthwise attention, on [windows, 1 + cells, channels]."""
        query, key, value = self.query_key_value(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(query, key, value, bias.to(query.dtype)).transpose(1, 2).flatten(2)

    def _between_windows(self, window_tokens: Tensor, cells: Tensor) -> Tensor:
        """Pointwise attention: each value is a whole window, so a cell mixes with the same cell of the others."""
        query, key = self.window_query_key(window_tokens).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        values = cells.unflatten(-1, (self.heads, -1)).permute(0, 3, 1, 2, 4)
        mixed = F.scaled_dot_product_attention(query, key, values.flatten(3)).view(values.shape)
        return mixed.permute(0, 2, 3, 1, 4).flatten(3)


def relative_bias(table: Tensor, window: int) -> Tensor:
    """[heads, 1 + cells, 1 + cells], sampled from the table. Cells lie at 1 to `window`, and the window token at 0."""
    table, side = table[None].float(), 2 * window - 1
    if table.shape[-1] != side:  # the checkpoint was made for another window size
        table = F.interpolate(table, (side, side), mode="bicubic", align_corners=True)
    axis = torch.arange(1, window + 1, device=table.device)
    places = F.pad(torch.cartesian_prod(axis, axis).flip(-1), (0, 0, 1, 0))
    offsets = (places[:, None] - places[None]) / window
    return F.grid_sample(table, offsets[None], align_corners=True)[0]
