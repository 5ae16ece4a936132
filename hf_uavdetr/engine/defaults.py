"""Defaults that depend on the data."""

import math
from typing import Any

import numpy as np
from datasets import Dataset

from hf_uavdetr.presets import Preset

_LARGEST_TYPICAL_OBJECT = 1 / 6  # of a unit, which is the side of a training crop
_LONGEST_SIDE = 4096
_MAX_QUERIES = 2000


def densest_image(dataset: Dataset) -> int:
    return max(len(objects["category"]) for objects in dataset["objects"])


def fit_preset(preset: Preset, dataset: Dataset) -> dict[str, Any]:
    """Options for a preset that works at a pixel scale. The papers' presets stay as published."""
    unit = preset.config.get("box_unit")
    if unit is None:
        return {}
    sides = [math.sqrt(box[2] * box[3]) for objects in dataset["objects"] for box in objects["bbox"]]
    longest = float(np.median(np.maximum(dataset["width"][:], dataset["height"][:])))
    scale = min(1.0, unit * _LARGEST_TYPICAL_OBJECT / float(np.median(sides)), _LONGEST_SIDE / longest)
    queries = min(_MAX_QUERIES, 100 * math.ceil(1.25 * densest_image(dataset) / 100))
    return {"size": {"scale": float(f"{scale:.2g}")}, "num_queries": max(preset.config["num_queries"], queries)}
