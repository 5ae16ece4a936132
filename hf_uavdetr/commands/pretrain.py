"""`uavdetr pretrain` and training/pretrain.py."""

from collections.abc import Sequence

from hf_uavdetr.engine.arguments import PretrainArguments
from hf_uavdetr.engine.pretrain import pretrain
from hf_uavdetr.engine.recipes import parse_arguments


def run(argv: Sequence[str]) -> int:
    pretrain(parse_arguments(PretrainArguments, argv, "uavdetr pretrain"))
    return 0
