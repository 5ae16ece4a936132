"""The detector's configuration. Its defaults are H-DETR's."""

from typing import Any

from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from transformers import AutoConfig, TimmBackboneConfig

from hf_uavdetr.errors import InputError
from hf_uavdetr.hub.configuration import PackageConfig

_CHOICES = {
    "encoder": ("hybrid", "deformable"),
    "query_content": ("features", "learned"),
    "denoising_noise": ("adversarial", "dino"),
    "overlap_loss": ("ciou", "giou"),
}
_COUNTS = ("hidden_size", "num_heads", "num_points", "decoder_layers", "num_queries", "tokens_per_query", "num_labels")


class UavDetrConfig(PackageConfig):
    """Every switch of the detector; docs/model.md describes each."""

    model_type = "uavdetr"
    sub_configs = {"backbone_config": AutoConfig}
    auto_classes = {"AutoConfig": "UavDetrConfig", "AutoModelForObjectDetection": "UavDetrForObjectDetection"}

    backbone_config: Any = None
    timm_options: dict[str, Any] | None = None
    backbone_mean: tuple[float, ...] = IMAGENET_DEFAULT_MEAN
    backbone_std: tuple[float, ...] = IMAGENET_DEFAULT_STD
    freeze_backbone_norm: bool = True
    frozen_backbone_layers: tuple[str, ...] = ()
    feature_strides: tuple[int, ...] = (8, 16, 32)
    extra_levels: int = 0

    box_unit: int | None = None  # pixels; None measures in fractions of the input, as the papers do
    anchor_size: float = 0.05

    hidden_size: int = 256
    num_heads: int = 8
    feedforward_size: int = 1024
    encoder: str = "hybrid"
    encoder_layers: int = 6  # of the deformable encoder
    fusion_blocks: int = 3  # of the hybrid encoder
    decoder_layers: int = 6
    num_points: int = 4

    num_queries: int = 1200
    tokens_per_query: int = 1
    query_filter_iou: float | None = 0.85
    query_content: str = "features"

    denoising_pairs: int = 100
    denoising_noise: str = "adversarial"
    box_noise_scale: float | None = None  # None: each noise at its paper's strength
    label_noise: float = 0.3

    overlap_loss: str = "ciou"
    class_loss_weight: float = 1.0
    class_cost_weight: float = 2.0
    l1_weight: float = 5.0
    overlap_weight: float = 2.0
    focal_alpha: float = 0.25
    focal_gamma: float = 2.0

    def __post_init__(self, **kwargs: Any) -> None:
        if self.backbone_config is None:
            self.backbone_config = TimmBackboneConfig(backbone="resnet50.a1_in1k", _out_indices=[-3, -2, -1])
        elif isinstance(self.backbone_config, dict):
            self.backbone_config = AutoConfig.for_model(**self.backbone_config)
        super().__post_init__(**kwargs)
        self.set_class_names(self.class_names)

    @property
    def level_strides(self) -> list[int]:
        """Of the encoder's pyramid: the backbone's maps, then the extra levels."""
        return [self.feature_strides[0] * 2**level for level in range(len(self.feature_strides) + self.extra_levels)]

    @property
    def class_names(self) -> list[str]:
        return [str(name) for _, name in sorted((self.id2label or {}).items(), key=lambda item: int(item[0]))]

    @property
    def num_classes(self) -> int:
        return len(self.id2label or {})

    def set_class_names(self, names: list[str]) -> None:
        self.id2label = dict(enumerate(names))
        self.label2id = {name: index for index, name in enumerate(names)}

    def check(self) -> None:
        super().check()
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}; choose one of {', '.join(choices)}.")
        for name in _COUNTS:
            if not isinstance(getattr(self, name), int) or getattr(self, name) < 1:
                raise InputError(f"{name} is {getattr(self, name)!r}; give a whole number of at least 1.")
        if self.hidden_size % (4 * self.num_heads):
            raise InputError(f"hidden_size ({self.hidden_size}) must be a multiple of 4 x num_heads.")
        strides, coarsest = list(self.feature_strides), self.level_strides[-1]
        if len(strides) < 2 or strides != self.level_strides[: len(strides)]:
            raise InputError(f"feature_strides is {strides}; give two or more, each twice the one before.")
        if self.box_unit is not None and (self.box_unit < 1 or self.box_unit % coarsest):
            raise InputError(f"box_unit ({self.box_unit}) must be a multiple of the coarsest stride, {coarsest}.")
