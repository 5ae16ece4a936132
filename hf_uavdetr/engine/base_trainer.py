"""What every kind of run adds to transformers' Trainer."""

import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import broadcast
from safetensors.torch import load_model, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainerState
from transformers.trainer_utils import TrainOutput, get_last_checkpoint

from hf_uavdetr.engine.arguments import RunArguments
from hf_uavdetr.engine.averaging import WeightAverage, float_weights
from hf_uavdetr.engine.optimization import optimizer_kind, parameter_groups
from hf_uavdetr.engine.progress import ProgressBar
from hf_uavdetr.engine.schedule import UNLIMITED_STEPS, FollowTheClock, Schedule
from hf_uavdetr.errors import DivergedError, InputError

TRAINING_WEIGHTS = "training_weights.safetensors"  # a checkpoint's model.safetensors holds their average


class BaseTrainer(Trainer):
    """Adds a time budget, rates by group, a weight average, logs of each loss term and a stop on divergence.

    The output folder always holds the best model so far, and the trainer's model holds it after `train`.
    """

    args: RunArguments
    model: Any
    optimizer: Any
    lr_scheduler: Any
    eval_dataset: Any

    def __init__(self, model: nn.Module, args: RunArguments, eval_collator: Callable, **parts: Any) -> None:
        if not args.has_length:
            if args.max_minutes is None:
                raise InputError("Give the run a length: max_minutes, max_steps or num_train_epochs.")
            args.max_steps = UNLIMITED_STEPS
        super().__init__(model.to(memory_format=torch.channels_last), args, **parts)  # type: ignore[call-overload]
        self.eval_collator = eval_collator
        self.average = WeightAverage(self.model, args.ema_decay)
        self._term_sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=args.device))
        self._logged_step = 0
        self.remove_callback(ProgressCallback)
        self.remove_callback(PrinterCallback)
        for callback in (FollowTheClock(), self.average, ProgressBar()):
            self.add_callback(callback)

    def train(self, *args: Any, **kwargs: Any) -> TrainOutput:
        output = super().train(*args, **kwargs)
        self.accelerator.wait_for_everyone()
        load_model(self.model, Path(self.output_dir, "model.safetensors"))
        return output

    @property
    def output_dir(self) -> Path:
        return Path(str(self.args.output_dir))

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            kind, options = self.optimizer_cls_and_kwargs or optimizer_kind(self.model, self.args)
            self.optimizer = kind(parameter_groups(self.model, self.args), **options)
        return self.optimizer

    def create_scheduler(self, num_training_steps: int, optimizer: torch.optim.Optimizer | None = None) -> Any:
        self.lr_scheduler = Schedule(optimizer or self.optimizer, self.args, num_training_steps)
        return self.lr_scheduler

    def compute_loss(self, model: nn.Module, inputs: Any, return_outputs: bool = False, **kwargs: Any) -> Any:  # type: ignore[override]
        loss, outputs = super().compute_loss(model, inputs, return_outputs=True, **kwargs)
        if model.training:
            for name, term in outputs.get("loss_dict", {}).items():
                self._term_sums[name] += term.detach()
        return (loss, outputs) if return_outputs else loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs and self._term_sums:
            sums = self.accelerator.reduce(torch.stack(list(self._term_sums.values())), "sum")
            means = sums / (self.state.global_step - self._logged_step)
            logs.update(zip(self._term_sums, means.tolist(), strict=True))
            self._term_sums.clear()
            self._logged_step = self.state.global_step
        super().log(logs, start_time)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader:
        training_collator, self.data_collator = self.data_collator, self.eval_collator
        try:
            return super().get_eval_dataloader(eval_dataset)
        finally:
            self.data_collator = training_collator

    def get_test_dataloader(self, test_dataset: Any) -> DataLoader:
        return self.get_eval_dataloader(test_dataset)

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        with self.average.applied():
            # Each process has its own BatchNorm statistics; all must score the first one's, which are saved.
            broadcast(list(self.model.buffers()))
            return super().evaluate(*args, **kwargs)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        with self.average.applied():
            super().save_model(output_dir, _internal_call)
        if _internal_call and output_dir and self.args.ema_decay and self.args.should_save:
            weights = {name: tensor.contiguous() for name, tensor in self.model.state_dict().items()}
            save_file(weights, Path(output_dir, TRAINING_WEIGHTS))

    def publish(self) -> None:
        """Put the model into the output folder. Files are written aside and then moved, so none is ever half there."""
        if not self.args.should_save:
            return
        with self.average.applied(), tempfile.TemporaryDirectory(dir=self.output_dir, prefix=".saving") as staging:
            self.model.save_pretrained(staging)
            if self.processing_class is not None:
                self.processing_class.save_pretrained(staging)
            for file in Path(staging).iterdir():
                file.replace(self.output_dir / file.name)

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        """Save the kept model's scores, and the log of the run."""
        steps = self.state.global_step
        summary = {"steps": steps, "kept_step": self.state.best_global_step or steps, **metrics}
        for name, content in (("metrics.json", summary), ("log.json", self.state.log_history)):
            (self.output_dir / name).write_text(json.dumps(content, indent=2) + "\n")

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        # Strictly: Trainer's own loading only logs the weights that it skips.
        folder = Path(resume_from_checkpoint)
        try:
            load_model(self.model, folder / "model.safetensors")
        except RuntimeError as error:
            raise InputError(
                f"{folder} holds another model. Resume with the options that the run began with."
            ) from error
        self.average.start_from_model()
        if (folder / TRAINING_WEIGHTS).exists():
            load_model(self.model, folder / TRAINING_WEIGHTS)
        self._logged_step = TrainerState.load_from_json(str(folder / "trainer_state.json")).global_step

    def _determine_best_metric(self, metrics: dict[str, float], trial: Any) -> bool:
        is_best = super()._determine_best_metric(metrics, trial)
        if is_best:
            self.state.best_global_step = self.state.global_step
            self.publish()
        return is_best

    def _maybe_log_save_evaluate(self, tr_loss: Tensor, *args: Any, **kwargs: Any) -> None:
        control = self.control
        # Only where the host must wait for the device anyway, which is before anything is written.
        if control.should_log or control.should_save or control.should_evaluate or control.should_training_stop:
            self._stop_if_diverged(tr_loss)
        super()._maybe_log_save_evaluate(tr_loss, *args, **kwargs)

    def _finalize_training(self, *args: Any, **kwargs: Any) -> TrainOutput:
        nothing_kept = not Path(self.output_dir, "model.safetensors").exists()
        if self.state.best_metric is None or nothing_kept:
            self.publish()
        return super()._finalize_training(*args, **kwargs)

    def _stop_if_diverged(self, loss: Tensor) -> None:
        weights = list(float_weights(self.model).values())
        total = loss + torch.stack(torch._foreach_norm(weights, 1)).sum()
        if not self.accelerator.reduce(total, "sum").isfinite():
            checkpoint = get_last_checkpoint(os.fspath(self.output_dir))
            kept = f"The last good checkpoint is {checkpoint}." if checkpoint else "No checkpoint was saved yet."
            raise DivergedError(
                f"The loss stopped being finite by step {self.state.global_step}. {kept} Try a lower --learning_rate."
            )
