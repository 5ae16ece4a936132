"""Synthetic aerial-like scenes with COCO labels, for trying the package without any data."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

_SIZES = {"car": (24, 12), "bus": (48, 15), "person": (9, 9)}
_PAINTS = ["#e8e8e8", "#c62828", "#1e5bb8", "#f2c230", "#20242a", "#9fb4c4"]
_LANE = 20
_SLOT = 60  # at most one object in each stretch of lane, so that none overlap


def write_synthetic_dataset(root: Path, counts: dict[str, int], size: tuple[int, int] = (384, 256)) -> None:
    """Write `counts[split]` scenes of (width, height) `size` under `root/split`, the same on every call."""
    categories = [{"id": number, "name": name} for number, name in enumerate(_SIZES, 1)]
    for split, count in counts.items():
        (root / split).mkdir(parents=True)
        images, annotations = [], []
        for index in range(count):
            picture, objects = _scene(random.Random(f"{split}{index}"), *size)
            name = f"synthetic_{index:04d}.jpg"
            picture.save(root / split / name, quality=92)
            images.append({"id": index, "file_name": name, "width": size[0], "height": size[1]})
            annotations += [{"image_id": index, **item} for item in objects]
        numbered = [{"id": number, **item} for number, item in enumerate(annotations, 1)]
        labels = {"images": images, "annotations": numbered, "categories": categories}
        (root / split / "labels.json").write_text(json.dumps(labels))


def _scene(rng: random.Random, width: int, height: int) -> tuple[Image.Image, list[dict[str, Any]]]:
    if rng.random() < 0.5:
        return _scene_with_level_road(rng, width, height)
    picture, objects = _scene_with_level_road(rng, height, width)
    for item in objects:
        left, top, wide, tall = item["bbox"]
        item["bbox"] = [top, left, tall, wide]
    return picture.transpose(Image.Transpose.TRANSPOSE), objects


def _scene_with_level_road(rng: random.Random, width: int, height: int) -> tuple[Image.Image, list[dict[str, Any]]]:
    patches = np.random.default_rng(rng.getrandbits(32)).normal((95, 120, 70), 12, (height // 16, width // 16, 3))
    picture = Image.fromarray(patches.astype(np.uint8)).resize((width, height), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture)
    for _ in range(width * height // 8000):
        x, y = rng.randrange(width), rng.randrange(height)
        draw.circle((x, y), rng.randint(7, 16), fill=(30, rng.randint(65, 95), 35))
        x, y = rng.randrange(width), rng.randrange(height)
        draw.rectangle((x, y, x + rng.randint(30, 50), y + rng.randint(26, 44)), (rng.randint(120, 170), 95, 80))

    road = rng.randint(_LANE, height - 4 * _LANE)
    draw.rectangle((0, road - _LANE, width, road + 4 * _LANE), fill="#b5ad9c")
    draw.rectangle((0, road, width, road + 3 * _LANE), fill="#63666b")
    objects = []
    for lane in range(-1, 4):
        for start in range(0, width - _SLOT + 1, _SLOT):
            if rng.random() < 0.5:
                name = "person" if lane in (-1, 3) else rng.choice(["car", "car", "bus"])
                wide, tall = (round(side * rng.uniform(0.85, 1.15)) for side in _SIZES[name])
                left, top = start + rng.randint(0, _SLOT - wide), road + lane * _LANE + rng.randint(1, _LANE - tall - 1)
                _draw_object(draw, name, (left, top, left + wide - 1, top + tall - 1), rng.choice(_PAINTS))
                objects.append({"category_id": list(_SIZES).index(name) + 1, "bbox": [left, top, wide, tall]})
    return picture, objects


def _draw_object(draw: ImageDraw.ImageDraw, name: str, corners: tuple[int, int, int, int], paint: str) -> None:
    x0, y0, x1, y1 = corners
    if name == "person":
        draw.ellipse(corners, fill=paint)
        draw.circle(((x0 + x1) / 2, (y0 + y1) / 2), 2, fill="#3b2a1e")
    else:
        draw.rounded_rectangle(corners, 3, fill=paint)
        for x in range(x0 + 5, x1 - 3, 10):
            draw.rectangle((x, y0 + 2, x + 2, y1 - 2), fill="#39505f")
