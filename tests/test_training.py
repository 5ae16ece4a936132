import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from helpers import TINY, TINY_HYBRID, read_json, refusal, tiny_detector, unsettle, write_coco, write_visdrone
from safetensors.torch import load_file
from torch.testing import assert_close
from transformers import SwinConfig, SwinModel, TrainerCallback, TrainerControl, TrainerState

from hf_uavdetr import Detector, InputError, load_detection_dataset
from hf_uavdetr.data.augmentation import Augmentation
from hf_uavdetr.engine.arguments import FinetuneArguments, RunArguments
from hf_uavdetr.engine.averaging import WeightAverage
from hf_uavdetr.engine.detection_trainer import DetectionTrainer
from hf_uavdetr.engine.recipes import parse_arguments
from hf_uavdetr.engine.schedule import UNLIMITED_STEPS, Schedule
from hf_uavdetr.errors import DivergedError
from hf_uavdetr.evaluation.protocols import score
from uavdetr_cli import main

ROOT = Path(__file__).parents[1]
RECIPES = sorted((ROOT / "training/recipes").glob("*.yaml"))


def make_trainer(scenes, out, model=None, **options):
    fresh, processor = tiny_detector("hdetr-small", ("car", "bus", "person"))
    defaults = {"max_steps": 4, "per_device_train_batch_size": 2, "learning_rate": 1e-3, "bf16": False}
    defaults |= {"eval_strategy": "no", "save_strategy": "no"}
    args = FinetuneArguments(output_dir=str(out), **defaults | options)
    splits = load_detection_dataset(scenes)
    return DetectionTrainer(
        model or fresh, args, processor, Augmentation(), train_dataset=splits["train"], eval_dataset=splits["val"]
    )


def test_a_run_learns_and_leaves_a_complete_folder(trained):
    files = {file.name for file in trained.iterdir() if file.is_file()}
    assert files == {
        *("config.json", "model.safetensors", "preprocessor_config.json", "load_hf_uavdetr.py"),
        *("metrics.json", "log.json", "predictions.jpg"),
    }
    metrics, log = read_json(trained / "metrics.json"), read_json(trained / "log.json")
    assert metrics["coco"]["ap50"] > 0.4
    assert metrics["coco"]["ap"] == max(entry["eval_ap"] for entry in log if "eval_ap" in entry)
    terms = [value for name, value in log[0].items() if name.startswith("loss_")]
    assert len(terms) == 12
    assert sum(terms) == pytest.approx(log[0]["loss"], rel=1e-4)


