"""A checkpoint's scale policy: how large an image is when the model sees it."""

from collections.abc import Mapping

from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from hf_uavdetr.errors import InputError

Size = Mapping[str, float]


def scaled_shape(height: int, width: int, size: Size) -> tuple[int, int]:
    """The (height, width) that the policy `size` gives an image."""
    if not all(isinstance(value, int | float) and value > 0 for value in size.values()):
        raise InputError(f"size is {dict(size)}; its values must be positive numbers.")
    match sorted(size):
        case ["height", "width"]:
            return int(size["height"]), int(size["width"])
        case ["scale"]:
            factor = size["scale"]
        case ["longest_edge", "shortest_edge"]:
            factor = min(size["shortest_edge"] / min(height, width), size["longest_edge"] / max(height, width))
        case ["max_height", "max_width"]:
            factor = min(size["max_height"] / height, size["max_width"] / width)
        case _:
            raise InputError(
                f"size is {dict(size)}; give height and width (stretch), shortest_edge and longest_edge (fit), "
                "max_height and max_width (fit), or scale (a fixed factor)."
            )
    return max(1, round(height * factor)), max(1, round(width * factor))


def resize(image: Tensor, shape: tuple[int, int]) -> Tensor:
    return transforms.resize(image, list(shape), antialias=True)
