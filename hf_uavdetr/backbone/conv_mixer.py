"""The token mixer of the fine stages, after ConvNeXt V2."""

from timm.layers.grn import GlobalResponseNorm
from torch import Tensor, nn


class ConvMixer(nn.Module):
    """[batch, height, width, channels] in and out. It has no shortcut of its own, since its block has one."""

    def __init__(self, width: int, ratio: int) -> None:
        super().__init__()
        inner = ratio * width
        self.depthwise = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.expand = nn.Linear(width, inner)
        self.response_norm = GlobalResponseNorm(inner)
        self.contract = nn.Linear(inner, width)

    def forward(self, maps: Tensor) -> Tensor:
        mixed = self.depthwise(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return self.contract(self.response_norm(nn.functional.gelu(self.expand(self.norm(mixed)))))
