"""From a backbone's name to its configuration and weights."""

import inspect
import math
from collections.abc import Sequence
from typing import Any

import timm
import torch
from huggingface_hub.errors import HfHubHTTPError
from safetensors import SafetensorError
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from transformers import MODEL_FOR_BACKBONE_MAPPING, AutoConfig, ImageProcessingMixin, TimmBackboneConfig

from hf_uavdetr.backbone.configuration import SIZES, HybridBackboneConfig
from hf_uavdetr.detector.backbones import PyramidBackbone
from hf_uavdetr.errors import InputError
from hf_uavdetr.hub.loading import load_with_report, require_fit

_TIMM_PREFIX = "timm/"
_ANY_INPUT_SIZE = {"dynamic_img_size": True, "strict_img_size": False}


def backbone_settings(name: str, strides: Sequence[int]) -> dict[str, Any]:
    """The config fields for `timm/NAME`, a size of the hybrid backbone, or a transformers model's Hub id or folder."""
    stages = [int(math.log2(stride / 32)) - 1 for stride in strides]  # counted from the last, which has stride 32
    if name in SIZES:
        return {"backbone_config": HybridBackboneConfig(**SIZES[name], out_indices=stages)}  # type: ignore[call-arg]
    if name.startswith(_TIMM_PREFIX):
        return _timm_settings(name.removeprefix(_TIMM_PREFIX), stages)
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The backbone {name!r} is not a transformers model that can be opened; timm's are written timm/NAME. "
            f"({error})"
        ) from error
    if type(config) not in MODEL_FOR_BACKBONE_MAPPING:
        raise InputError(f"{name} is a {config.model_type} model, which transformers does not offer as a backbone.")
    config.out_indices = [len(config.stage_names) + stage for stage in stages]
    config.name_or_path = ""
    try:
        processing, _ = ImageProcessingMixin.get_image_processor_dict(name)
    except OSError:
        processing = {}
    return {
        "backbone_config": config,
        "backbone_mean": processing.get("image_mean", IMAGENET_DEFAULT_MEAN),
        "backbone_std": processing.get("image_std", IMAGENET_DEFAULT_STD),
    }


def _timm_settings(name: str, stages: list[int]) -> dict[str, Any]:
    if not timm.is_model(name):
        raise InputError(f"timm has no model {name!r}; timm.list_pretrained() lists them.")
    try:
        with torch.device("meta"):
            model: Any = timm.create_model(name)
    except RuntimeError as error:
        raise InputError(f"timm cannot build {name!r}: {error}") from error
    accepted = inspect.signature(type(model)).parameters
    return {
        "backbone_config": TimmBackboneConfig(backbone=name, _out_indices=stages),
        "timm_options": {option: value for option, value in _ANY_INPUT_SIZE.items() if option in accepted},
        "backbone_mean": model.pretrained_cfg["mean"],
        "backbone_std": model.pretrained_cfg["std"],
    }


def load_pretrained_weights(backbone: PyramidBackbone, name: str) -> None:
    """Fill a backbone that was built from `backbone_settings(name)`."""
    load = _load_timm_weights if name.startswith(_TIMM_PREFIX) else _load_transformers_weights
    try:
        load(backbone, name)
    except (OSError, RuntimeError, HfHubHTTPError, SafetensorError) as error:
        raise InputError(
            f"The weights of {name} could not be loaded ({error}). Choose another backbone, or start from random "
            "weights with pretrained_backbone false."
        ) from error


def _load_timm_weights(backbone: PyramidBackbone, name: str) -> None:
    # Not through TimmBackbone(pretrained=True), whose initialisation then resets every BatchNorm's statistics.
    options = {"out_indices": backbone.config.backbone_config.out_indices, **(backbone.config.timm_options or {})}
    source = timm.create_model(name.removeprefix(_TIMM_PREFIX), pretrained=True, features_only=True, **options)
    backbone.model._backbone.load_state_dict(source.state_dict())


def _load_transformers_weights(backbone: PyramidBackbone, name: str) -> None:
    config = backbone.config.backbone_config
    source, report = load_with_report(type(backbone.model), name, config=config, dtype="float32")
    if not isinstance(config, HybridBackboneConfig):
        # Others are saved as classifiers: with a head that is of no use here, and without norms for their maps.
        report["unexpected_keys"] = []
        report["missing_keys"] = [key for key in report["missing_keys"] if "norm" not in key]
    require_fit(name, report)
    backbone.model.load_state_dict(source.state_dict())
