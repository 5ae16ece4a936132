"""The detector as a transformers model."""

import copy
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel
from transformers.utils import ModelOutput, can_return_tuple

from hf_uavdetr.detector.backbones import PyramidBackbone
from hf_uavdetr.detector.configuration import UavDetrConfig
from hf_uavdetr.detector.decoder import Decoder
from hf_uavdetr.detector.deformable_encoder import DeformableEncoder
from hf_uavdetr.detector.denoising import Denoiser
from hf_uavdetr.detector.geometry import Geometry
from hf_uavdetr.detector.hybrid_encoder import HybridEncoder
from hf_uavdetr.detector.loss import detection_losses
from hf_uavdetr.detector.matching import match
from hf_uavdetr.detector.query_selection import QuerySelection
from hf_uavdetr.detector.relabelling import relabel
from hf_uavdetr.detector.structures import Predictions, Queries
from hf_uavdetr.detector.targets import Targets
from hf_uavdetr.hub.shim import LoadedThroughShim
from hf_uavdetr.ops.pixels import pad_images

logger = logging.getLogger(__name__)

_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")
_ENCODERS = {"hybrid": HybridEncoder, "deformable": DeformableEncoder}
_NO_OBJECT_LOGIT = -1e4


@dataclass
class UavDetrOutput(ModelOutput):
    """
    Args:
        loss: the sum of `loss_dict`.
        loss_dict: each weighted term. Outside training it holds only the last layer's.
        logits: [batch, queries, classes], before a sigmoid.
        pred_boxes: [batch, queries, 4], float32 centre and size in fractions of the image without its padding.
    """

    loss: Tensor | None = None
    loss_dict: dict[str, Tensor] | None = None
    logits: Tensor | None = None
    pred_boxes: Tensor | None = None


