"""What is checked for every format alike, before anything trains."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from hf_uavdetr.data.folder import Folder
from hf_uavdetr.data.records import Reading, Record
from hf_uavdetr.errors import InputError
from hf_uavdetr.processing.decoding import ImageFile, check_decodes, upright_size


def check_pairing(reading: Reading, folder: Folder) -> None:
    """Each image has one set of labels. One with none is left out, and never taken for empty background."""
    seen: dict[Path, Record] = {}
    for record in reading.records:
        first = seen.setdefault(record.image, record)
        if first is not record:
            raise InputError(
                f"{record.image} is labelled twice, in {first.label_file} and in {record.label_file}. Keep one."
            )
    for image in folder.images:
        if image not in seen:
            reading.report("Images without labels, left out", image)


def checked_size(record: Record) -> tuple[int, int]:
    """The image's (width, height) as a viewer shows it, which the labels must agree with."""
    size, stated = upright_size(record.image), record.stated_size
    if stated is None or 0 in stated or stated == size:
        return size
    cure = (
        "The labels seem to disregard its EXIF rotation: remove the orientation tag, or label it upright."
        if stated == size[::-1]
        else "If the image was resized, scale the labels with it."
    )
    raise InputError(
        f"{record.label_file}: says {stated[0]}x{stated[1]}, but {record.image} is {size[0]}x{size[1]}. {cure}"
    )


def drop_empty_boxes(record: Record, size: tuple[int, int], reading: Reading) -> None:
    kept = []
    for labelled in record.objects:
        left, top, width, height = labelled.box
        if min(left + width, size[0]) > max(left, 0) and min(top + height, size[1]) > max(top, 0):
            kept.append(labelled)
        else:
            reading.report("Boxes with no area inside their image, left out", record.label_file)
    record.objects = kept


def check_images_decode(files: Iterable[ImageFile]) -> None:
    """A file that was cut short has a good header, and would otherwise fail hours into a run."""
    remaining = iter(files)
    with ThreadPoolExecutor(4) as pool:
        while chunk := list(islice(remaining, 64)):  # a Hub data set's rows hold whole files
            list(pool.map(check_decodes, chunk))
