"""The two forms that pixels travel in: bytes, and floats normalised with ImageNet's statistics."""

from collections.abc import Sequence

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor


def normalize(
    pixels: Tensor, mean: Sequence[float] = IMAGENET_DEFAULT_MEAN, std: Sequence[float] = IMAGENET_DEFAULT_STD
) -> Tensor:
    """Bring [..., 3, H, W] pixels in either form to float32 under the given statistics."""
    statistics = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, mean, std], device=pixels.device)
    old_mean, old_std, new_mean, new_std = statistics[..., None, None]
    if pixels.is_floating_point():
        return torch.addcmul((old_mean - new_mean) / new_std, pixels, old_std / new_std)
    return torch.addcmul(-new_mean / new_std, pixels.float(), 1 / (255 * new_std))


def to_bytes(normalized: Tensor) -> Tensor:
    """Undo `normalize`."""
    return (255 * normalize(normalized, (0, 0, 0), (1, 1, 1))).round().clamp(0, 255).to(torch.uint8)


def pad_images(images: Sequence[Tensor], at_least: tuple[int, int] = (0, 0)) -> tuple[Tensor, Tensor]:
    """Stack [3, H, W] images at the top left of one canvas. The mask [batch, H, W] is true on real pixels."""
    height, width = (max(at_least[axis], *(image.shape[axis + 1] for image in images)) for axis in (0, 1))
    pixels = images[0].new_zeros(len(images), height, width, 3).permute(0, 3, 1, 2)
    mask = torch.zeros(len(images), height, width, dtype=torch.bool, device=pixels.device)
    for index, image in enumerate(images):
        pixels[index, :, : image.shape[1], : image.shape[2]] = image
        mask[index, : image.shape[1], : image.shape[2]] = True
    return pixels, mask
