import pytest
import torch
import torch.nn.functional as F
from helpers import TINY_HYBRID, random_pixels, unsettle
from timm.models.convnext import ConvNeXtBlock
from torch.testing import assert_close
from transformers import AutoBackbone, AutoModel, AutoModelForMaskedImageModeling

from hf_uavdetr import HybridBackbone, HybridBackboneConfig, InputError, build_detector
from hf_uavdetr.backbone.conv_mixer import ConvMixer
from hf_uavdetr.backbone.masked_modeling import random_mask
from hf_uavdetr.backbone.window_mixer import WindowMixer, relative_bias
from hf_uavdetr.ops.pixels import normalize
from hf_uavdetr.presets import PRESETS


def tiny_config(**options):
    return HybridBackboneConfig(**{**TINY_HYBRID, "window_sizes": [0, 0, 4, 2], **options})


def count(module):
    return sum(weight.numel() for weight in module.parameters() if weight.requires_grad)


def test_parameter_counts_are_the_papers():
    with torch.device("meta"):
        hybrid, _ = build_detector("dino-hybrid", ["car", "truck", "bus"])
        frozen = {"freeze_backbone_norm": True, "frozen_backbone_layers": PRESETS["dino-r101"].frozen_layers}
        resnet, _ = build_detector("dino-r101", ["car", "truck", "bus"], pretrained_backbone=False, **frozen)
    assert count(hybrid.backbone) == 33_228_428
    assert count(hybrid) - count(hybrid.backbone) == 19_825_457
    assert count(resnet) == 66_208_561


def test_the_conv_mixer_is_timms_convnext_v2_block_without_its_shortcut():
    mixer, block = unsettle(ConvMixer(8, 4)), ConvNeXtBlock(8, use_grn=True, ls_init_value=None)
    theirs = (block.conv_dw, block.norm, block.mlp.fc1, block.mlp.grn, block.mlp.fc2)
    for source, target in zip(mixer.children(), theirs, strict=True):
        target.load_state_dict(source.state_dict())
    maps = torch.randn(2, 8, 9, 11)
    assert_close(mixer(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2), block(maps) - maps)


def test_the_window_mixer_follows_its_definition_window_by_window():
    mixer = WindowMixer(8, 2, window=3, table_window=3)
    for weight in mixer.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    maps = torch.randn(2, 5, 6, 8)
    bias = relative_bias(mixer.relative_bias, 3)
    heads = [slice(0, 4), slice(4, 8)]
    for image, result in zip(maps, mixer(maps), strict=True):
        padded, windows = F.pad(image, (0, 0, 0, 0, 0, 1)), []
        for top, left in ((0, 0), (0, 3), (3, 0), (3, 3)):
            tokens = torch.cat([mixer.window_token[None], padded[top : top + 3, left : left + 3].flatten(0, 1)])
            query, key, value = mixer.query_key_value(tokens).chunk(3, -1)
            real = 10 if top == 0 else 7
            scores = [query[:, h] @ key[:real, h].T / 2 + bias[i, :, :real] for i, h in enumerate(heads)]
            windows.append(
                tokens + torch.cat([s.softmax(-1) @ value[:real, h] for s, h in zip(scores, heads, strict=True)], 1)
            )
        windows = torch.stack(windows)
        query, key = mixer.window_query_key(windows[:, 0]).chunk(2, -1)
        mixed = [
            torch.einsum("ab,bnc->anc", (query[:, h] @ key[:, h].T / 2).softmax(-1), windows[:, 1:, h]) for h in heads
        ]
        cells = (windows[:, 1:] + torch.cat(mixed, -1)).view(2, 2, 3, 3, 8)
        assert_close(result, mixer.output(cells.transpose(1, 2).reshape(6, 6, 8)[:5]))


def test_the_relative_bias_reads_the_table_at_the_normalised_offset():
    ramp = torch.linspace(-1, 1, 5)
    bias = relative_bias(torch.stack([ramp.expand(5, 5), ramp[:, None].expand(5, 5)]), 3)
    x, y = torch.tensor([0, 1, 2, 3, 1, 2, 3, 1, 2, 3]), torch.tensor([0, 1, 1, 1, 2, 2, 2, 3, 3, 3])
    assert_close(bias, torch.stack([x[:, None] - x, y[:, None] - y]) / 3)


