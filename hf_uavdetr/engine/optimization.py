"""The optimiser and its parameter groups."""

from typing import Any

from timm.optim import AdaBelief
from torch import nn
from transformers import Trainer

from hf_uavdetr.engine.arguments import ADABELIEF, RunArguments


def optimizer_kind(model: Any, args: RunArguments) -> tuple[Any, dict[str, Any]]:
    """The optimiser's class and options."""
    if args.optim != ADABELIEF:
        return Trainer.get_optimizer_cls_and_kwargs(args, model)
    # Never adam_epsilon: AdaBelief adds epsilon to its state at every step, and 1e-8 makes steps 245 times smaller.
    betas = (args.adam_beta1, args.adam_beta2)
    return AdaBelief, {"betas": betas, "eps": 1e-16, "decoupled_decay": True, "rectify": False}


def parameter_groups(model: nn.Module, args: RunArguments) -> list[dict[str, Any]]:
    """The backbone has its own rate, and norms and biases no decay. The main rate comes first, as it is logged."""
    backbone_rate = args.learning_rate if args.backbone_learning_rate is None else args.backbone_learning_rate
    groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            decays = parameter.squeeze().ndim > 1 and "bias" not in name
            groups.setdefault((name.startswith("backbone."), decays), []).append(parameter)
    return [
        {
            "params": parameters,
            "lr": backbone_rate if in_backbone else args.learning_rate,
            "weight_decay": args.weight_decay if decays else 0.0,
        }
        for (in_backbone, decays), parameters in sorted(groups.items(), key=lambda item: item[0])
    ]
