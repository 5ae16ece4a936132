"""The errors that the command line reports as one message, without a traceback."""


class UavDetrError(Exception):
    """A failure whose message tells the user what to change."""


class InputError(UavDetrError, ValueError):
    """A file, folder or option cannot be used as given."""


class DivergedError(UavDetrError, FloatingPointError):
    """Training produced a non-finite loss or weight."""
