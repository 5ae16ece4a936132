"""Opening a saved model whole, or saying why not."""

from collections.abc import Mapping
from typing import Any

from safetensors import SafetensorError
from transformers.utils import logging

from hf_uavdetr.errors import InputError


def load_whole(kind: Any, name: str, cure: str, **options: Any) -> Any:
    """`kind.from_pretrained`, but no weight may be missing, of another shape or left over."""
    try:
        saved, _ = kind.config_class.get_config_dict(name)
        if saved.get("model_type") != kind.config_class.model_type:
            raise OSError(f"it holds no config.json of the type {kind.config_class.model_type}")
        model, report = load_with_report(kind, name, dtype="float32", **options)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{name} cannot be opened: {str(error).splitlines()[0].rstrip('.')}. {cure}") from error
    require_fit(name, report)
    return model


def load_with_report(kind: Any, name: str, **options: Any) -> tuple[Any, dict[str, Any]]:
    """Load whatever fits, and return what did not in place of printing it."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        return kind.from_pretrained(name, output_loading_info=True, ignore_mismatched_sizes=True, **options)
    finally:
        logging.set_verbosity(verbosity)


def require_fit(name: str, report: Mapping[str, Any]) -> None:
    """Refuse what transformers' loading report only warns about."""
    for key, saved_shape, wanted_shape in sorted(report["mismatched_keys"]):
        raise InputError(
            f"{name} does not fit: its {key} has the shape {tuple(saved_shape)}, where the model needs "
            f"{tuple(wanted_shape)}. Leave the model's shape as it was saved."
        )
    for kind, fate in (("missing_keys", "are not in it"), ("unexpected_keys", "would be left behind")):
        if keys := sorted(report[kind]):
            raise InputError(
                f"{name} does not fit: {len(keys)} weights {fate}, such as {keys[0]}. "
                "Leave the model's shape as it was saved."
            )
