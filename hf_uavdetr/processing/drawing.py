"""Pictures of detections."""

import colorsys
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hf_uavdetr.processing.decoding import ImageLike, decode_image

_MAX_CAPTIONS = 20  # more would hide the objects that they name


def to_picture(image: ImageLike) -> Image.Image:
    """A new picture, so that none of the source's EXIF tags, such as its GPS position, travel with it."""
    return Image.fromarray(decode_image(image).permute(1, 2, 0).contiguous().numpy())


def draw_detections(
    image: ImageLike, boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, names: Mapping[int, str]
) -> Image.Image:
    """Boxes coloured by class, with a legend that counts them."""
    picture = to_picture(image)
    draw = ImageDraw.Draw(picture)
    stroke = max(1, round(max(picture.size) / 900))
    font = ImageFont.load_default(11 * stroke)
    for (x0, y0, x1, y1), score, class_id in zip(boxes.tolist(), scores, class_ids, strict=True):
        draw.rectangle((x0, y0, x1, y1), outline=_color(class_id), width=stroke)
        if len(boxes) <= _MAX_CAPTIONS:
            draw.text((x0, y0 - 1), f"{score:.2f}", _color(class_id), font, anchor="lb")
    for line, (class_id, count) in enumerate(zip(*np.unique(class_ids, return_counts=True), strict=True)):
        place, text = (4, 4 + line * 14 * stroke), f"{names[class_id]}: {count}"
        draw.rectangle(draw.textbbox(place, text, font, stroke_width=2), fill="black")
        draw.text(place, text, _color(class_id), font)
    return picture


def contact_sheet(pictures: Sequence[Image.Image], columns: int = 3, cell_width: int = 800) -> Image.Image:
    columns = min(columns, len(pictures))
    thumbnails = [picture.copy() for picture in pictures]
    for thumbnail in thumbnails:
        thumbnail.thumbnail((cell_width, cell_width))
    width, height = (max(thumbnail.size[axis] for thumbnail in thumbnails) + 4 for axis in (0, 1))
    sheet = Image.new("RGB", (columns * width, math.ceil(len(pictures) / columns) * height), "white")
    for index, thumbnail in enumerate(thumbnails):
        sheet.paste(thumbnail, (index % columns * width + 2, index // columns * height + 2))
    return sheet


def _color(class_id: int) -> tuple[int, ...]:
    hue = (0.33 + class_id * 0.618) % 1  # golden-ratio steps keep neighbouring classes far apart
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.8, 1))
