"""The `uavdetr` command's arguments. It stands beside the package so that --help does not wait for torch."""

import argparse
import logging
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

# These take a recipe and any TrainingArguments flag, and parse them themselves.
_TRAINING_COMMANDS = {
    "train": "fine-tune a detector on a labelled folder",
    "pretrain": "pre-train the hybrid backbone on unlabelled images",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="uavdetr", description="Object detection for drone imagery.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, description in _TRAINING_COMMANDS.items():
        commands.add_parser(name, help=description)

    running = argparse.ArgumentParser(add_help=False)
    running.add_argument("--json", action="store_true", help="print JSON alone on standard output")
    running.add_argument("--device", help="such as cpu or cuda:1; by default a CUDA device, if there is one")

    predict = commands.add_parser("predict", parents=[running], help="find objects in images")
    predict.add_argument("model", help="a trained model's folder or Hub id")
    predict.add_argument("sources", nargs="+", type=Path, metavar="source", help="an image or a folder of images")
    predict.add_argument("--threshold", type=float, default=0.5, help="the lowest score kept (default: 0.5)")
    predict.add_argument("--num_queries", type=int, help="the most objects that one image can yield")
    predict.add_argument("--out", type=Path, help="a new folder for predictions.jsonl and drawn pictures")

    evaluate = commands.add_parser("evaluate", parents=[running], help="score a model on a labelled folder")
    evaluate.add_argument("--data", required=True, help="a folder of labelled images")
    evaluate.add_argument("--model", required=True, help="a trained model's folder or Hub id")
    evaluate.add_argument("--split", choices=("train", "val", "test"), help="by default val, or the only split")

    demo = commands.add_parser("demo", help="train a small model for a few minutes, and draw what it finds")
    demo.add_argument("--data", help="a folder of labelled images; by default, synthetic scenes")
    demo.add_argument("--model", default="hdetr-small", help="the preset or checkpoint to start from")
    demo.add_argument("--out", type=Path, required=True, help="a new folder")
    demo.add_argument("--minutes", type=float, default=3.0, help="the training time (default: 3)")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    options = words[1:] if words and words[0] in _TRAINING_COMMANDS else _parser().parse_args(words)

    from PIL.Image import DecompressionBombWarning
    from transformers.utils.logging import disable_progress_bar

    from hf_uavdetr.errors import UavDetrError

    disable_progress_bar()  # transformers shows one for every load and save
    warnings.simplefilter("ignore", DecompressionBombWarning)  # 100 MP is usual here; Pillow still refuses 179
    logger, to_stderr = logging.getLogger("hf_uavdetr"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(to_stderr)
    try:
        return import_module(f"hf_uavdetr.commands.{words[0]}").run(options)
    except (UavDetrError, OSError) as error:
        print(f"uavdetr: error: {error}", file=sys.stderr)
        return 1
    finally:
        logger.removeHandler(to_stderr)


if __name__ == "__main__":
    sys.exit(main())
