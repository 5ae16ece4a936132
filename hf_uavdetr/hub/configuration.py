"""What all of this package's configurations share."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

from transformers import PreTrainedConfig

from hf_uavdetr.errors import InputError, did_you_mean
from hf_uavdetr.hub.shim import LoadedThroughShim, write_shim

FORMAT_VERSION = 1


class PackageConfig(LoadedThroughShim, PreTrainedConfig):
    auto_classes: ClassVar[dict[str, str]] = {}

    format_version: int = FORMAT_VERSION

    @classmethod
    def refuse_unknown(cls, options: Iterable[str]) -> None:
        """transformers accepts a misspelt field without a word."""
        known = [field.name for field in dataclasses.fields(cls)]
        for option in options:
            if option not in known:
                raise InputError(f"The model has no option {option!r}.{did_you_mean(option, known)}")

    def check(self) -> None:
        """Refuse values that cannot work. Models call this, since `from_pretrained` sets fields after init."""
        if self.format_version > FORMAT_VERSION:
            raise InputError(f"This checkpoint has format {self.format_version}; update hf_uavdetr to open it.")

    def save_pretrained(self, save_directory: str | os.PathLike, push_to_hub: bool = False, **kwargs: Any) -> None:
        # The processor is named here: in preprocessor_config.json it makes the pipeline ask about custom code.
        classes = {**self.auto_classes, "AutoImageProcessor": "UavDetrImageProcessor"}
        self.auto_map = write_shim(Path(save_directory), classes)
        super().save_pretrained(save_directory, push_to_hub, **kwargs)
