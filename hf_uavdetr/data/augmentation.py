"""Random changes to a training image and its boxes."""

import math
import random
from dataclasses import dataclass

import torch
from torch import Tensor

from hf_uavdetr.ops.boxes import area, share_inside
from hf_uavdetr.processing.annotations import Annotations
from hf_uavdetr.processing.scale import resize

_AIMED_SHARE = 0.85  # of crops; the others fall anywhere, so that bare background is taught too
_MIN_VISIBLE = 0.5  # less of an object than this is neither taught nor called background


@dataclass(frozen=True)
class Augmentation:
    crop_size: int = 0  # in the model's pixels; 0 keeps the whole image
    scale_jitter: float = 0.0  # sizes vary by a factor of up to 1 + this, both ways
    flip_probability: float = 0.0

    def __call__(self, image: Tensor, annotations: Annotations, shape: tuple[int, int]) -> tuple[Tensor, Annotations]:
        """Bring an image to about `shape`, its (height, width) under the scale policy, and crop and flip it."""
        zoom = math.exp(random.uniform(-1, 1) * math.log1p(self.scale_jitter))
        target = [max(1, round(side * zoom)) for side in shape]
        if self.crop_size:
            # Cropping comes first, so that only the crop is resampled.
            cropped = [min(side, self.crop_size) for side in target]
            sides = zip(image.shape[1:], cropped, target, strict=True)
            height, width = (max(1, round(side * part / whole)) for side, part, whole in sides)
            image, annotations = _random_crop(image, annotations, height, width)
            target = cropped
        factors = torch.tensor([target[1] / image.shape[2], target[0] / image.shape[1]]).tile(2)
        image, corners = resize(image, (target[0], target[1])), annotations.corners * factors
        if random.random() < self.flip_probability:
            x0, y0, x1, y1 = corners.unbind(-1)
            image, corners = image.flip(-1), torch.stack([target[1] - x1, y0, target[1] - x0, y1], -1)
        return image, annotations._replace(corners=corners)


def _random_crop(image: Tensor, annotations: Annotations, height: int, width: int) -> tuple[Tensor, Annotations]:
    objects = annotations.corners[~annotations.ignored].tolist()
    room_x, room_y = image.shape[2] - width, image.shape[1] - height
    if objects and random.random() < _AIMED_SHARE:
        x0, y0, x1, y1 = random.choice(objects)
        left = min(max(round(random.uniform(x1 - width, x0)), 0), room_x)
        top = min(max(round(random.uniform(y1 - height, y0)), 0), room_y)
    else:
        left, top = random.randint(0, room_x), random.randint(0, room_y)
    window = torch.tensor([left, top, left + width, top + height], dtype=torch.float32)
    visible = share_inside(annotations.corners, window)
    fills_crop = visible * area(annotations.corners) >= _MIN_VISIBLE * area(window)
    ignored = annotations.ignored | ((visible < _MIN_VISIBLE) & ~fills_crop)
    moved = Annotations(annotations.corners - window[:2].tile(2), annotations.classes, ignored)
    return image[:, top : top + height, left : left + width], Annotations(*(part[visible > 0] for part in moved))
