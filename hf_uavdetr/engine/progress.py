"""The progress bar, which follows the schedule and not a step count that a time budget leaves open."""

import sys
from typing import Any

from tqdm import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState

_SHOWN = ("loss", "learning_rate", "epoch", "eval_loss", "eval_ap", "eval_ap50")


class ProgressBar(TrainerCallback):
    """Writes to standard error: a bar on a terminal, and a line for each evaluation or, without a bar, each log."""

    def __init__(self) -> None:
        self._bar = tqdm(disable=True)

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **parts: Any) -> None:
        hidden = args.disable_tqdm or not state.is_world_process_zero
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        start = parts["lr_scheduler"].progress
        self._bar = tqdm(total=1.0, initial=start, bar_format=layout, smoothing=0, disable=hidden or None)

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **parts: Any) -> None:
        self._bar.update(parts["lr_scheduler"].progress - self._bar.n)

    def on_log(self, args: Any, state: TrainerState, control: TrainerControl, **parts: Any) -> None:
        logs = parts["logs"]
        if not state.is_world_process_zero or not ("loss" in logs or "eval_loss" in logs):
            return
        line = ", ".join([f"step {state.global_step}", *(f"{key} {logs[key]:.4g}" for key in _SHOWN if key in logs)])
        if "loss" in logs and not self._bar.disable:
            self._bar.set_postfix_str(line)
        else:
            tqdm.write(line, file=sys.stderr)

    def on_train_end(self, args: Any, state: TrainerState, control: TrainerControl, **parts: Any) -> None:
        self._bar.close()
