"""Parameter groups."""

from typing import Any

from torch import nn

from hf_uavdetr.engine.arguments import RunArguments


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
