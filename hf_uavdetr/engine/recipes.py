"""Reading a run's options from a YAML recipe and from flags, which override it."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import yaml
from transformers import HfArgumentParser

from hf_uavdetr.engine.arguments import RunArguments
from hf_uavdetr.errors import InputError, did_you_mean

Arguments = TypeVar("Arguments", bound=RunArguments)


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. --help lists the options.")  # and not argparse's three screens of usage


def parse_arguments(kind: type[Arguments], argv: Sequence[str], prog: str | None = None) -> Arguments:
    flags = list(argv)
    recipe = _read_recipe(Path(flags.pop(0))) if flags and not flags[0].startswith("-") else {}
    known = [field.name for field in dataclasses.fields(kind) if field.init]
    parser = _Parser(cast(Any, kind), prog=prog, usage="%(prog)s [RECIPE.yaml] --data DATA --output_dir OUT [options]")
    parser.allow_abbrev = False
    # A recipe's values go through the parser too: it checks their types, and reads 1e-4, which YAML takes for text.
    recipe_flags = [part for key, value in recipe.items() if value is not None for part in _as_flag(key, value)]
    namespace, unknown = parser.parse_known_args(recipe_flags + flags)
    if unknown:
        name = unknown[0].lstrip("-").partition("=")[0]
        raise InputError(f"There is no option {name!r}.{did_you_mean(name, known)}")
    values = {name: getattr(namespace, name) for name in known}
    for name in ("data", "output_dir"):
        if not values[name]:
            raise InputError(f"--{name} is required.")
    try:
        for name in kind._VALID_DICT_FIELDS:
            if isinstance(values[name], str) and values[name].startswith("{"):
                inherited = recipe.get(name) if name == "model_options" else None
                values[name] = {**(inherited or {}), **json.loads(values[name])}
        return kind(**values)
    except json.JSONDecodeError as error:
        raise InputError(f"--{name} is not valid JSON ({error}).") from error
    except ValueError as error:
        raise InputError(str(error)) from error


def _read_recipe(file: Path) -> dict[str, Any]:
    try:
        recipe = yaml.safe_load(file.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"The recipe {file} cannot be read: {error}") from error
    if not isinstance(recipe, dict):
        raise InputError(f"The recipe {file} should hold lines of `option: value`.")
    return recipe


def _as_flag(name: str, value: Any) -> list[str]:
    if value is False and name.endswith("_strategy"):  # YAML reads a bare `no` as false
        value = "no"
    if isinstance(value, list):
        return [f"--{name}", *map(str, value)]
    return [f"--{name}={json.dumps(value) if isinstance(value, dict) else value}"]
