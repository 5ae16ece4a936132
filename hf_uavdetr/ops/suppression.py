"""Non-maximum suppression with a fixed output shape."""

import torch
from torch import Tensor
from torchvision.ops import nms


def survivors(corners: Tensor, threshold: float) -> Tensor:
    """Which of the boxes [batch, N, 4], sorted best first, overlap no better survivor by more than `threshold`."""
    keep = torch.zeros(corners.shape[:2], dtype=torch.bool, device=corners.device)
    rank = -torch.arange(corners.shape[1], dtype=torch.float32, device=corners.device)
    for image_keep, image_corners in zip(keep, corners, strict=True):
        image_keep[nms(image_corners, rank, threshold)] = True
    return keep
