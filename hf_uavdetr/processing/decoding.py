"""The one image decoder: anything that holds a picture -> RGB bytes, upright as a viewer shows it."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from hf_uavdetr.errors import InputError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".mpo", ".pgm", ".ppm"})

ImageFile = str | os.PathLike | Mapping[str, Any]
ImageLike = ImageFile | Image.Image | np.ndarray | Tensor

_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height


def decode_image(image: ImageLike) -> Tensor:
    """uint8 [3, height, width] from a path, a PIL image, an array, a tensor or an undecoded `datasets` image."""
    if isinstance(image, Mapping | str | os.PathLike):
        with _opened(image) as picture:
            return decode_image(picture)
    if isinstance(image, Image.Image):
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = ImageOps.exif_transpose(image)
        keeps_mode = image.mode in ("RGB", "L", "F") or image.mode.startswith("I")
        return _from_array(np.array(image if keeps_mode else image.convert("RGBA")))
    array = image.detach().cpu().numpy() if isinstance(image, Tensor) else np.asarray(image)
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    return _from_array(np.array(array, order="C"))


def upright_size(path: str | os.PathLike) -> tuple[int, int]:
    """The (width, height) that `decode_image` will give, from the header alone."""
    with _opened(path) as picture:
        # Pillow itself turns TIFFs, and reports their size as turned.
        turned = picture.format != "TIFF" and picture.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return (picture.height, picture.width) if turned else picture.size


def check_decodes(file: ImageFile) -> None:
    """Read a file to its end, as cheaply as its format allows."""
    with _opened(file) as picture:
        picture.draft(None, (1, 1))
        picture.load()


@contextmanager
def _opened(file: ImageFile) -> Iterator[Image.Image]:
    path, content = (file.get("path"), file.get("bytes")) if isinstance(file, Mapping) else (file, None)
    try:
        with Image.open(io.BytesIO(content) if content else str(path)) as picture:
            yield picture
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path or 'An image'}: cannot be read as an image ({error}). Replace or remove it."
        ) from error


def _from_array(array: np.ndarray) -> Tensor:
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] > 4 or array.size == 0:
        raise InputError(f"An image needs a height, a width and at most 4 channels, not the shape {array.shape}.")
    colors = array[..., :3] if array.shape[2] >= 3 else array[..., :1]
    return torch.from_numpy(_to_bytes(colors)).permute(2, 0, 1).expand(3, -1, -1)


def _to_bytes(array: np.ndarray) -> np.ndarray:
    """Scale by the type's range where the picture uses it, and stretch sensor counts, which fill only a sliver."""
    if array.dtype == np.uint8:
        return array
    is_float = array.dtype.kind in "fb"
    is_16_bit = array.dtype.kind == "u" and array.dtype.itemsize == 2
    values = array.astype(np.float32)
    finite = np.isfinite(values)
    low, high = (values[finite].min(), values[finite].max()) if finite.any() else (0, 0)
    values[~finite] = low
    if is_float and low >= 0 and high <= 1:
        low, high = 0, 1
    elif not is_16_bit and low >= 0 and high <= 255 and (values == values.round()).all():
        low, high = 0, 255
    elif not is_float and low >= 0 and high <= 65535 and high - low >= 65535 / 4:
        low, high = 0, 65535
    return ((values - low) * (255 / ((high - low) or 1))).round().astype(np.uint8)
