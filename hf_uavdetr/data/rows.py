"""Label files that hold one row of numbers for each object."""

import math
import re
from pathlib import Path

from hf_uavdetr.data.folder import read_lines
from hf_uavdetr.data.records import Reading
from hf_uavdetr.errors import InputError

_SEPARATOR = re.compile(r"\s*[,;|]\s*|\s+")
_ROW_LIKE = re.compile(r"^[-+.\d]|\d[,;\t ]+\d+\W+\d")  # starts with a number, or holds three in a row


def numeric_rows(file: Path, lengths: range, layout: str, reading: Reading) -> list[tuple[str, list[float]]]:
    """Each row's place ("file, line N") and numbers.

    Any usual separator will do. Blank rows and comments pass, and so does a title or header above the rows.
    """
    rows: list[tuple[str, list[float]]] = []
    heading = None
    for number, line in enumerate(read_lines(file), 1):
        text = line.replace('"', "").rstrip(",;| \t").lstrip()
        if not text or text.startswith("# "):  # with the space: a spreadsheet's #N/A is no comment
            continue
        where, values = f"{file}, line {number}", _numbers(text)
        if len(values) in lengths:
            rows.append((where, values))
            continue
        fault = InputError(f"{where}: expected the numbers {layout}, but found {line[:80]!r}. Correct or remove it.")
        if rows or _ROW_LIKE.search(text):
            raise fault
        heading = heading or fault
    if heading is not None:
        if not rows:
            raise heading
        reading.report("Label files with text above their rows, which was passed over", file)
    return rows


def _numbers(text: str) -> list[float]:
    """Empty unless every field is a finite number."""
    comma_is_decimal = ";" in text or "\t" in text.replace(",\t", "")
    try:
        values = [float(field) for field in _SEPARATOR.split(text.replace(",", ".") if comma_is_decimal else text)]
    except ValueError:
        return []
    return values if math.isfinite(sum(values)) else []
