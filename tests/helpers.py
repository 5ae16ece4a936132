import json

import torch
from PIL import Image

from hf_uavdetr import build_detector

TINY_BACKBONE = "timm/test_resnet"
TINY = {
    "hidden_size": 32,
    "num_heads": 2,
    "feedforward_size": 64,
    "encoder_layers": 1,
    "fusion_blocks": 1,
    "decoder_layers": 2,
    "num_queries": 30,
    "denoising_pairs": 8,
}
TINY_HYBRID = {"depths": [1, 1, 1, 1], "hidden_sizes": [8, 16, 32, 32], "head_dim": 16}
PRESETS = ["hdetr", "hdetr-small", "dino-hybrid", "dino-hybrid-tiny"]


def tiny_detector(preset="hdetr", labels=("car", "bus", "person"), **options):
    if "backbone" not in options:
        options |= {"backbone_config": TINY_HYBRID} if "hybrid" in preset else {"backbone": TINY_BACKBONE}
    options = {"size": {"scale": 1.0}, **TINY, **options}
    return build_detector(preset, list(labels), pretrained_backbone=False, **options)


def unsettle(model):
    """Move every weight off its start, where zeros would hide whole paths from a test."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    return model


def random_pixels(*shape):
    return torch.randint(0, 256, shape, dtype=torch.uint8)


def random_labels(*counts):
    return [
        {
            "class_labels": torch.randint(0, 3, (count,)),
            "boxes": torch.cat([0.2 + 0.6 * torch.rand(count, 2), 0.05 + 0.2 * torch.rand(count, 2)], 1),
        }
        for count in counts
    ]


def write_image(path, size=(100, 80), orientation=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    Image.fromarray(random_pixels(size[1], size[0], 3).numpy()).save(path, exif=exif)
    return path


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_visdrone(root, rows, name="a", size=(100, 80)):
    write_image(root / "images" / f"{name}.jpg", size)
    return write_text(root / "annotations" / f"{name}.txt", rows)


def write_coco(folder, boxes_by_image, categories=None, size=(100, 80)):
    """`boxes_by_image` holds a list of (category id, bbox) for each image."""
    images, annotations = [], []
    for index, boxes in enumerate(boxes_by_image):
        write_image(folder / f"{index}.jpg", size)
        images.append({"id": 10 + index, "file_name": f"{index}.jpg", "width": size[0], "height": size[1]})
        annotations += [{"image_id": 10 + index, "category_id": category, "bbox": box} for category, box in boxes]
    named = [{"id": key, "name": name} for key, name in (categories or {1: "car"}).items()]
    content = {"images": images, "annotations": annotations, "categories": named}
    return write_text(folder / "labels.json", json.dumps(content))


def voc_xml(objects, size=(100, 80)):
    """`objects` holds (name, corners, difficult)."""
    items = "".join(
        f"<object><name>{name}</name><difficult>{difficult}</difficult><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, (x0, y0, x1, y1), difficult in objects
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{items}</annotation>"


def read_json(path):
    return json.loads(path.read_text())


def refusal(capsys, status):
    """The one message of a command that refused."""
    error = capsys.readouterr().err
    assert status == 1
    assert "Traceback" not in error
    assert error.count("uavdetr: error:") == 1
    return error.partition("uavdetr: error:")[2]
