import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import random_pixels, read_json, tiny_detector, unsettle, write_image
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers import (
    AutoImageProcessor,
    AutoModelForObjectDetection,
    Trainer,
    TrainingArguments,
    YolosConfig,
    YolosForObjectDetection,
    YolosImageProcessor,
    pipeline,
)

from hf_uavdetr import Detector, InputError, build_detector

FRESH_PROCESS = """
import sys
folder, image, copy, trust = sys.argv[1:]
options = {"trust_remote_code": True} if trust == "yes" else {}
if not options:
    import hf_uavdetr
from transformers import AutoImageProcessor, AutoModelForObjectDetection, pipeline
print(len(pipeline("object-detection", model=folder, **options)(image, threshold=0)))
for source, target in ((folder, copy), (copy, copy + "2")):
    model = AutoModelForObjectDetection.from_pretrained(source, **options)
    processor = AutoImageProcessor.from_pretrained(source, **options)
    model.save_pretrained(target), processor.save_pretrained(target)
print(type(model).__module__, type(processor).__module__, processor.size)
"""


def python(code, *words, tmp_path):
    environment = {**os.environ, "HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_MODULES_CACHE": str(tmp_path / "modules")}
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, env=environment)


@pytest.fixture
def saved(tmp_path):
    model, processor = tiny_detector()
    unsettle(model).eval().save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    return model, tmp_path / "model"


@pytest.mark.parametrize("trust", ["yes", "no"])
def test_a_fresh_process_loads_without_a_prompt_or_a_warning(saved, tmp_path, trust):
    result = python(
        FRESH_PROCESS, saved[1], write_image(tmp_path / "a.jpg"), tmp_path / "copy", trust, tmp_path=tmp_path
    )
    assert result.stderr == ""
    assert result.stdout == "30\nhf_uavdetr.detector.modeling hf_uavdetr.processing.image_processing {'scale': 1.0}\n"
    assert {file.name for file in (tmp_path / "copy2").iterdir()} == {file.name for file in saved[1].iterdir()}


def test_without_the_package_the_shim_says_how_to_install_it(saved, tmp_path):
    hide = "import sys, runpy; sys.modules['hf_uavdetr'] = None; runpy.run_path(sys.argv[1])"
    assert "Clone its repository" in python(hide, saved[1] / "load_hf_uavdetr.py", tmp_path=tmp_path).stderr


def test_special_initialisation_survives_transformers(saved):
    weights = load_file(saved[1] / "model.safetensors")
    kept = {name: value for name, value in weights.items() if "class_head" not in name and "offsets" not in name}
    save_file(kept, saved[1] / "model.safetensors", {"format": "pt"})
    for model in (tiny_detector()[0], AutoModelForObjectDetection.from_pretrained(saved[1])):
        assert_close(model.decoder.class_heads[0].bias.sigmoid(), torch.full((3,), 0.01))
        assert_close(model.decoder.layers[0].cross_attention.offsets.bias[:8:2], torch.arange(1.0, 5))
    with pytest.raises(InputError, match="are not in it"):
        Detector.from_pretrained(saved[1])


@pytest.mark.parametrize("names", [["boat", "Car"], ["person", "boat", "car"]])
@pytest.mark.parametrize("through_auto", [False, True])
def test_other_classes_keep_their_rows_by_name(saved, names, through_auto):
    old, folder = saved
    if through_auto:
        labels = {"id2label": dict(enumerate(names)), "label2id": {name: i for i, name in enumerate(names)}}
        new = AutoModelForObjectDetection.from_pretrained(folder, ignore_mismatched_sizes=True, **labels)
    else:
        new, _ = build_detector(str(folder), names)
    assert new.config.label2id == {name: index for index, name in enumerate(names)}
    car, boat = len(names) - 1, names.index("boat")
    for path in ("selection.class_head", "decoder.class_heads.1", "denoiser.label_embedding"):
        assert torch.equal(new.get_submodule(path).weight[car], old.get_submodule(path).weight[0])
    assert new.decoder.class_heads[1].bias[boat].sigmoid().item() == pytest.approx(0.01)


