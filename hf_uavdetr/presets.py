"""Named models, and `build_detector`, which makes one ready to train."""

import dataclasses
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from safetensors import SafetensorError

from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.modeling import UavDetrForObjectDetection
from hf_uavdetr.detector.pretrained_backbones import backbone_settings, load_pretrained_weights
from hf_uavdetr.errors import InputError
from hf_uavdetr.processing.image_processing import UavDetrImageProcessor
from hf_uavdetr.processing.scale import Size

ModelAndProcessor = tuple[UavDetrForObjectDetection, UavDetrImageProcessor]


@dataclasses.dataclass(frozen=True)
class Preset:
    backbone: str
    size: Size
    config: Mapping[str, Any]


PRESETS = {
    "hdetr": Preset("timm/resnet50.a1_in1k", {"shortest_edge": 800, "longest_edge": 1333}, {}),
    "hdetr-small": Preset(
        "timm/resnet18.a1_in1k",
        {"scale": 1.0},
        {
            "box_unit": 256,
            "anchor_size": 0.0625,
            "hidden_size": 128,
            "num_heads": 4,
            "feedforward_size": 512,
            "fusion_blocks": 1,
            "decoder_layers": 3,
            "num_queries": 300,
            "tokens_per_query": 16,
            "denoising_pairs": 32,
            "denoising_noise": "dino",
            "freeze_backbone_norm": False,
        },
    ),
}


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
        backbone: `timm/NAME`, or the Hub id or folder of a transformers backbone, in place of the preset's.
        pretrained_backbone: false starts a preset's backbone from random weights.
        size: a scale policy in place of the preset's or checkpoint's.
        options: fields of `UavDetrConfig`.
    """
    _refuse_unknown(options)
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
    untrained = {} if pretrained_backbone else {"freeze_backbone_norm": False}  # there are no statistics to keep
    fields = {**preset.config, **untrained, **options}
    strides = fields.get("feature_strides", UavDetrConfig.feature_strides)
    model = UavDetrForObjectDetection(UavDetrConfig(**{**backbone_settings(backbone, strides), **fields}))
    if pretrained_backbone:
        load_pretrained_weights(model.backbone, backbone)
    return model, UavDetrImageProcessor(size or preset.size)


def load_checkpoint(name: str, **options: Any) -> ModelAndProcessor:
    """Open a folder or Hub id whole, or say why not."""
    try:
        saved, _ = UavDetrConfig.get_config_dict(name)
        if saved.get("model_type") != UavDetrConfig.model_type:
            raise OSError("it has no config.json of this package")
        processor = UavDetrImageProcessor.from_pretrained(name)
        model, report = UavDetrForObjectDetection.from_pretrained(
            name, dtype="float32", output_loading_info=True, ignore_mismatched_sizes=True, **options
        )
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"{name} cannot be opened as a trained detector: {str(error).splitlines()[0]}\n"
            f"Give the output folder of a training run or a Hub id; to train anew, one of {', '.join(PRESETS)}."
        ) from error
    if unfilled := sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]):
        raise InputError(f"{name} has no weights that fit {unfilled[0]}; leave the model's shape as it was saved.")
    return model, processor


def _refuse_unknown(options: Mapping[str, Any]) -> None:
    known = [field.name for field in dataclasses.fields(UavDetrConfig)]
    for option in options.keys() - known:
        hint = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(option, known, n=1))
        raise InputError(f"The model has no option {option!r}.{hint}")
