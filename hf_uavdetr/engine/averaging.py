"""An exponential moving average of a model's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments


class WeightAverage(TrainerCallback):
    """Holds tensors and not a second model, since Accelerate has wrapped the one model's forward pass."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        self._model, self._decay = model, decay
        self._averaged: dict[str, Tensor] = {}
        self._is_applied = False

    def _current(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self._model.state_dict().items() if tensor.is_floating_point()}

    def start_from_model(self) -> None:
        self._averaged = {name: tensor.clone() for name, tensor in self._current().items()}

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._decay and not self._averaged:
            self.start_from_model()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._decay:
            # Early on it remembers only the last tenth of the run, so that short runs are not held back.
            decay = min(self._decay, state.global_step / (state.global_step + 10))
            torch._foreach_lerp_(list(self._averaged.values()), list(self._current().values()), 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Put the average into the model for a while."""
        if self._is_applied or not self._decay or not self._averaged:
            yield
            return
        training_weights = {name: tensor.clone() for name, tensor in self._current().items()}
        self._model.load_state_dict(self._averaged, strict=False)
        self._is_applied = True
        try:
            yield
        finally:
            self._model.load_state_dict(training_weights, strict=False)
            self._is_applied = False

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._averaged = {}
