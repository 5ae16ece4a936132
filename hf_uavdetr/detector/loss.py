"""The loss: one function of predictions, targets and an assignment, computed once over stacked layers."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.structures import Assignment, Predictions
from hf_uavdetr.detector.targets import Targets
from hf_uavdetr.ops.boxes import complete_iou, generalized_iou, mostly_inside_any, to_corners

_OVERLAPS = {"ciou": complete_iou, "giou": generalized_iou}


def focal_terms(logits: Tensor, alpha: float, gamma: float) -> tuple[Tensor, Tensor]:
    """The focal loss of each logit if it should be on, and if it should be off."""
    probabilities = logits.sigmoid()
    as_object = alpha * (1 - probabilities) ** gamma * F.softplus(-logits)
    as_background = (1 - alpha) * probabilities**gamma * F.softplus(logits)
    return as_object, as_background


def detection_losses(
    predictions: Predictions, targets: Targets, assignment: Assignment, config: UavDetrConfig
) -> dict[str, Tensor]:
    """Each weighted term as [layers], summed over images and queries."""
    logits, predicted = predictions
    found = assignment.objects >= 0
    classes, boxes = targets.take(assignment.objects.clamp(min=0))
    corners = to_corners(predicted)

    wanted = found.unsqueeze(-1) & (classes.unsqueeze(-1) == torch.arange(logits.shape[-1], device=logits.device))
    focal = torch.where(wanted, *focal_terms(logits, config.focal_alpha, config.focal_gamma)).sum(-1)
    # An object labelled inside an ignored region is still taught; nothing there is taught as background.
    counted = found | ~mostly_inside_any(corners.detach(), to_corners(targets.ignored))
    overlap = _OVERLAPS[config.overlap_loss](corners, to_corners(boxes))
    terms = {
        "class": config.class_loss_weight * focal * counted,
        "l1": config.l1_weight * (predicted - boxes).abs().sum(-1) * found,
        "overlap": config.overlap_weight * (1 - overlap) * found,
    }
    return {name: (term * assignment.weights).sum((1, 2)) for name, term in terms.items()}
