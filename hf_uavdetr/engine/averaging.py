"""An exponential moving average of a model's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments


def float_weights(model: nn.Module) -> dict[str, Tensor]:
    """Parameters and norms' statistics, without counters."""
    return {name: tensor for name, tensor in model.state_dict().items() if tensor.is_floating_point()}


class WeightAverage(TrainerCallback):
    """Holds tensors and not a second model, since Accelerate has wrapped the one model's forward pass."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        self._model, self._decay = model, decay
        self._averaged: dict[str, Tensor] = {}

    def start_from_model(self) -> None:
        self._averaged = {name: tensor.clone() for name, tensor in float_weights(self._model).items()}

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._decay and not self._averaged:
            self.start_from_model()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._decay:
            # Early on it remembers only the last tenth of the run, so that short runs are not held back.
            decay = min(self._decay, state.global_step / (state.global_step + 10))
            torch._foreach_lerp_(list(self._averaged.values()), list(float_weights(self._model).values()), 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Put the average into the model for a while."""
        if not self._decay or not self._averaged:
            yield
            return
        training_weights = {name: tensor.clone() for name, tensor in float_weights(self._model).items()}
        self._model.load_state_dict(self._averaged, strict=False)
        try:
            yield
        finally:
            self._model.load_state_dict(training_weights, strict=False)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._averaged = {}
