"""Count each preset's parameters and multiply-accumulates from the built model."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from hf_uavdetr import build_detector
from hf_uavdetr.presets import PRESETS

CLASSES = ["car", "truck", "bus"]


def count(name: str) -> str:
    # Random weights need no download; what a pre-trained backbone would freeze is frozen all the same.
    frozen = {"freeze_backbone_norm": PRESETS[name].config.get("freeze_backbone_norm", True)}
    layers = PRESETS[name].frozen_layers
    model, _ = build_detector(name, CLASSES, pretrained_backbone=False, frozen_backbone_layers=layers, **frozen)
    trainable = model.num_parameters(only_trainable=True)
    height, width = (448, 448) if name.startswith("dino") else (800, 1333)
    # The counter sees attention only in its plain form.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.eval().requires_grad_(False)(torch.zeros(1, 3, height, width))
    return f"| `{name}` | {width}x{height} | {trainable / 1e6:.2f} | {counter.get_total_flops() / 2e9:.2f} |"


if __name__ == "__main__":
    print("| Preset | Input | Trainable parameters (M) | GMACs |\n|---|---|---|---|")
    for preset in PRESETS:
        print(count(preset))
