"""The ImageProcessor."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import torch
from torch import Tensor
from transformers import BaseImageProcessor, BatchFeature

from hf_uavdetr.errors import InputError
from hf_uavdetr.hub.shim import LoadedThroughShim
from hf_uavdetr.ops.pixels import normalize, pad_images
from hf_uavdetr.processing.annotations import Annotations
from hf_uavdetr.processing.decoding import ImageLike, decode_image
from hf_uavdetr.processing.postprocessing import pixel_corners
from hf_uavdetr.processing.scale import Size, resize, scaled_shape

_PIPELINE_KEY = "target_size"  # the stock pipeline adds this to the outputs; nothing else does


class ProcessorOptions(TypedDict, total=False):
    size: Size
    do_resize: bool
    do_normalize: bool
    do_pad: bool
    pad_size: Mapping[str, int] | None


class UavDetrImageProcessor(LoadedThroughShim, BaseImageProcessor):
    """Decodes, scales and pads images, and turns the model's outputs into boxes.

    Args:
        size: the scale policy. `{"height", "width"}` stretches; `{"shortest_edge", "longest_edge"}` and
            `{"max_height", "max_width"}` fit, keeping the aspect; `{"scale"}` multiplies by a fixed factor.
        do_resize: false leaves images at their own size.
        do_normalize: false leaves pixels as bytes, a quarter of the size, for the model to normalise on its device.
        do_pad: false disregards `pad_size`. A batch is always padded to its largest image.
        pad_size: `{"height", "width"}` of the smallest canvas.
    """

    model_input_names = ["pixel_values", "pixel_mask"]
    valid_kwargs: Any = ProcessorOptions

    def __init__(
        self,
        size: Size | None = None,
        do_resize: bool = True,
        do_normalize: bool = True,
        do_pad: bool = True,
        pad_size: Mapping[str, int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.size = dict(size or {"shortest_edge": 800, "longest_edge": 1333})
        self.do_resize, self.do_normalize, self.do_pad, self.pad_size = do_resize, do_normalize, do_pad, pad_size
        self.input_shape(1, 1)  # refuses a bad policy now, and not at the first image

    def input_shape(self, height: int, width: int) -> tuple[int, int]:
        """The (height, width) at which the model sees an image."""
        return scaled_shape(height, width, self.size) if self.do_resize else (height, width)

    def scale(self, image: Tensor) -> Tensor:
        return resize(image, self.input_shape(*image.shape[1:]))

    def preprocess(
        self,
        images: ImageLike | Sequence[ImageLike],
        annotations: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        return_tensors: str | None = "pt",
        **options: Any,
    ) -> BatchFeature:
        """`annotations` holds `{"image_id", "annotations": [{"bbox", "category_id", "iscrowd"}]}` for each image."""
        if unknown := options.keys() - ProcessorOptions.__annotations__.keys():
            raise InputError(f"The image processor has no option {', '.join(sorted(unknown))}.")
        if options:
            return type(self)(**{**self.to_dict(), **options}).preprocess(images, annotations, return_tensors)

        is_batch = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
        batch: Any = images if is_batch else [images]
        originals = [decode_image(image) for image in batch]
        scaled = [self.scale(image) for image in originals]
        canvas = (self.pad_size["height"], self.pad_size["width"]) if self.do_pad and self.pad_size else (0, 0)
        pixels, mask = pad_images([normalize(image) for image in scaled] if self.do_normalize else scaled, canvas)
        inputs = BatchFeature({"pixel_values": pixels, "pixel_mask": mask.long()}, tensor_type=return_tensors)
        if annotations is not None:
            entries = [annotations] if isinstance(annotations, Mapping) else annotations
            if len(entries) != len(originals):
                raise InputError(f"There are {len(originals)} images, but annotations for {len(entries)}.")
            inputs["labels"] = [_labels(*parts) for parts in zip(entries, originals, scaled, strict=True)]
        return inputs

    def post_process_object_detection(
        self,
        outputs: Any,
        threshold: float = 0.5,
        target_sizes: Tensor | Sequence[Sequence[int]] | None = None,
        top_k: int | None = None,
    ) -> list[dict[str, Tensor]]:
        """Each image's `scores`, `labels` and corner `boxes`, best first: one label a box, and no cap but `top_k`.

        `target_sizes` holds each image's (height, width); without it, boxes are fractions of the image.
        """
        logits, boxes = outputs.logits, outputs.pred_boxes
        shapes = torch.ones(len(logits), 2) if target_sizes is None else torch.as_tensor(target_sizes)
        if len(shapes) != len(logits):
            raise InputError(f"There are {len(logits)} images, but {len(shapes)} target_sizes.")
        corners = pixel_corners(boxes, shapes)
        if isinstance(outputs, Mapping) and _PIPELINE_KEY in outputs:
            corners = corners.round()  # the pipeline truncates, which costs an 8 px box a fifth of its IoU
        best_logits, labels = logits.float().max(-1)
        results = []
        for image, scores in enumerate(best_logits.sigmoid()):
            order = scores.argsort(descending=True, stable=True)
            kept = order[scores[order] > threshold][:top_k]
            results.append({"scores": scores[kept], "labels": labels[image, kept], "boxes": corners[image, kept]})
        return results

    def to_dict(self) -> dict[str, Any]:
        # Without a type here, transformers takes the class from config.json, on every load path and without a prompt.
        return {name: getattr(self, name) for name in ProcessorOptions.__annotations__}


def _labels(entry: Mapping[str, Any], original: Tensor, scaled: Tensor) -> dict[str, Tensor]:
    if not isinstance(entry, Mapping) or "annotations" not in entry:
        raise InputError('Give each image\'s annotations as {"image_id": ..., "annotations": [...]}.')
    return {
        **Annotations.from_coco(entry["annotations"]).to_labels(*original.shape[1:]),
        "image_id": torch.tensor([int(entry.get("image_id", 0))]),
        "orig_size": torch.tensor(original.shape[1:]),
        "size": torch.tensor(scaled.shape[1:]),
    }