class UavDetrForObjectDetection(LoadedThroughShim, PreTrainedModel):
    config_class = UavDetrConfig
    config: UavDetrConfig
    main_input_name = "pixel_values"
    input_modalities = "image"
    accepts_loss_kwargs = True

    def __init__(self, config: UavDetrConfig) -> None:
        config.check()
        super().__init__(config)
        self.backbone = PyramidBackbone(config)
        self.encoder = _ENCODERS[config.encoder](config, self.backbone.channels)
        self.selection = QuerySelection(config)
        self.denoiser = Denoiser(config) if config.denoising_pairs else None
        self.decoder = Decoder(config)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear | nn.Conv2d | nn.Embedding):
            module.reset_parameters()
        else:
            super()._init_weights(module)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """As in transformers, but a new `id2label` keeps what was learned for each class of the same name."""
        hub_options = {name: kwargs[name] for name in _HUB_OPTIONS if name in kwargs}
        saved = UavDetrConfig.from_pretrained(pretrained_model_name_or_path, **hub_options)
        config = kwargs.pop("config", None) or saved
        config = UavDetrConfig.from_pretrained(config) if isinstance(config, str) else config
        fields = {"num_labels", *config.__dataclass_fields__} - {"dtype"}
        changes = {name: kwargs.pop(name) for name in list(kwargs) if name in fields}
        if "id2label" in changes:
            changes.pop("num_labels", None)
        config = copy.deepcopy(config)
        for name, value in changes.items():
            if name == "backbone_config" and isinstance(value, dict):
                config.backbone_config.update(value)
            else:
                setattr(config, name, value)
        names = config.class_names
        config.set_class_names(saved.class_names)
        loaded = super().from_pretrained(pretrained_model_name_or_path, *args, config=config, **kwargs)
        if names != saved.class_names:
            fresh = relabel(loaded[0] if isinstance(loaded, tuple) else loaded, names)
            if fresh:
                logger.warning("These classes are not in the checkpoint, and start untrained: %s", ", ".join(fresh))
        return loaded

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        # transformers would rename some backbones' weights to a legacy form, which a resumed run then skips.
        super().save_pretrained(*args, **{"save_original_format": False, **kwargs})

    @can_return_tuple
    def forward(
        self,
        pixel_values: Tensor | list[Any],
        pixel_mask: Tensor | None = None,
        labels: Sequence[Mapping[str, Tensor]] | Targets | None = None,
        num_items_in_batch: Tensor | float | None = None,
    ) -> UavDetrOutput:
        """
        Args:
            pixel_values: [batch, 3, height, width], as bytes or as the processor's normalised floats; or a list of
                [3, height, width] images of any sizes.
            pixel_mask: [batch, height, width], 1 on each image and 0 on the padding to its right and below it.
            labels: for each image `class_labels` [N], `boxes` [N, 4] in the form of `pred_boxes`, and optionally
                `ignore_boxes`, inside which no prediction is taught as background.
            num_items_in_batch: what to divide the loss by, if not by this batch's objects.
        """
        if isinstance(pixel_values, list):
            # The stock pipeline batches each image's list of one into a list of lists.
            images = [image for item in pixel_values for image in (item if isinstance(item, list) else [item])]
            pixel_values, pixel_mask = pad_images(images)
        geometry = self._geometry(pixel_values, _image_sizes(pixel_values, pixel_mask, labels))
        targets = None if labels is None else self._targets(labels, geometry)

        if self.training:
            predictions, losses = self._run(pixel_values, pixel_mask, geometry, targets)
        else:
            predictions, losses = self._run_without_padding(pixel_values, geometry), {}
            if targets is not None:
                terms = detection_losses(predictions, targets, match(predictions, targets, self.config), self.config)
                losses = {f"loss_{name}": term[-1] for name, term in terms.items()}

        logits, boxes = predictions.logits[-1], geometry.to_fractions(predictions.boxes[-1])
        if targets is None:
            return UavDetrOutput(logits=logits, pred_boxes=boxes)
        if num_items_in_batch is None:
            num_items_in_batch = targets.findable(self.config.num_queries).sum().clamp(min=1)
        losses = {name: term / num_items_in_batch for name, term in losses.items()}
        return UavDetrOutput(torch.stack(list(losses.values())).sum(), losses, logits, boxes)

    def _geometry(self, pixels: Tensor, sizes: Tensor) -> Geometry:
        return Geometry(sizes, pixels.shape[-2:], self.config.level_strides, self.config.box_unit)

    def _targets(self, labels: Sequence[Mapping[str, Tensor]] | Targets, geometry: Geometry) -> Targets:
        targets = labels if isinstance(labels, Targets) else Targets.from_labels(labels, self.config.num_classes)
        return Targets(targets, **{key: geometry.from_fractions(targets[key]) for key in ("boxes", "ignored")})

    def _run(
        self, pixels: Tensor, mask: Tensor | None, geometry: Geometry, targets: Targets | None = None
    ) -> tuple[Predictions, dict[str, Tensor]]:
        """The matching queries' predictions and, given targets, every training loss before normalisation."""
        tokens = self.encoder(self.backbone(pixels, mask, geometry), geometry)
        queries, proposals = self.selection(tokens, geometry)
        if targets is None:
            return self.decoder(queries, None, tokens, geometry), {}

        losses = {}
        if self.denoiser is None:
            predictions = self.decoder(queries, None, tokens, geometry)
        else:
            noisy = self.denoiser(targets, geometry)
            slots, visibility = noisy.groups.shape[1], noisy.visibility(queries.boxes.shape[1])
            together = Queries(*(torch.cat(parts, 1) for parts in zip(noisy.queries, queries, strict=True)))
            decoded = self.decoder(together, visibility, tokens, geometry)
            predictions = decoded.of_queries(slice(slots, None))
            terms = detection_losses(decoded.of_queries(slice(slots)), targets, noisy.assignment, self.config)
            losses = {f"loss_{name}_denoising": term.sum() for name, term in terms.items()}

        stacked = Predictions(*(torch.cat(parts) for parts in zip(proposals, predictions, strict=True)))
        for name, term in detection_losses(stacked, targets, match(stacked, targets, self.config), self.config).items():
            losses[f"loss_{name}"] = term[-1]
            losses[f"loss_{name}_auxiliary"] = term[1:-1].sum()
            losses[f"loss_{name}_proposals"] = term[0]
        return predictions, losses

    def _run_without_padding(self, pixels: Tensor, geometry: Geometry) -> Predictions:
        """Run images of each size apart: padding reaches features, so a result would depend on its batch."""
        by_size = defaultdict(list)
        for index, size in enumerate(geometry.sizes.long().tolist()):
            by_size[tuple(size)].append(index)
        results: dict[int, tuple[Tensor, Tensor]] = {}
        for (width, height), indices in by_size.items():
            group = pixels[indices, :, :height, :width]
            predictions, _ = self._run(group, None, self._geometry(group, geometry.sizes[indices]))
            results.update(zip(indices, zip(predictions.logits[-1], predictions.boxes[-1], strict=True), strict=True))
        logits, boxes = zip(*(results[index] for index in range(len(pixels))), strict=True)
        return Predictions(
            pad_sequence(list(logits), batch_first=True, padding_value=_NO_OBJECT_LOGIT)[None],
            pad_sequence(list(boxes), batch_first=True)[None],
        )


def _image_sizes(
    pixels: Tensor, mask: Tensor | None, labels: Sequence[Mapping[str, Tensor]] | Targets | None
) -> Tensor:
    """[batch, 2]: each image's (width, height) without padding."""
    if mask is not None:
        return torch.stack([mask[:, 0].count_nonzero(1), mask[:, :, 0].count_nonzero(1)], 1)
    if isinstance(labels, Sequence) and "size" in labels[0]:  # many collate functions drop the mask
        return torch.stack([label["size"].flip(0) for label in labels])
    return torch.tensor([pixels.shape[-1], pixels.shape[-2]], device=pixels.device).expand(len(pixels), 2)
