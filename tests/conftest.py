import os

os.environ["HF_HUB_OFFLINE"] = "1"  # before anything imports huggingface_hub: tests never reach the network

import json
import random

import pytest
import torch
from helpers import TINY, TINY_BACKBONE

from hf_uavdetr.data.synthetic import write_synthetic_dataset
from uavdetr_cli import main


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    write_synthetic_dataset(root, {"train": 8, "val": 5}, (160, 128))
    return root


@pytest.fixture(scope="session")
def train_flags(scenes):
    """The words of a quick `uavdetr train`, which later words override."""

    def flags(out, *words, steps=4):
        return [
            *("train", "--data", str(scenes), "--output_dir", str(out), "--max_steps", str(steps)),
            *("--backbone", TINY_BACKBONE, "--pretrained_backbone", "false", "--model_options", json.dumps(TINY)),
            *("--per_device_train_batch_size", "2", "--bf16", "false", "--eval_steps", "2", "--save_steps", "2"),
            *map(str, words),
        ]

    return flags


@pytest.fixture(scope="session")
def trained(tmp_path_factory, train_flags):
    """The folder of a tiny model that has learned the training scenes."""
    out = tmp_path_factory.mktemp("trained") / "model"
    options = ["--learning_rate", 3e-3, "--per_device_train_batch_size", 4, "--eval_steps", 0.5, "--save_steps", 0.5]
    assert main(train_flags(out, *options, steps=500)) == 0
    return out
