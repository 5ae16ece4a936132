"""The options of a training run."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from transformers import TrainingArguments

from hf_uavdetr.errors import InputError
from hf_uavdetr.ops.precision import prefers_bfloat16

ADABELIEF = "adabelief"
_DEFAULT_MIN_STEPS = 2000


def option(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


@dataclass
class RunArguments(TrainingArguments):
    """TrainingArguments with a time budget, and with defaults that suit this package's models."""

    data: str | None = option(None, "The folder to train on.")
    model_options: dict | str | None = option(None, "Fields of the model's config, as JSON.")
    max_eval_images: int | None = option(None, "Score on this many evenly spaced validation images.")
    max_minutes: float | None = option(None, "Fit the whole schedule into this time, evaluations on the way included.")
    ema_decay: float = option(0.999, "Decay of the weight average that is scored and saved; 0 switches it off.")
    backbone_learning_rate: float | None = option(None, "The rate of a pre-trained backbone.")
    lr_drop_at: float | None = option(None, "The fraction of the run at which all rates fall to a tenth.")
    min_lr_ratio: float = option(0.0, "The fraction of each rate that its decay ends at.")

    num_train_epochs: float = option(
        0.0, "Epochs; by default the run is as long as max_minutes, max_steps or its data."
    )
    learning_rate: float | None = option(None, "The peak learning rate; by default, fitted to the run.")  # type: ignore[assignment]
    optim: str = option("adamw_torch_fused", "adabelief, or any optimiser that Trainer knows.")
    warmup_steps: float = option(0.05, "Warm-up, in steps or, below 1, as a fraction of the run.")
    weight_decay: float = option(1e-4, "Weight decay; norms and biases have none.")
    max_grad_norm: float = option(0.1, "The norm that gradients are clipped to.")
    bf16: bool | None = option(None, "Mixed precision in bfloat16; by default, on CPUs with instructions for it.")  # type: ignore[assignment]
    dataloader_num_workers: int = option(-1, "Processes that decode images; by default 0 on a CPU, else up to 8.")
    per_device_eval_batch_size: int = option(2, "Images scored at once on each device.")
    eval_strategy: str = option("steps", "When to evaluate: steps, epoch or no.")
    eval_steps: float = option(0.25, "Evaluate this often, in steps or, below 1, as a fraction of the run.")
    save_steps: float = option(0.125, "Save a checkpoint this often, in steps or as a fraction of the run.")
    logging_steps: float = option(25, "Log this often, in steps or as a fraction of the run.")
    save_total_limit: int = option(2, "How many checkpoints to keep.")
    remove_unused_columns: bool = option(False, "Stays false: the collator needs every column.")
    logging_nan_inf_filter: bool = option(False, "Stays false: the filter would log a NaN loss as a good one.")

    _VALID_DICT_FIELDS = [*TrainingArguments._VALID_DICT_FIELDS, "model_options"]

    def __post_init__(self) -> None:
        self.use_cpu = self.use_cpu or not torch.accelerator.is_available()
        if self.bf16 is None:
            self.bf16 = self.use_cpu and not self.fp16 and prefers_bfloat16(torch.device("cpu"))
        if self.dataloader_num_workers < 0:
            self.dataloader_num_workers = 0 if self.use_cpu else min(8, torch.multiprocessing.cpu_count())
        if self.max_minutes is not None and not self.max_minutes > 0:
            raise InputError(f"max_minutes is {self.max_minutes}; give a time above zero.")
        if not 0 <= self.ema_decay < 1:
            raise InputError(f"ema_decay is {self.ema_decay}; give a number from 0 to just below 1.")
        if self.push_to_hub:
            raise InputError(
                "--push_to_hub is not supported: the output folder holds pictures of your data. Load the finished "
                "model and its processor, and call push_to_hub on each."
            )
        if self.activation_checkpointing or self.gradient_checkpointing:
            raise InputError("Activation checkpointing is not supported. Use --gradient_accumulation_steps.")
        if isinstance(self.model_options, str):
            raise InputError(f"model_options is {self.model_options!r}; give a JSON object.")
        wants_adabelief = self.optim == ADABELIEF
        self.optim = "adamw_torch" if wants_adabelief else self.optim  # a name that TrainingArguments accepts
        super().__post_init__()
        self.optim = ADABELIEF if wants_adabelief else self.optim
        if self.n_gpu > 1:
            raise InputError(
                "Several GPUs are visible to one process. Start with `accelerate launch`, or pick one with "
                "CUDA_VISIBLE_DEVICES."
            )

    @property
    def has_length(self) -> bool:
        return self.max_steps > 0 or self.num_train_epochs > 0

    @property
    def images_per_step(self) -> int:
        return self.train_batch_size * self.gradient_accumulation_steps * self.world_size

    def fill_length(self, images: int, epochs: int) -> None:
        """If no length was given, take `epochs`; or more on a small data set, where those are too few steps."""
        if not self.has_length and self.max_minutes is None:
            self.max_steps = max(_DEFAULT_MIN_STEPS, epochs * images // self.images_per_step)

    def chosen_model_options(self, **flags: Any) -> dict[str, Any]:
        """`model_options`, overridden by those flags that were given."""
        options = self.model_options if isinstance(self.model_options, dict) else {}
        return {**options, **{name: value for name, value in flags.items() if value is not None}}


@dataclass
class FinetuneArguments(RunArguments):
    model: str = option("hdetr-small", "A preset, or a checkpoint's folder or Hub id.")
    backbone: str | None = option(None, "timm/NAME, hybrid, or the Hub id or folder of a transformers backbone.")
    pretrained_backbone: bool = option(True, "False starts the backbone from random weights.")
    num_queries: int | None = option(None, "The most objects that one image can yield.")
    denoising_noise: str | None = option(None, "adversarial (H-DETR's) or dino.")
    size: dict | str | None = option(None, 'The scale policy as JSON, such as {"scale": 0.5}.')

    crop_size: int | None = option(None, "Train on crops of this side; 0 for whole images. By default, box_unit.")
    scale_jitter: float | None = option(None, "Vary sizes by up to this fraction; by default 0.25 on crops, else 0.")
    flip_probability: float = option(0.5, "How often a training image is mirrored.")
    per_device_train_batch_size: int = option(0, "Images in a batch on each device; by default 8 crops or 2 images.")
    eval_split: Literal["val", "test"] = option("val", "The split that is scored.")
    metric_for_best_model: str = option("ap", "The score that picks the model to keep.")

    _VALID_DICT_FIELDS = [*RunArguments._VALID_DICT_FIELDS, "size"]

    def __post_init__(self) -> None:
        if isinstance(self.size, str):
            raise InputError(f'size is {self.size!r}; give a JSON object, such as {{"height": 448, "width": 448}}.')
        if self.metric_for_best_model.removeprefix("eval_") not in ("ap", "ap50", "ap75", "loss"):
            raise InputError(f"metric_for_best_model is {self.metric_for_best_model!r}; choose ap, ap50, ap75 or loss.")
        super().__post_init__()


@dataclass
class PretrainArguments(RunArguments):
    data: str | None = option(None, "A folder of images, or a Hub data set.")
    model: str = option("hybrid", "hybrid, hybrid-tiny, or the folder of an earlier pre-training run.")
    train_splits: list[str] = field(default_factory=lambda: ["train"], metadata={"help": "The splits to train on."})
    crop: Literal["native", "whole"] = option("native", "Crops near native scale, or of most of the image, shrunk.")
    crop_size: int | None = option(None, "The side of a crop; by default 448, or 256 for hybrid-tiny.")
    mask_ratio: float = option(0.6, "The share of a crop's cells that are hidden.")

    max_eval_images: int | None = option(200, "Score on this many evenly spaced held-out images.")
    per_device_train_batch_size: int = option(12, "Crops in a batch on each device.")
    lr_scheduler_type: str = option("cosine", "The decay of the learning rate.")
    weight_decay: float = option(0.05, "Weight decay; norms and biases have none.")
    max_grad_norm: float = option(5.0, "The norm that gradients are clipped to.")
    metric_for_best_model: str = option("loss", "The score that picks the model to keep.")
