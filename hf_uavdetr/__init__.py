"""Object detection for drone imagery. Importing the package registers it with transformers' Auto classes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from transformers import (
    AutoBackbone,
    AutoConfig,
    AutoImageProcessor,
    AutoModel,
    AutoModelForMaskedImageModeling,
    AutoModelForObjectDetection,
)

from hf_uavdetr.backbone.configuration import HybridBackboneConfig
from hf_uavdetr.backbone.masked_modeling import HybridForMaskedImageModeling
from hf_uavdetr.backbone.modeling import HybridBackbone
from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.modeling import UavDetrForObjectDetection
from hf_uavdetr.errors import InputError
from hf_uavdetr.inference.detector import Detections, Detector
from hf_uavdetr.inference.pipeline import support_stock_pipeline
from hf_uavdetr.presets import build_detector
from hf_uavdetr.processing.decoding import decode_image
from hf_uavdetr.processing.image_processing import UavDetrImageProcessor

if TYPE_CHECKING:
    from hf_uavdetr.data.loading import load_detection_dataset

__all__ = [
    "Detections",
    "Detector",
    "HybridBackbone",
    "HybridBackboneConfig",
    "HybridForMaskedImageModeling",
    "InputError",
    "UavDetrConfig",
    "UavDetrForObjectDetection",
    "UavDetrImageProcessor",
    "build_detector",
    "decode_image",
    "load_detection_dataset",
]

for _config in (UavDetrConfig, HybridBackboneConfig):
    AutoConfig.register(_config.model_type, _config)
    AutoImageProcessor.register(_config, image_processor_classes={"torchvision": UavDetrImageProcessor})
AutoBackbone.register(HybridBackboneConfig, HybridBackbone)
AutoModel.register(HybridBackboneConfig, HybridBackbone)
AutoModelForMaskedImageModeling.register(HybridBackboneConfig, HybridForMaskedImageModeling)
AutoModelForObjectDetection.register(UavDetrConfig, UavDetrForObjectDetection)
support_stock_pipeline()


def __getattr__(name: str) -> Any:
    if name == "load_detection_dataset":  # on first use, so that prediction does not wait for `datasets` to import
        return getattr(import_module("hf_uavdetr.data.loading"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
