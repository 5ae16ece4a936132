"""Minimum-cost one-to-one assignment, for a batch of cost matrices."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

_WORST_COST = 1e6


def assign(costs: Tensor, counts: Tensor) -> Tensor:
    """Give each query its object, or -1.

    Args:
        costs: [layers, batch, objects, queries]. Non-finite costs count as very high, so that a diverged run
            is reported by its loss and not by the solver.
        counts: [batch], how many of each image's rows are objects and not padding.

    Returns:
        [layers, batch, queries].
    """
    matrices = costs.nan_to_num(_WORST_COST, _WORST_COST, _WORST_COST).cpu().numpy()
    layers, batch, _, queries = matrices.shape
    real_rows = counts.tolist()
    assigned = np.full((layers, batch, queries), -1, dtype=np.int64)
    for layer, image in np.ndindex(layers, batch):
        objects, chosen = linear_sum_assignment(matrices[layer, image, : real_rows[image]])
        assigned[layer, image, chosen] = objects
    return torch.from_numpy(assigned).to(costs.device)
