"""One fine-tuning run, from a labelled folder to a model folder that loads by itself."""

import json
import logging
from typing import Any

from datasets import Dataset

from hf_uavdetr.data.augmentation import Augmentation
from hf_uavdetr.data.checks import check_images_decode
from hf_uavdetr.data.loading import class_names, image_paths, load_detection_dataset, pick_split
from hf_uavdetr.engine.arguments import FinetuneArguments
from hf_uavdetr.engine.defaults import densest_image, fit_preset
from hf_uavdetr.engine.detection_trainer import DetectionTrainer
from hf_uavdetr.engine.results import write_results
from hf_uavdetr.engine.runs import begin_run, evenly_spaced
from hf_uavdetr.errors import InputError
from hf_uavdetr.presets import PRESETS, ModelAndProcessor, build_detector

logger = logging.getLogger(__name__)

_DEFAULT_EPOCHS = 24
_DEFAULT_MIN_STEPS = 2000
_TRAINING_IMAGES_SCORED = 200  # when there is no validation split


def finetune(args: FinetuneArguments) -> None:
    checkpoint = begin_run(args)
    splits = load_detection_dataset(str(args.data))
    train = pick_split(splits, "train")
    if densest_image(train) == 0:
        raise InputError(f"{args.data}: its training images hold no objects.")
    validation = evenly_spaced(splits["val"], args.max_eval_images) if "val" in splits else None
    if validation is not None and densest_image(validation) == 0:
        raise InputError(f"{args.data}: its validation images hold no objects to score. Add some, or remove the split.")
    check_images_decode(image_paths(train) + ([] if validation is None else image_paths(validation)))
    if validation is None:
        logger.warning("The data has no val split: the last model is kept, and scored on images that it trained on.")
        args.eval_strategy = "no"
    if not args.has_length and args.max_minutes is None:
        step_size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        args.max_steps = max(_DEFAULT_MIN_STEPS, _DEFAULT_EPOCHS * len(train) // step_size)

    model, processor = _build(args, train)
    augmentation = _augmentation(args, model.config.box_unit)
    logger.info(
        "Training %s (%.1f M parameters, %d queries, size %s, %s) on %d images of %s; %s, %s.",
        args.model,
        model.num_parameters() / 1e6,
        model.config.num_queries,
        json.dumps(processor.size),
        f"{augmentation.crop_size} px crops" if augmentation.crop_size else "whole images",
        len(train),
        ", ".join(model.config.class_names),
        args.device,
        "bf16" if args.bf16 else "fp16" if args.fp16 else "fp32",
    )
    if densest_image(train) > model.config.num_queries:
        logger.warning("An image has %d objects; raise --num_queries to find them all.", densest_image(train))

    trainer = DetectionTrainer(model, args, processor, augmentation, train_dataset=train, eval_dataset=validation)
    trainer.train(checkpoint)
    if validation is None:
        write_results(trainer, evenly_spaced(train, args.max_eval_images or _TRAINING_IMAGES_SCORED), "train")
    else:
        write_results(trainer, validation, "val")


def _build(args: FinetuneArguments, train: Dataset) -> ModelAndProcessor:
    for name in ("model_options", "size"):
        if isinstance(getattr(args, name), str):
            raise InputError(f"--{name} takes a JSON object, in the form '{{\"key\": 1}}'.")
    flags = {name: getattr(args, name) for name in ("size", "num_queries", "denoising_noise")}
    chosen: Any = args.model_options or {}
    options = {
        **(fit_preset(PRESETS[args.model], train) if args.model in PRESETS else {}),
        **chosen,
        **{name: value for name, value in flags.items() if value is not None},
    }
    return build_detector(
        args.model, class_names(train), backbone=args.backbone, pretrained_backbone=args.pretrained_backbone, **options
    )


def _augmentation(args: FinetuneArguments, box_unit: int | None) -> Augmentation:
    crop_size = (box_unit or 0) if args.crop_size is None else args.crop_size
    if crop_size and box_unit is None:
        raise InputError(
            "This model measures boxes in fractions of its input, so what it learns on crops would not hold on whole "
            "images. Leave out --crop_size, or set box_unit in --model_options."
        )
    jitter = (0.25 if crop_size else 0.0) if args.scale_jitter is None else args.scale_jitter
    return Augmentation(crop_size, jitter, args.flip_probability)
