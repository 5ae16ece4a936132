"""The hybrid backbone as a transformers backbone."""

from dataclasses import dataclass

import torch.nn.functional as F
from timm.layers import DropPath, Mlp
from timm.layers.grn import GlobalResponseNorm
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.backbone_utils import BackboneMixin
from transformers.modeling_outputs import BackboneOutput
from transformers.utils import can_return_tuple

from hf_uavdetr.backbone.configuration import HybridBackboneConfig
from hf_uavdetr.backbone.conv_mixer import ConvMixer
from hf_uavdetr.backbone.window_mixer import WindowMixer
from hf_uavdetr.hub.shim import LoadedThroughShim
from hf_uavdetr.ops.pixels import normalize


@dataclass
class HybridBackboneOutput(BackboneOutput):
    last_hidden_state: Tensor | None = None  # the last of `feature_maps`


class Block(nn.Module):
    """A MetaFormer block: a token mixer and an MLP, each pre-norm and residual."""

    def __init__(self, width: int, mixer: nn.Module, ratio: int, drop_rate: float) -> None:
        super().__init__()
        self.mixer_norm = nn.LayerNorm(width, eps=1e-6)
        self.mixer = mixer
        self.mlp_norm = nn.LayerNorm(width, eps=1e-6)
        self.mlp = Mlp(width, ratio * width)
        self.drop = DropPath(drop_rate)

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps + self.drop(self.mixer(self.mixer_norm(maps)))
        return maps + self.drop(self.mlp(self.mlp_norm(maps)))


class Stage(nn.Module):
    """A downsampling and its blocks. [batch, height, width, channels] in and out."""

    def __init__(self, config: HybridBackboneConfig, index: int) -> None:
        super().__init__()
        width, window = config.hidden_sizes[index], config.window_sizes[index]
        self.is_stem = index == 0
        inputs = 3 if self.is_stem else config.hidden_sizes[index - 1]
        self.downsample = nn.Conv2d(inputs, width, 7, 4, 2) if self.is_stem else nn.Conv2d(inputs, width, 3, 2, 1)
        self.norm = nn.LayerNorm(width if self.is_stem else inputs, eps=1e-6)
        table_window = (config.bias_table_windows or config.window_sizes)[index]
        first, drop_step = sum(config.depths[:index]), config.drop_path_rate / max(1, sum(config.depths) - 1)
        self.blocks = nn.Sequential()
        for depth in range(first, first + config.depths[index]):
            mixer = (
                WindowMixer(width, width // config.head_dim, window, table_window)
                if window
                else ConvMixer(width, config.mlp_ratio)
            )
            self.blocks.append(Block(width, mixer, config.mlp_ratio, depth * drop_step))

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps if self.is_stem else self.norm(maps)
        maps = self.downsample(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return self.blocks(self.norm(maps) if self.is_stem else maps)


class HybridPreTrainedModel(LoadedThroughShim, PreTrainedModel):
    config_class = HybridBackboneConfig
    config: HybridBackboneConfig
    base_model_prefix = "backbone"
    main_input_name = "pixel_values"
    input_modalities = "image"
    _supports_sdpa = True

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear | nn.Conv2d):
            nn.init.trunc_normal_(module.weight, std=0.02)
        elif isinstance(module, nn.LayerNorm):
            nn.init.ones_(module.weight)
        elif isinstance(module, WindowMixer):
            nn.init.trunc_normal_(module.relative_bias, std=0.01)
        elif isinstance(module, GlobalResponseNorm):
            nn.init.zeros_(module.weight)
        for name, parameter in module.named_parameters(recurse=False):
            if name in ("bias", "window_token", "mask_fill"):
                nn.init.zeros_(parameter)


class HybridBackbone(BackboneMixin, HybridPreTrainedModel):
    has_attentions = False
    _keys_to_ignore_on_load_unexpected = [r"^head\.", r"^mask_fill$"]  # SimMIM's own
    _keys_to_ignore_on_load_missing = [r"output_norms\."]  # SimMIM trains only the last

    def __init__(self, config: HybridBackboneConfig) -> None:
        config.check()
        super().__init__(config)
        self.num_features = list(config.hidden_sizes)
        self.stages = nn.ModuleList(Stage(config, index) for index in range(len(config.depths)))
        norms = {name: nn.LayerNorm(self.out_feature_channels[name], eps=1e-6) for name in self.out_features}
        self.output_norms = nn.ModuleDict(norms)
        self.post_init()

    @can_return_tuple
    def forward(  # type: ignore[override]
        self, pixel_values: Tensor, pixel_mask: Tensor | None = None, output_hidden_states: bool | None = None
    ) -> HybridBackboneOutput:
        """Maps of [batch, channels, height, width] for pixels of any size, padded to a multiple of the last stride."""
        pixels = pixel_values if pixel_values.is_floating_point() else normalize(pixel_values)
        if pixel_mask is not None:
            pixels = pixels * pixel_mask.unsqueeze(1)
        height, width = pixels.shape[-2:]
        pixels = F.pad(pixels, (0, -width % self.config.stride, 0, -height % self.config.stride))
        maps = pixels.to(self.dtype).permute(0, 2, 3, 1)
        outputs, hidden_states = [], []
        for name, stage in zip(self.stage_names, self.stages, strict=True):
            maps = stage(maps)
            if output_hidden_states:
                hidden_states.append(maps.permute(0, 3, 1, 2))
            if name in self.output_norms:
                outputs.append(self.output_norms[name](maps).permute(0, 3, 1, 2))
        return HybridBackboneOutput(tuple(outputs), tuple(hidden_states) or None, last_hidden_state=outputs[-1])
