import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import read_json, refusal, write_coco, write_image, write_text
from PIL import Image
from torchvision.ops import box_iou
from transformers import pipeline

from hf_uavdetr import Detector, InputError, load_detection_dataset
from hf_uavdetr.ops.boxes import corners_from_coco
from uavdetr_cli import main


@pytest.fixture(scope="module")
def detector(trained):
    return Detector.from_pretrained(trained, bf16=False)


def test_the_stock_pipeline_finds_objects_at_its_default_threshold(trained, scenes):
    detect = pipeline("object-detection", model=str(trained))
    right = objects = detections = 0
    for row in load_detection_dataset(scenes)["train"]:
        boxes = torch.tensor([list(item["box"].values()) for item in detect(row["image"]["path"])]).reshape(-1, 4)
        right += (box_iou(corners_from_coco(row["objects"]["bbox"]), boxes) > 0.5).any(1).sum()
        objects, detections = objects + len(row["objects"]["bbox"]), detections + len(boxes)
    assert 2 * right / (objects + detections) > 0.5


def test_an_object_gets_the_same_box_in_a_crop_and_in_a_frame(detector, scenes):
    scene = Image.open(scenes / "train/synthetic_0000.jpg")
    results = []
    for size, corner in (((256, 256), (48, 64)), ((1280, 768), (768 + 48, 256 + 64))):
        canvas = Image.new("RGB", size, (95, 120, 70))
        canvas.paste(scene, corner)
        results.append(torch.from_numpy(next(detector.predict(canvas, 0.3)).boxes) - torch.tensor(corner * 2))
    in_crop, in_frame = results[0][:3], results[1]
    assert len(in_crop) == 3
    assert box_iou(in_crop, in_frame).amax(1).min() > 0.85


def test_every_kind_of_source_gives_the_same_boxes(detector, scenes, tmp_path):
    picture = Image.open(scenes / "train/synthetic_0000.jpg")
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.rotate(90, expand=True).save(tmp_path / "turned.PNG", exif=exif)
    array = np.asarray(picture)
    first, *others = detector.predict([picture, array, array[None], tmp_path, str(tmp_path / "turned.PNG")])
    assert len(first) > 0
    assert len(others) == 4
    for other in others:
        assert (other.width, other.height, other.labels) == (first.width, first.height, first.labels)
        assert np.allclose(other.boxes, first.boxes, atol=1e-3)


def test_prediction_streams(detector):
    def endless():
        while True:
            yield np.zeros((64, 48, 3), np.uint8)

    assert next(detector.predict(endless())).width == 48
    with pytest.raises(InputError, match="no such file"):
        next(detector.predict("absent.jpg"))


def test_predict_writes_json_and_pictures_and_reports_a_corrupt_file(trained, scenes, tmp_path, capsys):
    flight, out = tmp_path / "flight", tmp_path / "out"
    for folder in ("a", "b"):
        (flight / folder).mkdir(parents=True)
        shutil.copy(scenes / "train/synthetic_0000.jpg", flight / folder / "x.jpg")
    write_image(flight / "a/x.png", orientation=6)
    write_text(flight / "a/broken.jpg", "no")
    words = ["predict", str(trained), str(flight), "--json", "--out", str(out)]
    assert main(words) == 1
    printed = capsys.readouterr()
    assert "broken.jpg" in printed.err
    assert printed.out == (out / "predictions.jsonl").read_text()
    first, turned, _ = map(json.loads, printed.out.splitlines())
    assert (first["image"], first["width"], first["height"]) == (str(flight / "a/x.jpg"), 160, 128)
    assert set(first["detections"][0]) == {"label", "score", "box"}
    assert Image.open(out / "a/x.png.jpg").size == (turned["width"], turned["height"]) == (80, 100)
    assert not Image.open(out / "a/x.png.jpg").getexif()
    assert (out / "b/x.jpg").exists()
    assert "not an empty folder" in refusal(capsys, main(words))
    assert "cannot be opened" in refusal(capsys, main(["predict", str(flight), str(flight)]))


def test_evaluate_repeats_the_runs_scores_and_matches_classes_by_name(trained, scenes, tmp_path, capsys):
    shutil.copytree(scenes / "val", tmp_path / "val")
    labels = read_json(tmp_path / "val/labels.json")
    for item in labels["categories"]:
        item["id"], item["name"] = 10 - item["id"], item["name"].title()
    for item in labels["annotations"]:
        item["category_id"] = 10 - item["category_id"]
    write_text(tmp_path / "val/labels.json", json.dumps(labels))
    assert main(["evaluate", "--data", str(tmp_path), "--model", str(trained), "--json"]) == 0
    scores, kept = json.loads(capsys.readouterr().out), read_json(trained / "metrics.json")
    assert list(scores) == ["coco", "dense"]
    assert scores["coco"]["ap50"] == pytest.approx(kept["coco"]["ap50"], abs=0.05)  # the run was in float32
    assert main(["evaluate", "--data", str(tmp_path), "--model", str(trained)]) == 0
    assert f"{scores['coco']['ap50']:.3f}" in capsys.readouterr().out

    write_coco(tmp_path / "other", [[(1, [1, 2, 3, 4])]], {1: "boat"})
    message = refusal(capsys, main(["evaluate", "--data", str(tmp_path / "other"), "--model", str(trained)]))
    assert "Model: car, bus, person. Data: boat." in message


def test_the_demo_says_that_its_scenes_are_synthetic_and_draws_them(trained, tmp_path, capsys):
    assert main(["demo", "--model", str(trained), "--out", str(tmp_path), "--minutes", "0.02"]) == 0
    assert "synthetic scenes" in capsys.readouterr().err
    assert len(list(tmp_path.glob("pipeline-*.jpg"))) == 4


def test_help_does_not_import_torch():
    code = "import sys, uavdetr_cli\ntry: uavdetr_cli.main(['--help'])\nfinally: print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("False\n")
