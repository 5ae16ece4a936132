"""What every format's reader yields."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hf_uavdetr.errors import InputError

Box = tuple[float, float, float, float]  # left, top, width and height in pixels


class LabelledObject(NamedTuple):
    name: str
    box: Box
    crowd: bool = False  # crowd or difficult: adds no loss, and is scored as COCO scores crowds
    area: float | None = None  # where the labels state one that is not the box's


@dataclass
class Record:
    image: Path
    split: str
    label_file: Path
    objects: list[LabelledObject] = field(default_factory=list)
    ignored_regions: list[Box] = field(default_factory=list)
    stated_size: tuple[int, int] | None = None  # width and height according to the labels


@dataclass
class Reading:
    classes: list[str]
    records: list[Record] = field(default_factory=list)
    problems: dict[str, list[Path]] = field(default_factory=dict)

    def report(self, problem: str, file: Path) -> None:
        """Note something that was left out or repaired."""
        self.problems.setdefault(problem, []).append(file)

    def summarise_problems(self) -> list[str]:
        return [f"{problem}: {len(files)} (first: {files[0]})" for problem, files in self.problems.items()]


def checked_box(left: float, top: float, width: float, height: float, where: str) -> Box:
    if not math.isfinite(left + top + width + height) or width < 0 or height < 0:
        raise InputError(f"{where}: a box at ({left:g}, {top:g}) is {width:g} x {height:g}. Correct or remove it.")
    return left, top, width, height
