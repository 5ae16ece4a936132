"""Cutting maps into windows, and joining them again."""

import torch.nn.functional as F
from torch import Tensor


def split_windows(maps: Tensor, window: tuple[int, int]) -> Tensor:
    """[batch, height, width, channels] -> [batch, windows, cells, channels], with zeros right of and below the map."""
    padded = F.pad(maps, (0, 0, 0, -maps.shape[2] % window[1], 0, -maps.shape[1] % window[0]))
    grid = padded.unflatten(2, (-1, window[1])).unflatten(1, (-1, window[0])).transpose(2, 3)
    return grid.flatten(3, 4).flatten(1, 2)


def merge_windows(cells: Tensor, window: tuple[int, int], shape: tuple[int, int]) -> Tensor:
    """Undo `split_windows` for maps of the given (height, width)."""
    rows = -(-shape[0] // window[0])
    grid = cells.unflatten(2, window).unflatten(1, (rows, -1)).transpose(2, 3)
    return grid.flatten(3, 4).flatten(1, 2)[:, : shape[0], : shape[1]]