@pytest.mark.parametrize("shape", [(64, 64), (5, 9), (100, 250)])
def test_the_backbone_takes_any_size(shape):
    maps = AutoBackbone.from_config(tiny_config())(random_pixels(1, 3, *shape)).feature_maps
    rows, columns = (-(-side // 32) for side in shape)
    assert [level.shape[1:] for level in maps] == [(c, rows * n, columns * n) for c, n in ((16, 4), (32, 2), (32, 1))]


def test_a_checkpoint_loads_at_another_window_size(tmp_path):
    saved = unsettle(HybridBackbone(tiny_config())).eval()
    saved.save_pretrained(tmp_path / "a")
    wider = AutoModel.from_pretrained(tmp_path / "a", window_sizes=[0, 0, 6, 3])
    mixer, pixels = wider.stages[2].blocks[0].mixer, random_pixels(1, 3, 192, 192)
    table = F.interpolate(saved.stages[2].blocks[0].mixer.relative_bias[None], 11, mode="bicubic", align_corners=True)
    assert_close(relative_bias(mixer.relative_bias, mixer.window), relative_bias(table[0], 6))
    assert not torch.allclose(wider(pixels).last_hidden_state, saved(pixels).last_hidden_state)
    wider.save_pretrained(tmp_path / "b")
    assert_close(AutoModel.from_pretrained(tmp_path / "b")(pixels).feature_maps, wider(pixels).feature_maps)


def test_the_papers_mask_hides_118_cells():
    masks = torch.stack([random_mask(196, 0.6) for _ in range(50)])
    assert (masks.sum(1) == 118).all()
    assert len(masks.unique(dim=0)) == 50


def test_hidden_pixels_cannot_influence_the_reconstruction_and_only_they_are_scored():
    model = unsettle(AutoModelForMaskedImageModeling.from_config(tiny_config()))
    pixels, mask = normalize(random_pixels(2, 3, 128, 96)), torch.stack([random_mask(12, 0.6) for _ in range(2)])
    hidden = F.interpolate(mask.view(2, 1, 4, 3).float(), scale_factor=32).bool().expand_as(pixels)
    outputs = model(pixels, mask)
    assert torch.equal(model(torch.where(hidden, 9.0, pixels), mask).reconstruction, outputs.reconstruction)
    assert not torch.allclose(model(torch.where(hidden, pixels, 9.0), mask).reconstruction, outputs.reconstruction)
    assert_close(outputs.loss, F.l1_loss(outputs.reconstruction[hidden], pixels[hidden]))
    outputs.loss.backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None or not weight.grad.any()] == []


@pytest.fixture
def simmim_folder(tmp_path):
    model = unsettle(AutoModelForMaskedImageModeling.from_config(tiny_config(depths=[1, 2, 1, 1])))
    model.save_pretrained(tmp_path)
    return model, str(tmp_path)


@pytest.mark.parametrize("preset", ["dino-hybrid-tiny", "hdetr-small"])
def test_a_detector_takes_every_pretrained_weight(simmim_folder, preset):
    source, folder = simmim_folder
    taken = build_detector(preset, ["car"], backbone=folder)[0].backbone.model.state_dict()
    assert_close({name: taken[name] for name in source.backbone.state_dict()}, dict(source.backbone.state_dict()))
    assert torch.equal(taken["output_norms.stage2.weight"], torch.ones(16))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden_sizes": [8, 16, 32, 64]}, r"shape \(32,\), where the model needs \(64,\)"),
        ({"depths": [1, 1, 1, 1]}, "would be left behind"),
        ({"depths": [1, 3, 1, 1]}, "are not in it"),
    ],
)
def test_a_backbone_that_does_not_fit_is_refused(simmim_folder, change, message):
    with pytest.raises(InputError, match=message):
        build_detector("dino-hybrid-tiny", ["car"], backbone=simmim_folder[1], backbone_config=change)
