"""Object detection for drone imagery. Importing the package registers it with transformers' Auto classes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection
from transformers.models.auto.modeling_auto import MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES

from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.modeling import UavDetrForObjectDetection
from hf_uavdetr.errors import InputError
from hf_uavdetr.inference.detector import Detections, Detector
from hf_uavdetr.presets import build_detector
from hf_uavdetr.processing.decoding import decode_image
from hf_uavdetr.processing.image_processing import UavDetrImageProcessor

if TYPE_CHECKING:
    from hf_uavdetr.data.loading import load_detection_dataset

__all__ = [
    "Detections",
    "Detector",
    "InputError",
    "UavDetrConfig",
    "UavDetrForObjectDetection",
    "UavDetrImageProcessor",
    "build_detector",
    "decode_image",
    "load_detection_dataset",
]

AutoConfig.register(UavDetrConfig.model_type, UavDetrConfig)
AutoModelForObjectDetection.register(UavDetrConfig, UavDetrForObjectDetection)
AutoImageProcessor.register(UavDetrConfig, image_processor_classes={"torchvision": UavDetrImageProcessor})
# The pipeline checks this table and not the registry, and would call the model unsupported.
MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES[UavDetrConfig.model_type] = UavDetrForObjectDetection.__name__


def __getattr__(name: str) -> Any:
    if name == "load_detection_dataset":  # on first use, so that prediction does not wait for `datasets` to import
        return getattr(import_module("hf_uavdetr.data.loading"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
