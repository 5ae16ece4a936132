"""`uavdetr train` and training/finetune.py."""

from collections.abc import Sequence

from hf_uavdetr.engine.arguments import FinetuneArguments
from hf_uavdetr.engine.finetune import finetune
from hf_uavdetr.engine.recipes import parse_arguments


def run(argv: Sequence[str]) -> int:
    finetune(parse_arguments(FinetuneArguments, argv, "uavdetr train"))
    return 0
