"""The options of a training run."""

from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import TrainingArguments

from hf_uavdetr.errors import InputError
from hf_uavdetr.ops.precision import prefers_bfloat16


def option(default: Any, description: str, **metadata: Any) -> Any:
    return field(default=default, metadata={"help": description, **metadata})


@dataclass
class RunArguments(TrainingArguments):
    """TrainingArguments with a time budget, and with defaults that suit this package's models."""

    max_minutes: float | None = option(None, "Fit the whole schedule into this time, evaluations on the way included.")
    ema_decay: float = option(0.999, "Decay of the weight average that is scored and saved; 0 switches it off.")
    backbone_learning_rate: float | None = option(None, "The backbone's rate; by default, learning_rate.")
    lr_drop_at: float | None = option(None, "The fraction of the run at which all rates fall to a tenth.")
    min_lr_ratio: float = option(0.0, "The fraction of each rate that its decay ends at.")

    num_train_epochs: float = option(
        0.0, "Epochs; by default the run is as long as max_minutes, max_steps or its data."
    )
    learning_rate: float = option(5e-4, "The peak learning rate.")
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
            raise InputError("--push_to_hub is not supported. Upload the finished folder with `hf upload`.")
        super().__post_init__()
        if self.n_gpu > 1:
            raise InputError(
                "Several GPUs are visible to one process. Start with `accelerate launch`, or pick one with "
                "CUDA_VISIBLE_DEVICES."
            )

    @property
    def has_length(self) -> bool:
        return self.max_steps > 0 or self.num_train_epochs > 0


@dataclass
class FinetuneArguments(RunArguments):
    data: str | None = option(None, "A folder of labelled images.")
    model: str = option("hdetr-small", "A preset, or a checkpoint's folder or Hub id.")
    backbone: str | None = option(None, "timm/NAME, or a transformers backbone's Hub id or folder.")
    pretrained_backbone: bool = option(True, "False starts the backbone from random weights.")
    model_options: dict | str | None = option(None, "Fields of the model's config, as JSON.")
    num_queries: int | None = option(None, "The most objects that one image can yield.")
    denoising_noise: str | None = option(None, "adversarial (H-DETR's) or dino.")
    size: dict | str | None = option(None, 'The scale policy as JSON, such as {"scale": 0.5}.')

    crop_size: int | None = option(None, "Train on crops of this side; 0 for whole images. By default, box_unit.")
    scale_jitter: float | None = option(None, "Vary sizes by up to this fraction; by default 0.25 on crops, else 0.")
    flip_probability: float = option(0.5, "How often a training image is mirrored.")
    max_eval_images: int | None = option(None, "Score on this many evenly spaced validation images.")
    metric_for_best_model: str = option("ap", "The score that picks the model to keep.")

    _VALID_DICT_FIELDS = [*TrainingArguments._VALID_DICT_FIELDS, "model_options", "size"]
