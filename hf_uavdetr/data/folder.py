"""A data folder's files, listed once, and the questions that every format asks about them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path, PureWindowsPath

from hf_uavdetr.data.records import Reading, Record
from hf_uavdetr.errors import InputError
from hf_uavdetr.processing.decoding import IMAGE_SUFFIXES
from hf_uavdetr.processing.files import visible_files

MAX_LABEL_FILE_BYTES = 2 * 2**30

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = visible_files(root)

    def with_suffix(self, suffix: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() == suffix]

    @cached_property
    def images(self) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in IMAGE_SUFFIXES]

    @cached_property
    def _images_by_stem(self) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for image in self.images:
            by_stem[image.stem.casefold()].append(image)
        return by_stem

    def split_of(self, path: Path) -> str | None:
        """The split that a path names: its innermost part that is a split's name, or else that contains one."""
        return _named_split(path.parts[len(self.root.parts) :])

    @cached_property
    def listed_splits(self) -> dict[str, str]:
        """The split of each image stem that a list such as `train.txt` names."""
        lists = [
            file
            for file in self.with_suffix(".txt")
            if file.stem.lower() in SPLIT_NAMES
            and file.stem.casefold() not in self._images_by_stem  # that would be an image's labels
            and file.parent.name.lower() not in ("segmentation", "layout", "action")  # VOC's other tasks
        ]
        splits: dict[str, str] = {}
        for file in sorted(lists, key=lambda file: file.stem.lower() == "trainval"):  # trainval only adds the rest
            split = SPLIT_NAMES[file.stem.lower()]
            for line in filter(None, map(str.strip, read_lines(file))):
                entry = PureWindowsPath(line.casefold())
                stem = entry.stem if entry.suffix in IMAGE_SUFFIXES else entry.name
                if splits.setdefault(stem, split) != split and file.stem.lower() != "trainval":
                    raise InputError(f"{file}: {line} is also listed for {splits[stem]}. Keep it in one split.")
        return splits

    def records_for(
        self, label_files: Iterable[Path], reading: Reading, stated_names: Mapping[Path, str] | None = None
    ) -> Iterator[Record]:
        """For formats with a file for each image: add an empty record for each to `reading`, and yield it to fill."""
        for file in label_files:
            image = self.find_image(file.name, file) or self.find_image((stated_names or {}).get(file, ""), file)
            split = self.split_of(file.parent)
            if self.listed_splits:
                split = self.listed_splits.get(file.stem.casefold(), split)
            if image is None:
                reading.report("Label files without an image, left out", file)
            elif split is None and self.listed_splits:
                reading.report("Label files in no split list, left out", file)
            else:
                reading.records.append(Record(image, split or self.split_of(image.parent) or "train", file))
                yield reading.records[-1]

    def find_image(self, name: str, label_file: Path, split: str | None = None) -> Path | None:
        """The image that a label file calls `name`, whose folders and extension may be out of date.

        Of several with that stem, it is the one that agrees best with the name, the split and the label file's place.
        """
        written = PureWindowsPath(name)  # reads both kinds of separator
        split = split or self.split_of(label_file.parent)
        candidates = self._images_by_stem.get(written.stem.casefold(), [])
        # An image in another split's folder is another picture with the same name, unless the name says otherwise.
        if split is not None and len(written.parts) == 1:
            candidates = [image for image in candidates if self.split_of(image.parent) in (None, split)]
        if len(candidates) < 2:
            return candidates[0] if candidates else None

        def agreement(image: Path) -> tuple[int, ...]:
            return (
                _shared_length(image.parent.parts[::-1], written.parent.parts[::-1]),
                self.split_of(image.parent) == split,
                _shared_length(image.parts, label_file.parts),
                _shared_length(image.parent.parts[::-1], label_file.parent.parts[::-1]),
                image.name == written.name,
            )

        best, second = sorted(candidates, key=agreement, reverse=True)[:2]
        if agreement(best) == agreement(second):
            raise InputError(f"{label_file}: its image could be {best} or {second}. Rename or remove one of them.")
        return best


@lru_cache(maxsize=4096)
def _named_split(parts: tuple[str, ...]) -> str | None:
    names = [part.lower() for part in reversed(parts)]
    for name in names:
        if name in SPLIT_NAMES:
            return SPLIT_NAMES[name]
    for name in names:
        splits = {SPLIT_NAMES[word] for word in re.findall("[a-z]+", name) if word in SPLIT_NAMES}
        if len(splits) == 1:  # a name such as train_val_data only holds the splits
            return splits.pop()
    return None


def _shared_length(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    pairs = list(zip(first, second, strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))


def read_bytes(file: Path) -> bytes:
    if file.stat().st_size > MAX_LABEL_FILE_BYTES:
        raise InputError(f"{file}: is over the limit of 2 GiB for a label file. Split it.")
    return file.read_bytes()


def read_lines(file: Path) -> list[str]:
    try:
        return read_bytes(file).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: is not UTF-8 text. Save it as UTF-8.") from error
