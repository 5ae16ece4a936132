"""Any timm or transformers backbone, as a pyramid with exactly the strides that the detector asks for."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoBackbone, TimmBackbone, TimmBackboneConfig

from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.geometry import Geometry
from hf_uavdetr.errors import InputError
from hf_uavdetr.ops.pixels import normalize


class PyramidBackbone(nn.Module):
    def __init__(self, config: UavDetrConfig) -> None:
        super().__init__()
        self.config = config
        self.channels_last_output = False
        self.model: Any
        if isinstance(config.backbone_config, TimmBackboneConfig):
            self.model = TimmBackbone(config.backbone_config, **(config.timm_options or {}))
            self.channels_last_output = getattr(self.model._backbone, "output_fmt", None) == "NHWC"
            self.patch_size = self.model._backbone.feature_info.reduction()[0]
        else:
            self.model = AutoBackbone.from_config(config.backbone_config)
            patch_size = getattr(config.backbone_config, "patch_size", 1)
            self.patch_size = patch_size if isinstance(patch_size, int) else 1
        self.channels: list[int] = self.model.channels
        if len(self.channels) != len(config.feature_strides):
            raise InputError(
                f"The backbone gives {len(self.channels)} feature maps, but feature_strides asks for "
                f"{len(config.feature_strides)}. Set out_indices in its config."
            )
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.config.freeze_backbone_norm:
            for module in self.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval().requires_grad_(False)
        for name, module in self.model.named_modules():
            if name.removeprefix("_backbone.") in self.config.frozen_backbone_layers:
                module.requires_grad_(False)
        return self

    def forward(self, pixels: Tensor, mask: Tensor | None, geometry: Geometry) -> list[Tensor]:
        pixels = normalize(pixels, self.config.backbone_mean, self.config.backbone_std)
        if mask is not None:
            pixels = pixels * mask.unsqueeze(1)
        height, width = geometry.canvas
        pixels = F.pad(pixels, (0, width - pixels.shape[-1], 0, height - pixels.shape[-2]))
        # A plain ViT has one stride, often 14: its patches must tile the canvas, and its maps are resampled.
        pixels = _resized(pixels, (height + -height % self.patch_size, width + -width % self.patch_size))
        maps = self.model(pixels.to(self.model.dtype, memory_format=torch.channels_last)).feature_maps
        if self.channels_last_output:
            maps = [level.permute(0, 3, 1, 2) for level in maps]
        return [_resized(level, shape) for level, shape in zip(maps, geometry.shapes, strict=False)]


def _resized(maps: Tensor, shape: tuple[int, int]) -> Tensor:
    return maps if maps.shape[-2:] == shape else F.interpolate(maps, shape, mode="bilinear")
