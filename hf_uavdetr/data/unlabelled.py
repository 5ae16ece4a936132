"""Images without labels, for pre-training."""

import logging
from collections.abc import Sequence
from pathlib import Path

from datasets import Dataset, DatasetDict, Features, Image, concatenate_datasets, load_dataset
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from hf_uavdetr.data.folder import SPLIT_NAMES, Folder
from hf_uavdetr.errors import InputError

logger = logging.getLogger(__name__)

_MAX_HELD_OUT = 200


def load_unlabelled(source: str, train_splits: Sequence[str] = ("train",)) -> tuple[Dataset, Dataset]:
    """The images to train on and the held-out ones, from a folder or a Hub id, in an undecoded `image` column.

    A labelled data set's val and test images stay out of training unless `train_splits` names them.
    """
    splits = _load_splits(source)
    chosen = [splits[name] for name in train_splits if name in splits]
    if not chosen:
        raise InputError(f"{source}: has no {' or '.join(train_splits)} images; its splits are {', '.join(splits)}.")
    train = concatenate_datasets(chosen)
    if "val" in splits and "val" not in train_splits:
        return train, splits["val"]
    if len(train) == 1:
        logger.warning("There is one image, so it is scored on as well as trained on.")
        return train, train
    parts = train.train_test_split(min(_MAX_HELD_OUT, max(1, len(train) // 20)), seed=0)
    return parts["train"], parts["test"]


def _load_splits(source: str) -> dict[str, Dataset]:
    root = Path(source).expanduser().absolute()
    if root.is_dir():
        folder = Folder(root)
        if folder.images:
            return _folder_splits(folder)
        if not folder.with_suffix(".parquet"):  # a downloaded Hub data set
            raise InputError(f"{source}: holds no images.")
    try:
        if not root.is_dir():
            validate_repo_id(source)
        loaded: DatasetDict = load_dataset(source)
    except (HFValidationError, OSError) as error:
        raise InputError(f"{source}: no such folder, and no data set on the Hub that can be read ({error}).") from error
    splits = {}
    for name, dataset in loaded.items():
        column = next((key for key, feature in dataset.features.items() if isinstance(feature, Image)), None)
        if column is None:
            raise InputError(f"{source}: has no column of images, only {', '.join(dataset.column_names)}.")
        images = dataset.select_columns(column).rename_columns({column: "image"})
        splits[SPLIT_NAMES.get(str(name), str(name))] = images.cast_column("image", Image(decode=False))
    return splits


def _folder_splits(folder: Folder) -> dict[str, Dataset]:
    paths: dict[str, list[dict[str, str]]] = {}
    for image in folder.images:
        split = folder.listed_splits.get(image.stem.casefold()) or folder.split_of(image.parent) or "train"
        paths.setdefault(split, []).append({"path": str(image)})
    features = Features({"image": Image(decode=False)})
    return {split: Dataset.from_dict({"image": images}, features) for split, images in paths.items()}
