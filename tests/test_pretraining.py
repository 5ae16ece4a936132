import json

import pytest
import torch
from datasets import Dataset, Features, Image
from helpers import TINY, TINY_HYBRID, read_json, refusal, write_image, write_text
from PIL import Image as Picture
from safetensors.torch import load_file
from transformers import AutoImageProcessor, AutoModelForMaskedImageModeling

from hf_uavdetr.data.masked_batches import MaskedCollator
from hf_uavdetr.data.unlabelled import load_unlabelled
from hf_uavdetr.engine.pretrain import rate_for_batch
from uavdetr_cli import main


def pretrain(data, out, *words):
    small = ["--model", "hybrid-tiny", "--crop_size", 128, "--model_options", json.dumps(TINY_HYBRID)]
    return main(["pretrain", *map(str, ["--data", data, "--output_dir", out, "--max_steps", 4, *small, *words])])


def names(dataset):
    return sorted(image["path"].rsplit("/", 1)[1] for image in dataset["image"])


def test_pretraining_hands_its_backbone_to_finetuning(scenes, tmp_path, capsys):
    backbone, detector = tmp_path / "backbone", tmp_path / "detector"
    assert pretrain(scenes, backbone) == 0
    assert read_json(backbone / "metrics.json")["images"] == 5
    assert Picture.open(backbone / "reconstructions.jpg").width == 6 * 132
    inputs = AutoImageProcessor.from_pretrained(backbone)(Picture.new("L", (50, 40)))
    assert AutoModelForMaskedImageModeling.from_pretrained(backbone)(**inputs).reconstruction.shape == (1, 3, 128, 128)

    words = ["--data", scenes, "--output_dir", detector, "--model", "dino-hybrid-tiny", "--backbone", backbone]
    words += ["--max_steps", 1, "--backbone_learning_rate", 0, "--model_options", json.dumps(TINY)]
    assert main(["train", *map(str, words)]) == 0
    assert "random weights" not in capsys.readouterr().err
    before, after = load_file(backbone / "model.safetensors"), load_file(detector / "model.safetensors")
    for name in filter(lambda name: name.startswith("backbone."), before):
        assert torch.equal(after[name.replace("backbone.", "backbone.model.")], before[name])
    assert str(tmp_path) not in (detector / "config.json").read_text()


def test_a_tiny_image_is_used_and_an_unreadable_one_named(tmp_path, capsys):
    write_image(tmp_path / "data/a.png", (9, 5))
    assert pretrain(tmp_path / "data", tmp_path / "first") == 0
    write_text(tmp_path / "data/b.tif", "not an image")
    assert "b.tif: cannot be read" in refusal(capsys, pretrain(tmp_path / "data", tmp_path / "second"))
    assert "no such folder" in refusal(capsys, pretrain(tmp_path / "absent", tmp_path / "second"))
    assert not (tmp_path / "second").exists()


def test_fair1m_layout_keeps_validation_and_test_out_of_training(tmp_path):
    for folder, name in (("train/part1", "0"), ("train/part2", "1"), ("validation", "2"), ("test", "3")):
        write_image(tmp_path / folder / f"images/{name}.tif")
        write_text(tmp_path / folder / f"labelXml/{name}.xml", "<annotation/>")
    assert [names(part) for part in load_unlabelled(str(tmp_path))] == [["0.tif", "1.tif"], ["2.tif"]]
    assert names(load_unlabelled(str(tmp_path), ["train", "test"])[0]) == ["0.tif", "1.tif", "3.tif"]


def test_split_lists_are_honoured_and_otherwise_some_images_are_held_out(tmp_path):
    for index in range(40):
        write_image(tmp_path / f"JPEGImages/{index}.jpg", (8, 8))
    train, held_out = map(names, load_unlabelled(str(tmp_path)))
    assert (len(train), len(held_out), len({*train, *held_out})) == (38, 2, 40)
    write_text(tmp_path / "ImageSets/Main/val.txt", "7\n")
    assert names(load_unlabelled(str(tmp_path))[1]) == ["7.jpg"]


def test_a_data_set_in_the_hubs_form_pretrains(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    photos = [{"path": None, "bytes": write_image(tmp_path / "a.png").read_bytes()} for _ in range(3)]
    Dataset.from_dict({"photo": photos}, Features({"photo": Image()})).to_parquet(tmp_path / "hub/train.parquet")
    assert pretrain(tmp_path / "hub", tmp_path / "out") == 0
    assert read_json(tmp_path / "out/metrics.json")["images"] == 1


@pytest.mark.parametrize(("whole_image", "low", "high"), [(False, 6, 11), (True, 90, 130)])
def test_crops_are_near_native_scale_unless_the_paper_is_followed(tmp_path, whole_image, low, high):
    ramp = (torch.arange(1024) // 8).to(torch.uint8).expand(1024, -1)  # 64 px span 8 grey levels
    Picture.fromarray(ramp.numpy()).save(tmp_path / "ramp.png")
    rows = [{"image": {"path": str(tmp_path / "ramp.png"), "bytes": None}}] * 10
    crops = MaskedCollator(64, 32, 0.6, whole_image)(rows)["pixel_values"].flatten(1)
    spans = crops.amax(1) - crops.amin(1)
    assert ((spans >= low) & (spans <= high)).all()
    assert len(crops.unique(dim=0)) > 1
    assert len(MaskedCollator(64, 32, 0.6, whole_image, repeatable=True)(rows)["pixel_values"].unique(dim=0)) == 1


def test_the_default_rate_follows_the_batch():
    assert rate_for_batch(48) == pytest.approx(2 * rate_for_batch(12))
