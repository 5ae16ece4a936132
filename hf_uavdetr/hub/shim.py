"""The small file through which `trust_remote_code=True` reaches the installed package."""

from pathlib import Path

_MODULE = "load_hf_uavdetr"
_SOURCE = '''"""Lets transformers find the classes of the installed hf_uavdetr package."""

try:
    from hf_uavdetr import {names}
except ModuleNotFoundError as error:
    if error.name != "hf_uavdetr":
        raise
    raise ImportError(
        "This model needs the hf_uavdetr package. Clone its repository and run `pip install .` there."
    ) from error
'''


class LoadedThroughShim:
    """For classes that a saved folder names in its `auto_map`."""

    @classmethod
    def register_for_auto_class(cls, auto_class: object = None) -> None:
        """Do nothing: once registered, saving would copy our sources into the folder, where they cannot import."""


def write_shim(folder: Path, auto_classes: dict[str, str]) -> dict[str, str]:
    """Write the shim for {Auto class: our class}, and return the `auto_map` that points at it."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{_MODULE}.py").write_text(_SOURCE.format(names=", ".join(sorted(set(auto_classes.values())))))
    return {auto: f"{_MODULE}.{ours}" for auto, ours in auto_classes.items()}
