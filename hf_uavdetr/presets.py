"""Named models, and `build_detector`, which makes one ready to train."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from hf_uavdetr.backbone.configuration import SIZES
from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.modeling import UavDetrForObjectDetection
from hf_uavdetr.detector.pretrained_backbones import backbone_settings, load_pretrained_weights
from hf_uavdetr.errors import InputError
from hf_uavdetr.hub.loading import load_whole
from hf_uavdetr.processing.image_processing import UavDetrImageProcessor
from hf_uavdetr.processing.scale import Size

ModelAndProcessor = tuple[UavDetrForObjectDetection, UavDetrImageProcessor]


@dataclasses.dataclass(frozen=True)
class Preset:
    backbone: str
    size: Size
    config: Mapping[str, Any]
    frozen_layers: tuple[str, ...] = ()  # of its own backbone, when that is pre-trained


_DINO = {
    "encoder": "deformable",
    "extra_levels": 1,
    "feedforward_size": 2048,
    "num_queries": 900,
    "query_filter_iou": None,
    "query_content": "learned",
    "denoising_noise": "dino",
    "label_noise": 0.25,
    "overlap_loss": "giou",
}
# Narrow, shallow and measured in pixels, so that it can learn from small crops on a CPU.
_SMALL = {
    "box_unit": 256,
    "anchor_size": 0.0625,
    "hidden_size": 128,
    "num_heads": 4,
    "feedforward_size": 512,
    "encoder_layers": 1,
    "fusion_blocks": 1,
    "decoder_layers": 3,
    "num_queries": 300,
    "tokens_per_query": 16,
    "denoising_pairs": 32,
    "freeze_backbone_norm": False,
}
_NATIVE, _SQUARE = {"scale": 1.0}, {"height": 448, "width": 448}

PRESETS = {
    "hdetr": Preset("timm/resnet50.a1_in1k", {"shortest_edge": 800, "longest_edge": 1333}, {}),
    "hdetr-small": Preset("timm/resnet18.a1_in1k", _NATIVE, _SMALL),
    "dino-hybrid": Preset("hybrid", _SQUARE, _DINO),
    "dino-hybrid-tiny": Preset("hybrid-tiny", _NATIVE, {**_DINO, **_SMALL}),
    "dino-r101": Preset("timm/resnet101.tv_in1k", _SQUARE, _DINO, frozen_layers=("conv1", "layer1")),
}


def has_random_backbone(name: str, backbone: str | None, pretrained_backbone: bool) -> bool:
    """The hybrid backbone has weights only as the folder of a pre-training run."""
    return name in PRESETS and (not pretrained_backbone or (backbone or PRESETS[name].backbone) in SIZES)


def build_detector(
    name: str,
    labels: Sequence[str],
    *,
    backbone: str | None = None,
    pretrained_backbone: bool = True,
    size: Size | None = None,
    **options: Any,
) -> ModelAndProcessor:
    """A model and its processor for the classes `labels`.

    Args:
        name: a preset; or a checkpoint, which keeps what it learned for classes of the same name.
        backbone: in place of the preset's: `timm/NAME`, `hybrid`, `hybrid-tiny`, or the Hub id or folder of a
            transformers backbone, such as the output of `uavdetr pretrain`.
        pretrained_backbone: false starts a preset's backbone from random weights.
        size: a scale policy in place of the preset's or checkpoint's.
        options: fields of `UavDetrConfig`.
    """
    UavDetrConfig.refuse_unknown(options)
    if isinstance(labels, str) or not labels or len(set(labels)) < len(labels):
        raise InputError(f"labels must be a list of distinct class names, not {labels!r}.")
    options["id2label"] = dict(enumerate(labels))
    if name not in PRESETS:
        if backbone is not None:
            raise InputError(f"{name} is not a preset ({', '.join(PRESETS)}), so it cannot take another backbone.")
        model, processor = load_checkpoint(name, **options)
        return model.train(), processor if size is None else UavDetrImageProcessor(size)

    preset = PRESETS[name]
    backbone = backbone or preset.backbone
    is_random = has_random_backbone(name, backbone, pretrained_backbone)
    fields = dict(preset.config)
    if is_random:
        fields["freeze_backbone_norm"] = False  # there are no statistics to keep
    elif backbone == preset.backbone:
        fields["frozen_backbone_layers"] = preset.frozen_layers
    settings = backbone_settings(backbone, options.get("feature_strides", UavDetrConfig.feature_strides))
    if isinstance(options.get("backbone_config"), dict):  # changes to the backbone's own config
        settings["backbone_config"].update(options.pop("backbone_config"))
    model = UavDetrForObjectDetection(UavDetrConfig(**{**settings, **fields, **options}))
    if not is_random:
        load_pretrained_weights(model.backbone, backbone)
    return model, UavDetrImageProcessor(size or preset.size)


def load_checkpoint(name: str, **options: Any) -> ModelAndProcessor:
    UavDetrConfig.refuse_unknown(options)
    cure = f"Give a training run's output folder or a Hub id; to train anew, one of {', '.join(PRESETS)}."
    model = load_whole(UavDetrForObjectDetection, name, cure, **options)
    return model, UavDetrImageProcessor.from_pretrained(name)
