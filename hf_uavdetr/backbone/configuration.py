"""The hybrid backbone's configuration. Its defaults are the paper's."""

from typing import Any

from transformers.backbone_utils import BackboneConfigMixin

from hf_uavdetr.errors import InputError
from hf_uavdetr.hub.configuration import PackageConfig

SIZES: dict[str, dict[str, Any]] = {
    "hybrid": {},
    "hybrid-tiny": {
        "depths": (1, 2, 3, 1),
        "hidden_sizes": (32, 64, 128, 256),
        "window_sizes": (0, 0, 8, 4),
        "image_size": 256,
    },
}


class HybridBackboneConfig(BackboneConfigMixin, PackageConfig):
    """Four stages of stride 4 to 32; docs/pretraining.md describes each field."""

    model_type = "uavdetr_hybrid"
    auto_classes = {
        "AutoConfig": "HybridBackboneConfig",
        "AutoModel": "HybridBackbone",
        "AutoBackbone": "HybridBackbone",
        "AutoModelForMaskedImageModeling": "HybridForMaskedImageModeling",
    }

    depths: tuple[int, ...] = (6, 12, 14, 2)
    hidden_sizes: tuple[int, ...] = (64, 128, 320, 512)
    window_sizes: tuple[int, ...] = (0, 0, 14, 7)  # 0 makes a stage convolutional
    bias_table_windows: tuple[int, ...] | None = None  # the windows that the saved bias tables were made for
    head_dim: int = 32
    mlp_ratio: int = 4
    drop_path_rate: float = 0.0
    image_size: int = 448
    mask_patch_size: int = 32

    def __post_init__(self, **kwargs: Any) -> None:
        self.bias_table_windows = self.bias_table_windows or self.window_sizes
        self.stage_names = [f"stage{number}" for number in range(1, len(self.depths) + 1)]
        features, indices = kwargs.pop("out_features", None), kwargs.pop("out_indices", None)
        if features is None and indices is None:
            features = self.stage_names[1:]
        self.set_output_features_output_indices(features, indices)
        super().__post_init__(**kwargs)

    @property
    def stride(self) -> int:
        """Of the last stage."""
        return 2 ** (len(self.depths) + 1)

    def check(self) -> None:
        super().check()
        if not len(self.depths) == len(self.hidden_sizes) == len(self.window_sizes):
            raise InputError("depths, hidden_sizes and window_sizes need one entry for each stage.")
        if [bool(size) for size in self.window_sizes] != [bool(size) for size in self.bias_table_windows or ()]:
            raise InputError(
                f"window_sizes {list(self.window_sizes)} makes other stages convolutional than the backbone was "
                f"built with, {list(self.bias_table_windows or ())}."
            )
        for width, window in zip(self.hidden_sizes, self.window_sizes, strict=True):
            if window and width % self.head_dim:
                raise InputError(f"An attention stage's width ({width}) must be a multiple of head_dim.")
