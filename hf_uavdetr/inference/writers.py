"""Results on disk."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from hf_uavdetr.inference.detector import Detections
from hf_uavdetr.processing.files import require_unused_folder


class ResultFolder:
    """`predictions.jsonl` and a drawn picture for each image, written as results come."""

    def __init__(self, folder: Path, sources: Sequence[Path]) -> None:
        require_unused_folder(folder)
        self._folder = folder
        # Pictures keep their folders below the sources' common one, and their suffix, so that no two names collide.
        self._common = Path(os.path.commonpath([_plain(source).parent for source in sources]))

    def write(self, detections: Detections) -> None:
        relative = _plain(detections.image or Path()).relative_to(self._common)
        picture = self._folder / (relative if relative.suffix == ".jpg" else f"{relative}.jpg")
        while picture.exists():
            picture = picture.with_name(f"{picture.name}.jpg")
        picture.parent.mkdir(parents=True, exist_ok=True)
        detections.draw().save(picture, quality=90)
        with (self._folder / "predictions.jsonl").open("a") as lines:
            lines.write(json.dumps(detections.to_dict()) + "\n")


def _plain(path: Path) -> Path:
    """Absolute and without "..", but with links left as the user named them."""
    return Path(os.path.normpath(path.absolute()))
