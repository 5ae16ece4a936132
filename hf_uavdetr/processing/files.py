"""Finding users' files, and keeping clear of them."""

import os
from pathlib import Path

from hf_uavdetr.errors import InputError


def visible_files(root: Path) -> list[Path]:
    """Every file below `root`, in order of name. Links are followed; hidden files and macOS's copies are not."""
    files: list[Path] = []
    for folder, subfolders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        ancestors = {parent.resolve() for parent in (here, *here.parents)} if subfolders else set()
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith((".", "__MACOSX")) and (here / name).resolve() not in ancestors
        )
        files += [here / name for name in sorted(names) if not name.startswith(".")]
    return files


def require_unused_folder(folder: Path, cure: str = "") -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder, and nothing is overwritten. Choose a new one{cure}.")
