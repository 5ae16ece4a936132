"""SimMIM: the backbone learns by predicting the pixels that a mask hides."""

import math

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import MaskedImageModelingOutput
from transformers.utils import can_return_tuple

from hf_uavdetr.backbone.configuration import HybridBackboneConfig
from hf_uavdetr.backbone.modeling import HybridBackbone, HybridPreTrainedModel
from hf_uavdetr.errors import InputError
from hf_uavdetr.ops.pixels import normalize


def random_mask(cells: int, ratio: float) -> Tensor:
    """[cells], of which exactly ceil(ratio * cells) are hidden."""
    return torch.randperm(cells) < math.ceil(round(ratio * cells, 6))


def hidden_pixels(bool_masked_pos: Tensor, height: int, width: int, patch: int) -> Tensor:
    """A mask of cells [batch, rows * columns] -> of pixels [batch, 1, height, width]."""
    rows, columns = math.ceil(height / patch), math.ceil(width / patch)
    if bool_masked_pos[0].numel() != rows * columns:
        raise InputError(
            f"bool_masked_pos has the shape {tuple(bool_masked_pos.shape)}, but a {width}x{height} image has "
            f"{rows * columns} cells of {patch} px."
        )
    grid = bool_masked_pos.bool().reshape(-1, 1, rows, columns)
    return grid.repeat_interleave(patch, 2).repeat_interleave(patch, 3)[..., :height, :width]


def masked_error(guess: Tensor, pixels: Tensor, hidden: Tensor) -> Tensor:
    """The mean absolute error over hidden pixels and their channels."""
    return ((guess.float() - pixels).abs() * hidden).sum() / (hidden.sum() * pixels.shape[1]).clamp(min=1)


class HybridForMaskedImageModeling(HybridPreTrainedModel):
    accepts_loss_kwargs = False

    def __init__(self, config: HybridBackboneConfig) -> None:
        config.out_features = config.stage_names[-1:]  # the other stages' output norms would get no gradient
        super().__init__(config)
        self.backbone = HybridBackbone(config)
        self.mask_fill = nn.Parameter(torch.empty(3))
        self.head = nn.Conv2d(config.hidden_sizes[-1], 3 * config.stride**2, 1)
        self.post_init()

    @can_return_tuple
    def forward(
        self, pixel_values: Tensor, bool_masked_pos: Tensor | None = None, pixel_mask: Tensor | None = None
    ) -> MaskedImageModelingOutput:
        """`bool_masked_pos` [batch, cells] is true on the cells to hide. The reconstruction is normalised."""
        pixels = shown = normalize(pixel_values)
        height, width = pixels.shape[-2:]
        hidden = None
        if bool_masked_pos is not None:
            # Before the stem, whose kernel reaches across cell borders and would leak hidden pixels.
            hidden = hidden_pixels(bool_masked_pos, height, width, self.config.mask_patch_size)
            shown = torch.where(hidden, self.mask_fill[:, None, None], pixels)
            hidden = hidden if pixel_mask is None else hidden & pixel_mask.bool().unsqueeze(1)
        features = self.backbone(shown, pixel_mask).last_hidden_state
        reconstruction = nn.functional.pixel_shuffle(self.head(features), self.config.stride)[..., :height, :width]
        loss = None if hidden is None else masked_error(reconstruction, pixels, hidden)
        return MaskedImageModelingOutput(loss=loss, reconstruction=reconstruction)  # type: ignore[arg-type]
