"""One SimMIM run, from unlabelled images to a backbone's folder."""

import dataclasses
import logging
import math

from hf_uavdetr.backbone.configuration import SIZES, HybridBackboneConfig
from hf_uavdetr.backbone.masked_modeling import HybridForMaskedImageModeling
from hf_uavdetr.data.checks import check_images_decode
from hf_uavdetr.data.masked_batches import MaskedCollator
from hf_uavdetr.data.unlabelled import load_unlabelled
from hf_uavdetr.engine.arguments import PretrainArguments
from hf_uavdetr.engine.base_trainer import BaseTrainer
from hf_uavdetr.engine.reconstructions import write_reconstructions
from hf_uavdetr.engine.runs import begin_run, evenly_spaced
from hf_uavdetr.errors import InputError
from hf_uavdetr.hub.loading import load_whole
from hf_uavdetr.processing.image_processing import UavDetrImageProcessor

logger = logging.getLogger(__name__)

_DEFAULT_EPOCHS = 100


def rate_for_batch(images: int) -> float:
    """Grows with the square root of the batch, as suits Adam: 1e-3 at 128 images, and at most twice that."""
    return 1e-3 * min(2.0, math.sqrt(images / 128))


def pretrain(args: PretrainArguments) -> None:
    checkpoint = begin_run(args)
    model = _build(args)
    train, held_out = load_unlabelled(str(args.data), args.train_splits)
    held_out = evenly_spaced(held_out, args.max_eval_images)
    for dataset in (train, held_out):
        check_images_decode(dataset["image"])
    args.fill_length(len(train), _DEFAULT_EPOCHS)
    if args.learning_rate is None:
        args.learning_rate = rate_for_batch(args.images_per_step)

    size, patch = model.config.image_size, model.config.mask_patch_size
    cells = math.ceil(size / patch) ** 2
    if not 0 < args.mask_ratio <= (cells - 1) / cells:
        raise InputError(f"mask_ratio {args.mask_ratio} must hide some of a crop's {cells} cells, and show some.")
    collator = MaskedCollator(size, patch, args.mask_ratio, whole_image=args.crop == "whole")
    logger.info(
        "Pre-training %s (%.1f M parameters) on %d px crops of %d images, with %d held out; learning rate %.2g; %s.",
        *(args.model, model.num_parameters() / 1e6, size, len(train), len(held_out), args.learning_rate, args.device),
    )
    args.label_names = ["bool_masked_pos"]  # what makes Trainer ask for a loss in evaluation
    trainer = BaseTrainer(
        model,
        args,
        data_collator=collator,
        eval_collator=dataclasses.replace(collator, repeatable=True),
        train_dataset=train,
        eval_dataset=held_out,
        processing_class=UavDetrImageProcessor({"height": size, "width": size}),
    )
    trainer.train(checkpoint)
    write_reconstructions(trainer, held_out)


def _build(args: PretrainArguments) -> HybridForMaskedImageModeling:
    options = args.chosen_model_options(image_size=args.crop_size)
    HybridBackboneConfig.refuse_unknown(options)
    if args.model in SIZES:
        return HybridForMaskedImageModeling(HybridBackboneConfig(**{**SIZES[args.model], **options}))
    return load_whole(HybridForMaskedImageModeling, args.model, f"To start anew, give {' or '.join(SIZES)}.", **options)
