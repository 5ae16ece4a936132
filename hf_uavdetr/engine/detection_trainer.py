"""The Trainer for detectors."""

import dataclasses
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import EvalPrediction

from hf_uavdetr.data.augmentation import Augmentation
from hf_uavdetr.data.batches import DetectionCollator
from hf_uavdetr.detector.modeling import UavDetrForObjectDetection
from hf_uavdetr.engine.arguments import RunArguments
from hf_uavdetr.engine.base_trainer import BaseTrainer
from hf_uavdetr.evaluation.protocols import score
from hf_uavdetr.processing.image_processing import UavDetrImageProcessor
from hf_uavdetr.processing.postprocessing import ranked_candidates

_FOR_SCORING = ("image_ids", "image_shapes")


class DetectionTrainer(BaseTrainer):
    """Trains on splits from `load_detection_dataset`, and scores COCO AP from 12 kB of detections an image."""

    def __init__(
        self,
        model: UavDetrForObjectDetection,
        args: RunArguments,
        processor: UavDetrImageProcessor,
        augmentation: Augmentation,
        **parts: Any,
    ) -> None:
        collator = DetectionCollator(processor, model.config.num_classes, augmentation)
        plain = dataclasses.replace(collator, augmentation=Augmentation())
        super().__init__(
            model, args, plain, data_collator=collator, processing_class=processor, compute_metrics=self._score, **parts
        )
        self.best_candidates: list[np.ndarray] | None = None  # the kept model's detections, if this process saw it

    def _get_num_items_in_batch(self, batch_samples: list, device: torch.device) -> Tensor:
        """The objects of a whole step, over accumulation and processes, so that neither changes the gradient."""
        counts = [batch["labels"].findable(self.model.config.num_queries).sum() for batch in batch_samples]
        return self.accelerator.reduce(torch.stack(counts).sum().float().to(device), "sum").clamp(min=1)

    def compute_loss(self, model: nn.Module, inputs: Any, return_outputs: bool = False, **kwargs: Any) -> Any:  # type: ignore[override]
        inputs = {name: value for name, value in inputs.items() if name not in _FOR_SCORING}
        return super().compute_loss(model, inputs, return_outputs, **kwargs)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader:
        self._scored: Any = self.eval_dataset if eval_dataset is None else eval_dataset
        counts = [len(objects["category"]) for objects in self._scored["objects"]]
        self._objects_per_image = max(1, sum(counts)) / len(counts)
        return super().get_eval_dataloader(eval_dataset)

    def prediction_step(
        self, model: nn.Module, inputs: Any, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Fixed shapes: Trainer's gathering silently merges the images of anything ragged."""
        inputs = self._prepare_inputs(inputs)
        image_ids, shapes = (inputs.pop(name) for name in _FOR_SCORING)
        with torch.no_grad():
            # Dividing by the whole split's density makes the mean loss the same at any batch size.
            outputs = model(**inputs, num_items_in_batch=self._objects_per_image * len(image_ids))
        return outputs.loss, ranked_candidates(outputs.logits, outputs.pred_boxes, shapes), image_ids

    def _score(self, prediction: EvalPrediction) -> dict[str, float]:
        by_id = dict(zip(prediction.label_ids, prediction.predictions, strict=True))
        self._candidates = [by_id[image_id] for image_id in self._scored["image_id"]]
        scores = score(self._scored, self._candidates, self.model.config.class_names)
        return {name: value for name, value in scores.items() if isinstance(value, float)}

    def _determine_best_metric(self, metrics: dict[str, float], trial: Any) -> bool:
        is_best = super()._determine_best_metric(metrics, trial)
        if is_best:
            self.best_candidates = self._candidates
        return is_best
