"""Random crops with SimMIM's masks."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms.v2 import RandomResizedCrop

from hf_uavdetr.backbone.masked_modeling import random_mask
from hf_uavdetr.processing.decoding import decode_image
from hf_uavdetr.processing.scale import resize

_NATIVE_ZOOM = (0.8, 1.25)


@dataclass(frozen=True)
class MaskedCollator:
    size: int
    mask_patch_size: int
    mask_ratio: float
    whole_image: bool = False  # the paper's crops, of most of the image, in place of ones near native scale
    repeatable: bool = False  # an image always gets the same crop and mask, so that scores can be compared

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        crops, masks = zip(*(self._sample(row["image"]) for row in rows), strict=True)
        return {"pixel_values": torch.stack(crops), "bool_masked_pos": torch.stack(masks)}

    def _sample(self, source: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
        image = decode_image(source)
        with torch.random.fork_rng([], enabled=self.repeatable):
            if self.repeatable:
                torch.default_generator.manual_seed(zlib.crc32(source["bytes"] or Path(source["path"]).name.encode()))
            crop = self._crop(image)
            crop = crop.flip(-1) if torch.rand(()) < 0.5 else crop
            return crop, random_mask(math.ceil(self.size / self.mask_patch_size) ** 2, self.mask_ratio)

    def _crop(self, image: Tensor) -> Tensor:
        if self.whole_image:
            return RandomResizedCrop(self.size, scale=(0.67, 1.0), ratio=(0.75, 1.33))(image)
        # An image smaller than the crop gives its largest square, enlarged.
        side = min(round(self.size * torch.empty(()).uniform_(*_NATIVE_ZOOM).item()), *image.shape[1:])
        top, left = (int(torch.randint(length - side + 1, ())) for length in image.shape[1:])
        return resize(image[:, top : top + side, left : left + side], (self.size, self.size))
