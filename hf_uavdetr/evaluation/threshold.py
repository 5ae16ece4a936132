"""The score at which to cut detections."""

from collections.abc import Iterable

import numpy as np
import torch
from torchvision.ops import box_iou

from hf_uavdetr.data.batches import row_annotations
from hf_uavdetr.evaluation.protocols import Row
from hf_uavdetr.ops.boxes import mostly_inside_any


def best_f1_threshold(rows: Iterable[Row], candidates: Iterable[np.ndarray]) -> float | None:
    """The cut with the best F1 at IoU 0.5 over all classes together; None if no detection is right."""
    scores, hits, objects = [], [], 0
    for row, found in zip(rows, candidates, strict=True):
        corners, classes, ignored = row_annotations(row)
        ranked = torch.tensor(found[np.argsort(-found[:, 4], kind="stable")], dtype=torch.float32)
        overlaps = box_iou(ranked[:, :4], corners[~ignored]) * (ranked[:, 5:] == classes[~ignored])
        hit = _greedy_hits(overlaps.numpy())
        counted = (hit | ~mostly_inside_any(ranked[:, :4], corners[ignored]).numpy()) & (ranked[:, 4] > 0).numpy()
        scores.append(ranked[:, 4].numpy()[counted])
        hits.append(hit[counted])
        objects += overlaps.shape[1]
    all_scores = np.concatenate(scores)
    order = np.argsort(-all_scores, kind="stable")
    right = np.concatenate(hits)[order].cumsum()
    if not right.any():
        return None
    last_kept = int(np.argmax(right / (objects + np.arange(1, len(right) + 1))))
    return float(all_scores[order[last_kept : last_kept + 2]].mean())  # between the last kept and the first dropped


def _greedy_hits(overlaps: np.ndarray) -> np.ndarray:
    hit = np.zeros(len(overlaps), dtype=bool)
    for index in np.flatnonzero((overlaps >= 0.5).any(1)):
        best = overlaps[index].argmax()
        if overlaps[index, best] >= 0.5:
            hit[index] = True
            overlaps[:, best] = 0
    return hit
