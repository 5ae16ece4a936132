"""The deformable decoder, which refines each query's box layer by layer."""

import torch
from torch import Tensor, nn

from hf_uavdetr.detector.attention import DeformableAttention, SelfAttention
from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.geometry import MIN_SIZE, Geometry
from hf_uavdetr.detector.layers import BoxHead, ClassHead, FeedForward, Linear, sine_encoding
from hf_uavdetr.detector.structures import Predictions, Queries


class DecoderLayer(nn.Module):
    def __init__(self, config: UavDetrConfig) -> None:
        super().__init__()
        width, heads = config.hidden_size, config.num_heads
        self.points = config.num_points
        self.self_attention = SelfAttention(width, heads)
        self.cross_attention = DeformableAttention(width, heads, len(config.level_strides), config.num_points)
        self.feedforward = FeedForward(width, config.feedforward_size, nn.ReLU())

    def forward(
        self, queries: Queries, positions: Tensor, mask: Tensor | None, tokens: Tensor, geometry: Geometry
    ) -> Tensor:
        content = self.self_attention(queries.content, positions, mask)
        centers, sizes = queries.boxes.chunk(2, -1)
        steps = sizes.unsqueeze(2) / (2 * self.points)
        return self.feedforward(self.cross_attention(content, positions, centers, steps, tokens, geometry))


class Decoder(nn.Module):
    def __init__(self, config: UavDetrConfig) -> None:
        super().__init__()
        self.config = config
        width, depth = config.hidden_size, range(config.decoder_layers)
        encoded_numbers = 4 if config.box_unit is None else 2
        self.position = nn.Sequential(Linear(encoded_numbers * width // 2, width), nn.ReLU(), Linear(width, width))
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in depth)
        self.norm = nn.LayerNorm(width)
        self.class_heads = nn.ModuleList(ClassHead(width, config.num_classes) for _ in depth)
        self.box_heads = nn.ModuleList(BoxHead(width) for _ in depth)

    def forward(self, queries: Queries, visibility: Tensor | None, tokens: Tensor, geometry: Geometry) -> Predictions:
        """Every layer's predictions in training; otherwise only the last layer's."""
        content, boxes = queries
        mask = visibility
        if self.config.box_unit is not None:
            mask = nearness_bias(boxes, self.config.num_heads).to(tokens.dtype)
            mask = mask if visibility is None else mask.masked_fill(~visibility, -torch.inf)
        logits, outputs = [], []
        for layer, class_head, box_head in zip(self.layers, self.class_heads, self.box_heads, strict=True):
            reference = boxes.detach()
            positions = self.position(self._encode(reference).to(content.dtype))
            content = layer(Queries(content, reference), positions, mask, tokens, geometry)
            is_last = layer is self.layers[-1]
            if self.training or is_last:
                normed = self.norm(content)
                logits.append(class_head(normed))
                outputs.append(geometry.refine(boxes, box_head(normed)))  # not detached: "look forward twice"
            if not is_last:
                boxes = geometry.refine(reference, box_head(content))
        return Predictions(torch.stack(logits), torch.stack(outputs))

    def _encode(self, boxes: Tensor) -> Tensor:
        # With a pixel unit, a query knows its size but not its place; `nearness_bias` tells it who its neighbours are.
        numbers = boxes if self.config.box_unit is None else boxes[..., 2:].clamp(min=MIN_SIZE).log() / 4
        return sine_encoding(numbers, self.config.hidden_size // 2)


def nearness_bias(boxes: Tensor, heads: int) -> Tensor:
    """[batch, heads, queries, queries]: attention fades with distance in box sizes, at each head's own rate."""
    centers, sizes = boxes.chunk(2, -1)
    distances = torch.cdist(centers, centers, compute_mode="donot_use_mm_for_euclid_dist")
    distances = distances / sizes.mean(-1, keepdim=True).clamp(min=MIN_SIZE)
    rates = 2 ** torch.linspace(2, -2, heads, device=boxes.device)
    return distances.unsqueeze(1) * -rates[:, None, None]
