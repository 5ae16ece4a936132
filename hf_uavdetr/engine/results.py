"""The end of a fine-tuning run: calibrated scores, metrics and a sheet of predictions."""

import logging
from typing import Any

import torch
from datasets import Dataset

from hf_uavdetr.data.loading import image_paths
from hf_uavdetr.engine.detection_trainer import DetectionTrainer
from hf_uavdetr.engine.runs import evenly_spaced
from hf_uavdetr.evaluation.protocols import PROTOCOLS, score
from hf_uavdetr.evaluation.threshold import best_f1_threshold
from hf_uavdetr.inference.detector import Detector
from hf_uavdetr.processing.drawing import contact_sheet

logger = logging.getLogger(__name__)

_SHEET_IMAGES = 9


def write_results(trainer: DetectionTrainer, dataset: Dataset, split: str) -> None:
    """Finish the output folder of a trainer that holds its kept model."""
    if not trainer.args.should_save:
        return
    folder, model = trainer.output_dir, trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
    processor: Any = trainer.processing_class
    detector = Detector(model, processor)
    candidates = trainer.best_candidates or list(detector.candidates(image_paths(dataset)))

    threshold = best_f1_threshold(dataset, candidates)
    if threshold is not None:
        # The stock pipeline cuts at 0.5. One shift of all logits puts the best cut there, and changes no ranking.
        with torch.no_grad():
            model.decoder.class_heads[-1].bias -= torch.tensor(threshold).logit(1e-6)
        trainer.publish()

    scores = {name: score(dataset, candidates, model.config.class_names, name) for name in PROTOCOLS}
    trainer.write_metrics({"split": split, "images": len(dataset), **scores})
    shown = detector.predict(image_paths(evenly_spaced(dataset, _SHEET_IMAGES)))
    contact_sheet([detections.draw() for detections in shown]).save(folder / "predictions.jpg", quality=90)
    coco = scores["coco"]
    logger.info("Saved %s. On %s: AP %.3f, AP50 %.3f.", folder, split, coco["ap"] or 0, coco["ap50"] or 0)
