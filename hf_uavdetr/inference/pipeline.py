"""Makes the stock object-detection pipeline right for our models. For any other model it behaves as before."""

import os
from functools import wraps
from typing import Any

from transformers import ObjectDetectionPipeline
from transformers.models.auto.modeling_auto import MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES

from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.modeling import UavDetrForObjectDetection
from hf_uavdetr.processing.drawing import to_picture
from hf_uavdetr.processing.image_processing import UavDetrImageProcessor


def support_stock_pipeline() -> None:
    # The pipeline checks this table and not the registry, and would call the model unsupported.
    MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES[UavDetrConfig.model_type] = UavDetrForObjectDetection.__name__
    stock = ObjectDetectionPipeline.preprocess

    @wraps(stock)
    def preprocess(self: ObjectDetectionPipeline, image: Any, **options: Any) -> Any:
        if not isinstance(self.image_processor, UavDetrImageProcessor):
            return stock(self, image, **options)
        # Its own loading clips 16-bit images to white before a processor sees them. URLs and base64 are left to it.
        if not isinstance(image, str) or os.path.isfile(image):  # noqa: PTH113 (Path raises on a long base64 string)
            image = to_picture(image)
        inputs = stock(self, image, **options)
        # It batches tensors with torch.cat, which fails on mixed shapes, but it passes lists through.
        (pixels,), (mask,) = inputs["pixel_values"], inputs.pop("pixel_mask")
        inputs["pixel_values"] = [pixels[:, : mask[:, 0].sum(), : mask[0].sum()]]
        return inputs

    ObjectDetectionPipeline.preprocess = preprocess  # type: ignore[method-assign,assignment]
