"""From the model's outputs to boxes in pixels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hf_uavdetr.ops.boxes import clip, to_corners

SCORED_CANDIDATES = 500  # for each image: the largest cap of any scoring protocol


def pixel_corners(boxes: Tensor, shapes: Tensor) -> Tensor:
    """`pred_boxes` [batch, N, 4] -> corners inside images of the given [batch, 2] (height, width)."""
    extent = shapes.to(boxes.device).flip(-1).unsqueeze(1).float()
    return clip(to_corners(boxes.float()) * extent.tile(2), extent)


def ranked_candidates(logits: Tensor, boxes: Tensor, shapes: Tensor) -> Tensor:
    """[batch, 500, 6] rows of corners, score and class: the best query-class pairs, which is what AP ranks.

    Rows of padding have a score of zero.
    """
    num_classes = logits.shape[-1]
    pairs = logits.float().sigmoid().flatten(1)
    scores, best = pairs.topk(min(SCORED_CANDIDATES, pairs.shape[1]))
    corners = pixel_corners(boxes, shapes).take_along_dim((best // num_classes).unsqueeze(-1), 1)
    rows = torch.cat([corners, torch.stack([scores, best % num_classes], -1)], -1)
    return F.pad(rows, (0, 0, 0, SCORED_CANDIDATES - rows.shape[1]))
