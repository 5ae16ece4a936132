"""One fine-tuning run, from a labelled folder to a model folder that loads by itself."""

import json
import logging

from datasets import Dataset

from hf_uavdetr.data.augmentation import Augmentation
from hf_uavdetr.data.checks import check_images_decode
from hf_uavdetr.data.loading import class_names, load_detection_dataset, pick_split
from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.engine.arguments import FinetuneArguments
from hf_uavdetr.engine.defaults import densest_image, fit_preset
from hf_uavdetr.engine.detection_trainer import DetectionTrainer
from hf_uavdetr.engine.results import write_results
from hf_uavdetr.engine.runs import begin_run, evenly_spaced
from hf_uavdetr.errors import InputError
from hf_uavdetr.presets import PRESETS, ModelAndProcessor, build_detector, has_random_backbone

logger = logging.getLogger(__name__)

_DEFAULT_EPOCHS = 24
_TRAINING_IMAGES_SCORED = 200  # when there is no validation split


def finetune(args: FinetuneArguments) -> None:
    checkpoint = begin_run(args)
    train, validation = _load_data(args)
    model, processor = _build(args, train)
    augmentation = _augmentation(args, model.config.box_unit)
    _fill_defaults(args, model.config, augmentation)
    args.fill_length(len(train), _DEFAULT_EPOCHS)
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
    if (densest := densest_image(train)) > model.config.num_queries:
        logger.warning("An image has %d objects; raise --num_queries to find them all.", densest)

    trainer = DetectionTrainer(model, args, processor, augmentation, train_dataset=train, eval_dataset=validation)
    trainer.train(checkpoint)
    if validation is None:
        write_results(trainer, evenly_spaced(train, args.max_eval_images or _TRAINING_IMAGES_SCORED), "train")
    else:
        write_results(trainer, validation, args.eval_split)


def _load_data(args: FinetuneArguments) -> tuple[Dataset, Dataset | None]:
    splits = load_detection_dataset(str(args.data))
    train, validation = pick_split(splits, "train"), None
    if args.eval_split in splits or args.eval_split != "val":
        validation = evenly_spaced(pick_split(splits, args.eval_split), args.max_eval_images)
    else:
        logger.warning("The data has no val split: the last model is kept, and scored on images that it trained on.")
        args.eval_strategy = "no"
    for name, dataset in (("train", train), (args.eval_split, validation)):
        if dataset is not None:
            if densest_image(dataset) == 0:
                raise InputError(f"{args.data}: its {name} images hold no objects. Add some that do.")
            check_images_decode(dataset["image"])
    return train, validation


def _fill_defaults(args: FinetuneArguments, config: UavDetrConfig, augmentation: Augmentation) -> None:
    args.per_device_train_batch_size = args.per_device_train_batch_size or (8 if augmentation.crop_size else 2)
    if args.learning_rate is None:
        args.learning_rate = 2e-4 if config.box_unit is None else 5e-4
    if has_random_backbone(args.model, args.backbone, args.pretrained_backbone):
        logger.warning(
            "The backbone starts from random weights, and learns at the full rate. For pre-trained ones, give "
            "--backbone timm/NAME or the output of `uavdetr pretrain`."
        )
        args.backbone_learning_rate = None
    elif args.backbone_learning_rate is None and config.freeze_backbone_norm:
        args.backbone_learning_rate = args.learning_rate / 10  # frozen norms cannot absorb large steps


def _build(args: FinetuneArguments, train: Dataset) -> ModelAndProcessor:
    options = {
        **(fit_preset(PRESETS[args.model], train) if args.model in PRESETS else {}),
        **args.chosen_model_options(size=args.size, num_queries=args.num_queries, denoising_noise=args.denoising_noise),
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
