"""`uavdetr demo`: fine-tune a small model, score it, and draw what the stock pipeline finds."""

import logging
from argparse import Namespace
from typing import Any

import numpy as np
from transformers import pipeline

from hf_uavdetr.commands import train
from hf_uavdetr.data.loading import image_paths, load_detection_dataset
from hf_uavdetr.data.synthetic import write_synthetic_dataset
from hf_uavdetr.engine.runs import evenly_spaced
from hf_uavdetr.processing.drawing import draw_detections
from hf_uavdetr.processing.files import require_unused_folder

logger = logging.getLogger(__name__)

_PICTURES = 4
_SCORED_IMAGES = 40


def run(options: Namespace) -> int:
    require_unused_folder(options.out)
    data, model = options.data, options.out / "model"
    if data is None:
        data = options.out / "synthetic-data"
        logger.info("No data was given, so this demo runs on synthetic scenes, in %s.", data)
        write_synthetic_dataset(data, {"train": 200, "val": _SCORED_IMAGES})
    settings = {
        "data": data,
        "model": options.model,
        "output_dir": model,
        "max_minutes": options.minutes,
        "per_device_train_batch_size": 4,
        "max_eval_images": _SCORED_IMAGES,
        "eval_strategy": "no",
        "save_strategy": "no",
        "logging_steps": 0.1,
    }
    train.run([f"--{name}={value}" for name, value in settings.items()])

    splits = load_detection_dataset(data)
    detect = pipeline("object-detection", model=str(model))
    config: Any = detect.model.config
    for number, path in enumerate(image_paths(evenly_spaced(splits.get("val", splits["train"]), _PICTURES)), 1):
        found = detect(path)
        boxes = np.array([list(item["box"].values()) for item in found]).reshape(-1, 4)
        class_ids = np.array([config.label2id[item["label"]] for item in found], dtype=int)
        scores = np.array([item["score"] for item in found])
        target = options.out / f"pipeline-{number}.jpg"
        draw_detections(path, boxes, scores, class_ids, config.id2label).save(target, quality=95)
        logger.info("The pipeline found %d objects: %s", len(found), target)
    return 0
