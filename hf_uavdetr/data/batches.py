"""From data set rows to the model's padded batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from hf_uavdetr.data.augmentation import Augmentation
from hf_uavdetr.detector.targets import Targets
from hf_uavdetr.ops.boxes import corners_from_coco
from hf_uavdetr.ops.pixels import pad_images
from hf_uavdetr.processing.annotations import Annotations
from hf_uavdetr.processing.decoding import decode_image
from hf_uavdetr.processing.image_processing import UavDetrImageProcessor


def row_annotations(row: Mapping[str, Any]) -> Annotations:
    objects, regions = row["objects"], row["ignored_regions"]
    return Annotations(
        corners_from_coco(objects["bbox"] + regions),
        torch.tensor(objects["category"] + [0] * len(regions), dtype=torch.long),
        torch.tensor(objects["iscrowd"] + [True] * len(regions), dtype=torch.bool),
    )


@dataclass(frozen=True)
class DetectionCollator:
    """Decodes and augments rows. Pixels stay bytes until the model normalises them on its device."""

    processor: UavDetrImageProcessor
    num_classes: int
    augmentation: Augmentation

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        images, labels = [], []
        for row in rows:
            image = decode_image(row["image"])
            shape = self.processor.input_shape(*image.shape[1:])
            image, annotations = self.augmentation(image, row_annotations(row), shape)
            images.append(image)
            labels.append(annotations.to_labels(*image.shape[1:]))
        pixels, mask = pad_images(images)
        return {
            "pixel_values": pixels,
            "pixel_mask": mask,
            "labels": Targets.from_labels(labels, self.num_classes),
            "image_ids": torch.tensor([row["image_id"] for row in rows]),
            "image_shapes": torch.tensor([[row["height"], row["width"]] for row in rows]),
        }