def test_the_script_runs_under_accelerate_launch(train_flags, tmp_path):
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes=1", ROOT / "training/finetune.py"]
    result = subprocess.run([*launch, *train_flags(tmp_path / "out")[1:]], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "backbone starts from random weights" in result.stderr
    assert read_json(tmp_path / "out/metrics.json")["steps"] == 4


def test_two_processes_score_each_of_five_images_once(scenes, trained, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    world = {**os.environ, "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    words = ["--data", scenes, "--model", trained, "--output_dir", tmp_path, "--max_steps", 1, "--bf16", "false"]
    words += ["--per_device_train_batch_size", 2, "--use_cpu", "true", "--ddp_backend", "gloo", "--ddp_timeout", 120]
    command = [sys.executable, ROOT / "training/finetune.py", *map(str, words)]
    ranks = [subprocess.Popen(command, env=world | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"]
    assert [rank.wait(timeout=240) for rank in ranks] == [0, 0]
    assert read_json(tmp_path / "log.json")[-1]["epoch"] == 0.5  # two processes took four of the eight images
    candidates = Detector.from_pretrained(tmp_path, bf16=False).candidates(scenes / "val")
    alone = score(load_detection_dataset(scenes)["val"], candidates, ["car", "bus", "person"])
    assert read_json(tmp_path / "metrics.json")["coco"]["ap"] == pytest.approx(alone["ap"], abs=1e-4)


def test_one_process_on_several_gpus_is_refused(monkeypatch):
    monkeypatch.setattr(RunArguments, "n_gpu", 2)
    with pytest.raises(InputError, match="accelerate launch"):
        RunArguments()


def test_awkward_data_trains(train_flags, tmp_path):
    crowd = [(5, [index % 50 * 2, index // 50 * 2, 2, 2]) for index in range(2000)]
    images = [[], [], crowd, [(1, [5, 5, 20, 0]), (90, [10, 10, 20, 20])]]
    write_coco(tmp_path / "data", images, {1: "a", 5: "b", 90: "c"})
    words = ["--data", tmp_path / "data", "--train_sampling_strategy", "sequential"]
    assert main(train_flags(tmp_path / "out", *words)) == 0
    assert read_json(tmp_path / "out/metrics.json")["split"] == "train"
    assert Detector.from_pretrained(tmp_path / "out").model.config.class_names == ["a", "b", "c"]


def test_bad_input_stops_the_run_before_anything_is_written(train_flags, tmp_path, capsys):
    out, data = tmp_path / "out", tmp_path / "data"

    def refused(*words):
        message = refusal(capsys, main(train_flags(out, *words)))
        assert not out.exists()
        return message

    assert "no such folder" in refused("--data", data)
    assert "Did you mean learning_rate" in refused("--learning_rat", "1")
    assert "not valid JSON" in refused("--size", "{scale: 1}")
    assert "timm has no model" in refused("--backbone", "timm/resnet19")
    assert "crop_size" in refused("--model", "hdetr", "--crop_size", "64")
    labels = write_visdrone(data, "1,2,3\n")
    assert "a.txt, line 1" in refused("--data", data)
    labels.write_text("5,6,7,8,1,4,0,0\n")
    image = data / "images/a.jpg"
    image.write_bytes(image.read_bytes()[:-2000])
    assert "a.jpg: cannot be read" in refused("--data", data)

    out.mkdir()
    (out / "notes.txt").write_text("mine")
    assert "not an empty folder" in refusal(capsys, main(train_flags(out)))
    assert [file.read_text() for file in out.iterdir()] == ["mine"]


def test_a_non_finite_loss_stops_the_run_and_spares_the_last_checkpoint(scenes, tmp_path):
    class Poison(TrainerCallback):
        def on_step_begin(self, args, state, control, model, **_):
            if state.global_step == 2:
                model.encoder.neck[0][0].weight.data.fill_(torch.nan)

    trainer = make_trainer(scenes, tmp_path, max_steps=8, save_strategy="steps", save_steps=2, save_total_limit=1)
    trainer.add_callback(Poison())
    with pytest.raises(DivergedError, match="checkpoint-2"):
        trainer.train()
    assert [file.name for file in tmp_path.iterdir()] == ["checkpoint-2"]
    assert all(weight.isfinite().all() for weight in load_file(tmp_path / "checkpoint-2/model.safetensors").values())


def test_the_best_model_is_kept_and_not_the_last(scenes, tmp_path):
    options = {"eval_strategy": "steps", "eval_steps": 2, "save_strategy": "steps", "save_steps": 2}
    trainer = make_trainer(scenes, tmp_path, max_steps=6, **options)
    scores, real = iter([0.1, 0.3, 0.2]), trainer.compute_metrics
    trainer.compute_metrics = lambda prediction: real(prediction) | {"ap": next(scores)}
    trainer.train()
    best = load_file(tmp_path / "checkpoint-4/model.safetensors")
    assert_close(load_file(tmp_path / "model.safetensors"), best, rtol=0, atol=0)
    assert_close(dict(trainer.model.state_dict()), best, rtol=0, atol=0)


@pytest.mark.parametrize("variant", ["adamw", "adabelief", "swin"])
def test_a_resumed_run_equals_an_unbroken_one(train_flags, tmp_path, variant):
    words = ["--save_steps", 4, "--eval_steps", 4, "--optim", "adabelief" if variant == "adabelief" else "adamw_torch"]
    if variant == "swin":  # whose weights transformers renames on saving
        SwinModel(SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4)).save_pretrained(tmp_path / "swin")
        words += ["--backbone", tmp_path / "swin", "--pretrained_backbone", "true"]
    assert main(train_flags(tmp_path / "whole", *words, steps=8)) == 0
    resume = ["--resume_from_checkpoint", tmp_path / "whole/checkpoint-4"]
    assert main(train_flags(tmp_path / "resumed", *words, *resume, steps=8)) == 0
    for name in ("model.safetensors", "training_weights.safetensors"):
        assert_close(*(load_file(tmp_path / run / "checkpoint-8" / name) for run in ("whole", "resumed")))


def test_accumulation_gives_the_gradient_of_the_whole_batch(scenes, tmp_path):
    results = []
    for batch, accumulation in ((4, 1), (1, 4)):
        torch.manual_seed(0)
        model = unsettle(tiny_detector("hdetr-small", denoising_pairs=0)[0])
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.register_forward_pre_hook(lambda norm, _: setattr(norm, "training", False))
        options = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
        options |= {"optim": "sgd", "max_grad_norm": 0, "learning_rate": 1.0, "warmup_steps": 0, "max_steps": 1}
        make_trainer(scenes, tmp_path / str(batch), model, **options).train()
        results.append(dict(model.state_dict()))
    assert_close(*results, atol=1e-4, rtol=1e-3)


def test_evaluation_is_the_same_at_any_batch_size_and_keeps_little(scenes, trained, tmp_path):
    results = []
    for batch in (1, 4):
        model = Detector.from_pretrained(trained).model
        trainer = make_trainer(scenes, tmp_path, model, per_device_eval_batch_size=batch)
        metrics = trainer.evaluate()
        results.append([metrics["eval_loss"], metrics["eval_ap"]])
    assert results[0] == pytest.approx(results[1], rel=1e-3)
    assert trainer.predict(trainer.eval_dataset).predictions.shape == (5, 500, 6)


def test_groups_have_their_own_rates_and_norms_no_decay(scenes, tmp_path):
    trainer = make_trainer(scenes, tmp_path, backbone_learning_rate=1e-5)
    settings = {
        id(p): (g["lr"], g["weight_decay"]) for g in trainer.create_optimizer().param_groups for p in g["params"]
    }
    model = trainer.model
    assert len(settings) == len(list(model.parameters()))
    assert settings[id(next(model.backbone.parameters()))] == (1e-5, 1e-4)
    assert settings[id(model.decoder.class_heads[0].weight)] == (1e-3, 1e-4)
    assert settings[id(model.decoder.norm.weight)] == (1e-3, 0)


def test_adabelief_takes_full_steps_on_small_gradients(scenes, tmp_path):
    trainer = make_trainer(scenes, tmp_path, optim="adabelief", adam_epsilon=1e-8, weight_decay=0)
    optimizer, weight = trainer.create_optimizer(), trainer.model.decoder.norm.bias
    weight.grad = torch.full_like(weight, 1e-5)
    optimizer.step()
    # After one step m = 0.1 g and s = 0.001 (0.9 g)^2, which the bias corrections turn into g / (0.9 g).
    assert_close(weight.detach(), torch.full_like(weight, -1e-3 / 0.9), rtol=1e-2, atol=0)


def test_the_weight_average_is_applied_only_for_a_while():
    model = torch.nn.Linear(1, 1)
    torch.nn.init.zeros_(model.weight)
    average = WeightAverage(model, 0.9)
    average.start_from_model()
    torch.nn.init.ones_(model.weight)
    for _ in range(2):
        average.on_step_end(None, TrainerState(global_step=1000), TrainerControl())
    with average.applied():
        assert model.weight.item() == pytest.approx(0.19)
    assert model.weight.item() == 1


def rates(steps, total, **options):
    optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
    schedule = Schedule(optimizer, RunArguments(**options), total)
    seen = []
    for _ in range(steps):
        seen.append(schedule.get_last_lr()[0])
        optimizer.step(), schedule.step()
    return seen


def test_a_time_budget_holds_the_whole_schedule(monkeypatch):
    clock = iter(range(0, 10**6, 6))
    options = {"warmup_steps": 0.2, "max_minutes": 1}
    with monkeypatch.context() as patch:
        patch.setattr("hf_uavdetr.engine.schedule.time", type("Clock", (), {"monotonic": lambda: next(clock)}))
        seen = rates(10, UNLIMITED_STEPS, **options)
    assert seen == pytest.approx([0.5, 1, 0.875, 0.75, 0.625, 0.5, 0.375, 0.25, 0.125, 0], abs=1e-4)


def test_the_papers_step_schedule():
    seen = rates(10, 10, lr_scheduler_type="constant", lr_drop_at=0.8, warmup_steps=0)
    assert seen == pytest.approx([1] * 8 + [0.1] * 2)


def test_max_minutes_ends_the_run_with_its_rate_decayed(train_flags, tmp_path):
    words = ["--max_minutes", 0.05, "--eval_steps", 0.5, "--save_steps", 0.5, "--logging_steps", 1]
    start = time.monotonic()
    assert main(train_flags(tmp_path, *words, steps=-1)) == 0
    assert time.monotonic() - start >= 3
    seen = [entry["learning_rate"] for entry in read_json(tmp_path / "log.json") if "learning_rate" in entry]
    assert seen[-1] < max(seen)
    last = tmp_path / f"checkpoint-{len(seen)}"
    assert torch.load(last / "scheduler.pt")["elapsed"] >= 3


def test_flags_override_a_recipe(tmp_path):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("data: x\nlearning_rate: 1e-4\neval_strategy: no\nmodel_options: {a: 1, b: 2}\nseed: 1\n")
    words = [str(recipe), "--output_dir", "y", "--seed", "2", "--model_options", '{"b": 3}']
    args = parse_arguments(FinetuneArguments, words)
    assert (args.learning_rate, args.eval_strategy, args.seed) == (1e-4, "no", 2)
    assert args.model_options == {"a": 1, "b": 3}


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.stem)
def test_every_recipe_takes_a_step(recipe, tmp_path):
    for split in ("train", "val", "test"):
        write_visdrone(tmp_path / "data" / split, "5,6,20,20,1,4,0,0")
    words = [recipe, "--data", tmp_path / "data", "--output_dir", tmp_path / "out", "--max_steps", 1]
    if "simmim" in recipe.name:
        words = ["pretrain", *words, "--crop_size", 64, "--model_options", json.dumps(TINY_HYBRID)]
    else:
        options = TINY | ({"backbone_config": TINY_HYBRID} if "hybrid" in recipe.name else {})
        words = ["train", *words, "--pretrained_backbone", "false", "--model_options", json.dumps(options)]
        words += ["--size", '{"height": 64, "width": 96}', "--save_strategy", "no"]
    assert main(list(map(str, words))) == 0
    assert read_json(tmp_path / "out/log.json")[0]["grad_norm"] > 0
