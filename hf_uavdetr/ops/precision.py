"""Which arithmetic is fast on a device."""

import torch


def prefers_bfloat16(device: torch.device) -> bool:
    """True for CPUs with bfloat16 instructions; on the others it is emulated, and slower than float32."""
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
