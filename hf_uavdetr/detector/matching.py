"""Hungarian matching of queries to objects, with a cost matrix for each layer and image."""

import torch
from torch import Tensor

from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.loss import focal_terms
from hf_uavdetr.detector.structures import Assignment, Predictions
from hf_uavdetr.detector.targets import Targets
from hf_uavdetr.ops.assignment import assign
from hf_uavdetr.ops.boxes import generalized_iou, to_corners


def matching_costs(logits: Tensor, predicted: Tensor, classes: Tensor, boxes: Tensor, config: UavDetrConfig) -> Tensor:
    """[layers, batch, objects, queries]"""
    as_object, as_background = focal_terms(logits, config.focal_alpha, config.focal_gamma)
    images = torch.arange(len(classes), device=classes.device).unsqueeze(1)
    class_cost = (as_object - as_background).transpose(2, 3)[:, images, classes]
    distance = torch.cdist(boxes.expand(len(logits), -1, -1, -1), predicted, p=1)
    overlap = generalized_iou(to_corners(boxes).unsqueeze(2), to_corners(predicted).unsqueeze(2))
    return config.class_cost_weight * class_cost + config.l1_weight * distance - config.overlap_weight * overlap


@torch.no_grad()
def match(predictions: Predictions, targets: Targets, config: UavDetrConfig) -> Assignment:
    def solve(images: slice, rows: slice) -> Tensor:
        logits, predicted = (part[:, images] for part in predictions)
        costs = matching_costs(logits, predicted, targets.classes[images, rows], targets.boxes[images, rows], config)
        return assign(costs, targets.counts[images])

    if targets.counts.device.type == "cpu":
        # Here reading the counts is free, and padding is not: one crowded image would set the cost of all.
        counts = enumerate(targets.counts.tolist())
        objects = torch.cat([solve(slice(image, image + 1), slice(count)) for image, count in counts], 1)
    else:
        objects = solve(slice(None), slice(None))
    return Assignment(objects, predictions.boxes.new_ones(()))
