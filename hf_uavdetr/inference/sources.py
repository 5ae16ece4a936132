"""What `predict` accepts, as a stream of named images."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from hf_uavdetr.errors import InputError
from hf_uavdetr.processing.decoding import IMAGE_SUFFIXES, ImageLike
from hf_uavdetr.processing.files import visible_files

Source = ImageLike | Iterable["Source"]


def each_image(source: Source) -> Iterator[ImageLike]:
    """Single images; files come as a `Path`, and folders are searched at every depth, in order of name."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.is_file():
            yield path
        elif not path.is_dir():
            raise InputError(f"{path}: no such file or folder.")
        elif files := [file for file in visible_files(path) if file.suffix.lower() in IMAGE_SUFFIXES]:
            yield from files
        else:
            raise InputError(f"{path}: holds no images ({' '.join(sorted(IMAGE_SUFFIXES))}).")
    elif isinstance(source, Image.Image | Mapping) or (isinstance(source, np.ndarray | Tensor) and source.ndim < 4):
        yield source
    else:
        for item in source:
            yield from each_image(item)