def test_the_query_count_can_change_only_where_queries_are_not_learned(saved, tmp_path):
    model = AutoModelForObjectDetection.from_pretrained(saved[1], num_queries=90)
    assert model(random_pixels(1, 3, 128, 128)).logits.shape == (1, 90, 3)
    for part in tiny_detector("dino-hybrid"):
        part.save_pretrained(tmp_path / "dino")
    with pytest.raises(InputError, match=r"\(30, 32\), where the model needs \(90, 32\)"):
        Detector.from_pretrained(tmp_path / "dino", num_queries=90)


def test_a_newer_format_is_refused(saved):
    config = saved[1] / "config.json"
    assert read_json(config)["format_version"] == 1
    config.write_text(config.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="update hf_uavdetr"):
        AutoModelForObjectDetection.from_pretrained(saved[1])


def test_the_pipeline_batches_mixed_sizes_and_rounds_its_boxes(saved, tmp_path):
    sizes = [(100, 80), (70, 150), (90, 90)]
    files = [str(write_image(tmp_path / f"{index}.png", size)) for index, size in enumerate(sizes)]
    batched = pipeline("object-detection", model=str(saved[1]))(files, threshold=0, batch_size=2)
    exact = Detector.from_pretrained(saved[1], bf16=False).predict(files, threshold=0)
    for found, expected in zip(batched, exact, strict=True):
        assert [item["label"] for item in found] == expected.labels
        assert abs(expected.boxes - [list(item["box"].values()) for item in found]).max() <= 0.501


def test_the_pipeline_reads_16_bit_images_as_the_detector_does(saved, tmp_path):
    counts = np.random.default_rng(0).integers(2264, 5208, (64, 80), dtype=np.uint16)
    Image.fromarray(counts).save(tmp_path / "raw.tif")
    expected = next(Detector.from_pretrained(saved[1], bf16=False).predict(counts, threshold=0)).scores
    detect = pipeline("object-detection", model=str(saved[1]))
    for source in (str(tmp_path / "raw.tif"), tmp_path / "raw.tif", Image.fromarray(counts), counts):
        assert [item["score"] for item in detect(source, threshold=0)] == pytest.approx(expected, abs=1e-5)


def test_the_pipeline_is_unchanged_for_other_models():
    model = YolosForObjectDetection(YolosConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1))
    detect = pipeline(
        "object-detection", model=model, image_processor=YolosImageProcessor(size={"height": 32, "width": 32})
    )
    assert detect.preprocess(Image.new("RGB", (8, 8)))["pixel_values"].shape == (1, 3, 32, 32)


def test_a_plain_trainer_script_trains_the_model(saved, tmp_path):
    model = AutoModelForObjectDetection.from_pretrained(saved[1])
    processor = AutoImageProcessor.from_pretrained(saved[1], size={"height": 64, "width": 64})
    entry = {"image_id": 0, "annotations": [{"bbox": [10, 10, 30, 20], "category_id": 1, "area": 600, "iscrowd": 0}]}
    inputs = processor(images=random_pixels(80, 100, 3).numpy(), annotations=entry, return_tensors="pt")
    samples = [{"pixel_values": inputs["pixel_values"][0], "labels": inputs["labels"][0]}] * 4

    def collate(batch):
        return {"pixel_values": torch.stack([x["pixel_values"] for x in batch]), "labels": [x["labels"] for x in batch]}

    options = {"learning_rate": 1e-3, "remove_unused_columns": False, "eval_do_concat_batches": False}
    args = TrainingArguments(tmp_path / "run", max_steps=80, use_cpu=True, **options)
    trainer = Trainer(model, args, collate, samples, samples)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < 0.8 * before


def test_labels_give_the_image_size_when_a_collator_drops_the_mask():
    model, processor = tiny_detector()
    entry = {"annotations": [{"bbox": [10, 10, 30, 20], "category_id": 1}]}
    inputs = processor(random_pixels(3, 64, 96), entry, pad_size={"height": 128, "width": 128})
    assert inputs["pixel_values"].shape[2:] == (128, 128)
    assert_close(model.eval()(inputs["pixel_values"], labels=inputs["labels"]).loss, model(**inputs).loss)
