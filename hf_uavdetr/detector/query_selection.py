"""From encoder tokens to the decoder's first queries, through H-DETR's query filter."""

import torch
from torch import Tensor, nn

from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.geometry import Geometry
from hf_uavdetr.detector.layers import BoxHead, ClassHead, Linear
from hf_uavdetr.detector.structures import Predictions, Queries
from hf_uavdetr.ops.boxes import to_corners
from hf_uavdetr.ops.suppression import survivors

_CANDIDATES_PER_QUERY = 4  # NMS on these gives the same queries as on all tokens whenever enough survive


class QuerySelection(nn.Module):
    def __init__(self, config: UavDetrConfig) -> None:
        super().__init__()
        self.config = config
        width = config.hidden_size
        self.project = nn.Sequential(Linear(width, width), nn.LayerNorm(width))
        self.class_head = ClassHead(width, config.num_classes)
        self.box_head = BoxHead(width)
        learned = config.query_content == "learned"
        self.content = nn.Embedding(config.num_queries, width) if learned else Linear(width, width)

    def forward(self, tokens: Tensor, geometry: Geometry) -> tuple[Queries, Predictions]:
        """The queries, and the proposals they came from, which the loss supervises."""
        anchors, usable = geometry.anchors(self.config.anchor_size)
        tokens = tokens * usable.unsqueeze(-1)
        chosen = self._choose(tokens, anchors, usable, geometry)
        # The heads run again on the chosen few, so that the backward pass never visits the other tokens.
        features = self.project(_rows(tokens, chosen))
        boxes = geometry.refine(_rows(anchors, chosen), self.box_head(features))
        if isinstance(self.content, nn.Embedding):
            content = self.content(self._learned_rows(chosen))
        else:
            content = self.content(features.detach())
        return Queries(content, boxes.detach()), Predictions(self.class_head(features)[None], boxes[None])

    def _learned_rows(self, chosen: Tensor) -> Tensor:
        """Each rank's row. Fewer queries than rows spread over them, at random in training, so that all rows learn."""
        count, rows = chosen.shape[1], self.config.num_queries
        ranks = torch.arange(count, device=chosen.device).expand_as(chosen)
        if count == rows:
            return ranks
        return (ranks * rows + (torch.randint_like(chosen, rows) if self.training else 0)) // count

    def _choose(self, tokens: Tensor, anchors: Tensor, usable: Tensor, geometry: Geometry) -> Tensor:
        # Detached and not under no_grad: autocast would cache the weights it casts there, without their gradient.
        features = self.project(tokens.detach())
        scores = self.class_head(features).detach().amax(-1).masked_fill(~usable, -torch.inf)
        available = scores.shape[1]
        count = min(self.config.num_queries, max(1, available // self.config.tokens_per_query))
        if self.config.query_filter_iou is None:
            return scores.topk(count).indices
        candidates = scores.topk(min(available, _CANDIDATES_PER_QUERY * count)).indices
        boxes = geometry.refine(_rows(anchors, candidates), self.box_head(_rows(features, candidates))).detach()
        places = filter_queries(boxes, usable.gather(1, candidates), self.config.query_filter_iou, count)
        return candidates.gather(1, places)


def filter_queries(boxes: Tensor, usable: Tensor, threshold: float, count: int) -> Tensor:
    """Of boxes sorted best first, the places of `count`: those that survive NMS, then the best of the rest."""
    kept = survivors(to_corners(boxes), threshold) & usable
    total = boxes.shape[1]
    return (kept * total - torch.arange(total, device=boxes.device)).topk(count).indices


def _rows(values: Tensor, indices: Tensor) -> Tensor:
    return values.gather(1, indices.unsqueeze(-1).expand(-1, -1, values.shape[-1]))
