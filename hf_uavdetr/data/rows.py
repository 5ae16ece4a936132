"""Label files that hold one row of numbers for each object."""

import re
from collections.abc import Iterator
from pathlib import Path

from hf_uavdetr.data.folder import read_lines
from hf_uavdetr.errors import InputError

_SEPARATOR = re.compile(r"\s*[,;|]\s*|\s+")


def numeric_rows(file: Path, lengths: range, layout: str) -> Iterator[tuple[str, list[float]]]:
    """Each row's place ("file, line N") and numbers. Any usual separator will do; blank rows and comments pass."""
    for number, line in enumerate(read_lines(file), 1):
        text = line.replace('"', "").rstrip(",;| \t").lstrip()
        if not text or text.startswith("#"):
            continue
        where = f"{file}, line {number}"
        # Beside another separator, a comma is a decimal mark.
        fields = _SEPARATOR.split(text.replace(",", ".") if ";" in text or "\t" in text.replace(",\t", "") else text)
        try:
            values = [float(field) for field in fields]
        except ValueError:
            values = []
        if len(values) not in lengths:
            raise InputError(f"{where}: expected the numbers {layout}, but found {line[:80]!r}. Correct or remove it.")
        yield where, values
