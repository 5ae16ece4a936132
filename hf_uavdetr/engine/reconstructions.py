"""The end of a SimMIM run: its error on held-out images, and pictures of what it predicts."""

import logging

import torch
from datasets import Dataset
from PIL.Image import Image
from torch import Tensor

from hf_uavdetr.backbone.masked_modeling import hidden_pixels, masked_error
from hf_uavdetr.engine.base_trainer import BaseTrainer
from hf_uavdetr.ops.pixels import normalize, to_bytes
from hf_uavdetr.processing.drawing import contact_sheet, to_picture

logger = logging.getLogger(__name__)

_SHEET_IMAGES = 8


def visible_mean(pixels: Tensor, hidden: Tensor) -> Tensor:
    """Each image's mean colour outside the mask: the guess to beat."""
    return (pixels * ~hidden).sum((2, 3), keepdim=True) / (~hidden).sum((2, 3), keepdim=True)


@torch.no_grad()
def write_reconstructions(trainer: BaseTrainer, dataset: Dataset) -> None:
    if not trainer.args.should_save:
        return
    model = trainer.model.eval()
    errors = []
    pictures: list[Image] = []
    for index, row in enumerate(dataset):
        batch = {name: value.to(model.device) for name, value in trainer.eval_collator([row]).items()}
        outputs, pixels = model(**batch), normalize(batch["pixel_values"])
        hidden = hidden_pixels(batch["bool_masked_pos"], pixels.shape[2], pixels.shape[3], model.config.mask_patch_size)
        errors.append(torch.stack([outputs.loss, masked_error(visible_mean(pixels, hidden), pixels, hidden)]))
        if index % max(1, len(dataset) // _SHEET_IMAGES) == 0 and len(pictures) < 3 * _SHEET_IMAGES:
            views = (pixels, pixels * ~hidden, torch.where(hidden, outputs.reconstruction, pixels))
            pictures += [to_picture(to_bytes(view[0])) for view in views]
    error, baseline = torch.stack(errors).mean(0).tolist()
    trainer.write_metrics({"images": len(dataset), "error": error, "mean_fill_error": baseline})
    contact_sheet(pictures, columns=6).save(trainer.output_dir / "reconstructions.jpg", quality=90)
    logger.info(
        "Saved %s. Error on held-out images: %.3f, against %.3f for filling with the visible mean.",
        *(trainer.output_dir, error, baseline),
    )
