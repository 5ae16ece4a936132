"""Giving a trained detector another list of classes."""

import torch
from torch import nn
from transformers import PreTrainedModel

from hf_uavdetr.detector.layers import ClassHead


def find_classes(names: list[str], known: list[str]) -> list[int | None]:
    """Each name's place in `known`. Letter case matters only where it tells two known classes apart."""
    places = {name.casefold(): index for index, name in enumerate(known)}
    places.update({name: index for index, name in enumerate(known)})
    return [places.get(name, places.get(name.casefold())) for name in names]


@torch.no_grad()
def relabel(model: PreTrainedModel, names: list[str]) -> list[str]:
    """Rebuild every table that has a row for each class, keeping rows by name. Returns the names that are new."""
    sources = find_classes(names, model.config.class_names)
    for path, old in list(model.named_modules()):
        new: nn.Module
        if isinstance(old, ClassHead):
            new = ClassHead(old.in_features, len(names))
        elif path == "denoiser.label_embedding":
            new = nn.Embedding(len(names), old.embedding_dim)
        else:
            continue
        new.to(old.weight).train(old.training)
        for new_table, old_table in zip(new.parameters(), old.parameters(), strict=True):
            for row, source in enumerate(sources):
                if source is not None:
                    new_table[row] = old_table[source]
        model.set_submodule(path, new)
    model.config.set_class_names(names)
    return [name for name, source in zip(names, sources, strict=True) if source is None]
