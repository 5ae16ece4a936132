"""The start of any run: its folder and its threads."""

import os
from pathlib import Path

import torch
from datasets import Dataset
from transformers import set_seed
from transformers.trainer_utils import get_last_checkpoint

from hf_uavdetr.engine.arguments import RunArguments
from hf_uavdetr.errors import InputError
from hf_uavdetr.processing.files import require_unused_folder


def begin_run(args: RunArguments) -> str | None:
    """Claim the output folder, and return the checkpoint to resume from, if any."""
    set_seed(args.seed)
    if args.use_cpu and args.world_size == 1 and "ACCELERATE_MIXED_PRECISION" in os.environ:
        _undo_single_thread()
    folder = Path(str(args.output_dir))
    resume = args.resume_from_checkpoint
    if resume is None or resume.lower() == "false":
        require_unused_folder(folder, ", or continue its run with --resume_from_checkpoint true")
        checkpoint = None
    else:
        last = get_last_checkpoint(str(folder)) if folder.is_dir() else None
        checkpoint = last if resume.lower() == "true" else resume
        if not checkpoint or not Path(checkpoint, "trainer_state.json").is_file():
            raise InputError(f"{checkpoint or folder}: holds no complete checkpoint to resume from.")
        if Path(checkpoint).resolve().parent != folder.resolve():
            require_unused_folder(folder)
    if args.distributed_state is not None:
        args.distributed_state.wait_for_everyone()  # no process may write before all have seen the folder empty
    return checkpoint


def _undo_single_thread() -> None:
    """`accelerate launch` sets OMP_NUM_THREADS=1 unless told otherwise, which leaves a CPU run on one core."""
    if torch.get_num_threads() == 1:
        torch.set_num_threads(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def evenly_spaced(dataset: Dataset, count: int | None) -> Dataset:
    total = len(dataset)
    return dataset if not count or count >= total else dataset.select([i * total // count for i in range(count)])
