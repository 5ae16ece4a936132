"""The errors that the command line reports as one message, without a traceback."""

import difflib
from collections.abc import Iterable


class UavDetrError(Exception):
    """A failure whose message tells the user what to change."""


class InputError(UavDetrError, ValueError):
    """A file, folder or option cannot be used as given."""


class DivergedError(UavDetrError, FloatingPointError):
    """Training produced a non-finite loss or weight."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known word is close."""
    return "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(word, known, n=1))
