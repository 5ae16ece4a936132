"""How far a run has come, by steps or by the clock, and what follows from that."""

import math
import time
from typing import Any

import torch
from accelerate.utils import broadcast
from torch.optim.lr_scheduler import LambdaLR, LRScheduler
from transformers import TrainerCallback, TrainerControl, TrainerState, get_scheduler

from hf_uavdetr.engine.arguments import RunArguments
from hf_uavdetr.errors import InputError

UNLIMITED_STEPS = 10**9
_RESOLUTION = 10**6  # transformers' schedules count steps, so a run is this many imaginary ones long


class Schedule(LRScheduler):
    """Any of transformers' decay curves, laid over a run that ends at its last step or when its time is up.

    The time spent is part of the scheduler's saved state, so a resumed run continues the same schedule.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, args: RunArguments, total_steps: int) -> None:
        self._args, self._total_steps = args, total_steps
        self.elapsed = 0.0
        self._last_tick = time.monotonic()
        warmup = args.warmup_steps * _RESOLUTION if args.warmup_steps < 1 else 0
        stand_in = torch.optim.SGD([torch.zeros(1)], optimizer.param_groups[0]["lr"] or 1)
        options: Any = args.lr_scheduler_kwargs
        curve = get_scheduler(args.lr_scheduler_type, stand_in, int(warmup), _RESOLUTION, options)
        if not isinstance(curve, LambdaLR):
            raise InputError("lr_scheduler_type must be a fixed curve, such as linear, cosine or constant_with_warmup.")
        self._curve: Any = curve.lr_lambdas[0]
        super().__init__(optimizer)

    @property
    def progress(self) -> float:
        by_clock = self.elapsed / (60 * self._args.max_minutes) if self._args.max_minutes else 0
        return min(1.0, max(by_clock, self.last_epoch / self._total_steps))

    def start_clock(self) -> None:
        self._last_tick = time.monotonic()

    def step(self, epoch: int | None = None) -> None:
        now = time.monotonic()
        self.elapsed += now - self._last_tick
        self._last_tick = now
        if self._args.max_minutes and self._args.world_size > 1:  # every process must stop at the same step
            self.elapsed = broadcast(torch.tensor(self.elapsed, dtype=torch.float64, device=self._args.device)).item()
        super().step()

    def get_lr(self) -> list[Any]:
        args, progress = self._args, self.progress
        # Half a step on, so that neither the first step nor the last is spent at a rate of zero.
        factor = self._curve(min(1.0, progress + 0.5 / self._total_steps) * _RESOLUTION)
        if not progress < args.warmup_steps < 1:
            factor = args.min_lr_ratio + (1 - args.min_lr_ratio) * factor
        if args.warmup_steps >= 1:
            factor *= min(1.0, (self.last_epoch + 1) / args.warmup_steps)
        if args.lr_drop_at is not None and progress >= args.lr_drop_at:
            factor /= 10
        return [rate * factor for rate in self.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        return {"elapsed": self.elapsed, "last_epoch": self.last_epoch, "_last_lr": self._last_lr}


class FollowTheClock(TrainerCallback):
    """Under `max_minutes`, stops on time, and reads intervals below 1 as fractions of the schedule."""

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **parts: Any) -> None:
        parts["lr_scheduler"].start_clock()
        self._previous = parts["lr_scheduler"].progress
        for name in ("logging_steps", "eval_steps", "save_steps"):
            if args.max_minutes and 0 < getattr(args, name) < 1:
                setattr(state, name, UNLIMITED_STEPS)

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **parts: Any) -> None:
        progress = parts["lr_scheduler"].progress
        finished = progress >= 1 or control.should_training_stop

        def due(strategy: str, interval: float) -> bool:
            if finished:
                return strategy != "no"
            on_the_clock = bool(args.max_minutes) and strategy == "steps" and 0 < interval < 1
            return on_the_clock and math.floor(progress / interval) > math.floor(self._previous / interval)

        control.should_log |= due(args.logging_strategy, args.logging_steps)
        # A run that ends on an epoch's last step, or inside one, still passes through the end of that epoch.
        control.should_evaluate |= args.eval_strategy == "steps" and due(args.eval_strategy, args.eval_steps)
        control.should_save |= args.save_strategy == "steps" and due(args.save_strategy, args.save_steps)
        control.should_training_stop = finished
        self._previous = progress
