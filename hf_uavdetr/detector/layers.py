"""Small layers that the detector's parts share.

Special initialisation lives in leaf subclasses, because transformers initialises only modules that own parameters.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)


class Float32Linear(nn.Linear):
    """Starts at zero and answers in float32 under any autocast or weight dtype: its outputs are geometry or ranks."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return F.linear(features.float(), self.weight.float(), self.bias.float())


class ClassHead(Float32Linear):
    """Starts by giving every class a probability near 0.01, so that background does not swamp the focal loss."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.01)
        nn.init.constant_(self.bias, -math.log(99))


class BoxHead(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(Linear(width, width), nn.ReLU(), Linear(width, width), nn.ReLU(), Float32Linear(width, 4))


class ConvNorm(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
            nn.BatchNorm2d(outputs),
            nn.SiLU(),
        )


class FeedForward(nn.Module):
    """A post-norm residual MLP."""

    def __init__(self, width: int, inner: int, activation: nn.Module) -> None:
        super().__init__()
        self.mlp = nn.Sequential(Linear(width, inner), activation, Linear(inner, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens + self.mlp(tokens))


def sine_encoding(coordinates: Tensor, width: int, temperature: float = 10000) -> Tensor:
    """[..., N] coordinates -> [..., N * width]; the shortest wave is one unit long."""
    exponents = torch.arange(0, width, 2, device=coordinates.device) / width
    angles = coordinates.unsqueeze(-1) * (2 * math.pi / temperature**exponents)
    return torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)
