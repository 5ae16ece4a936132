import numpy as np
import pytest
import torch
from helpers import random_pixels, write_image
from PIL import Image, ImageOps
from torch.testing import assert_close

from hf_uavdetr import InputError, UavDetrImageProcessor, decode_image
from hf_uavdetr.data.augmentation import Augmentation
from hf_uavdetr.detector.modeling import UavDetrOutput
from hf_uavdetr.processing.annotations import Annotations
from hf_uavdetr.processing.decoding import upright_size


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_images_are_turned_as_a_viewer_shows_them(tmp_path, orientation, suffix):
    path = write_image(tmp_path / f"a{suffix}", (30, 20), orientation)
    shown = ImageOps.exif_transpose(Image.open(path))
    assert shown.size == upright_size(path) == ((20, 30) if orientation > 4 else (30, 20))
    for source in (path, Image.open(path), {"path": None, "bytes": path.read_bytes()}):
        assert np.array_equal(decode_image(source).permute(1, 2, 0), shown)


def test_one_picture_in_every_form_decodes_alike(tmp_path):
    grey = random_pixels(20, 30).numpy()
    picture = Image.fromarray(grey)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    forms = [picture.convert(mode) for mode in ("L", "LA", "RGB", "RGBA", "CMYK", "P")]
    forms += [grey, grey / 255, grey.astype(np.int64), np.dstack([grey] * 3), tmp_path / "deep.png"]
    forms += [torch.from_numpy(grey).expand(3, -1, -1), grey[:, ::-1].copy()[:, ::-1]]
    for form in forms:
        assert np.array_equal(decode_image(form), np.stack([grey] * 3))


def test_sensor_counts_are_stretched_and_not_clipped(tmp_path):
    Image.fromarray(np.linspace(2264, 5208, 256).round().astype(np.uint16)[None]).save(tmp_path / "raw.tif")
    assert decode_image(tmp_path / "raw.tif")[0, 0].tolist() == list(range(256))


@pytest.mark.parametrize(
    ("size", "shape"),
    [
        ({"shortest_edge": 800, "longest_edge": 1333}, (750, 1333)),
        ({"max_height": 200, "max_width": 1000}, (200, 356)),
        ({"height": 448, "width": 448}, (448, 448)),
        ({"scale": 0.5}, (540, 960)),
    ],
)
def test_a_saved_policy_scales_images_and_boxes_round_trip_through_padding(size, shape, tmp_path):
    UavDetrImageProcessor(size).save_pretrained(tmp_path)
    processor = UavDetrImageProcessor.from_pretrained(tmp_path)
    images = [random_pixels(3, 1080, 1920), random_pixels(3, 900, 300)]
    boxes = [[1900.5, 1060, 19.5, 20], [250, 800, 20, 30.25]]
    inputs = processor(images, [{"image_id": 7, "annotations": [{"bbox": box, "category_id": 1}]} for box in boxes])
    assert inputs["pixel_mask"][0].sum() == shape[0] * shape[1]
    assert inputs["pixel_mask"][0, : shape[0], : shape[1]].all()
    assert not (inputs["pixel_values"] * (1 - inputs["pixel_mask"][:, None])).any()
    perfect = UavDetrOutput(logits=torch.ones(2, 1, 2), pred_boxes=torch.stack([x["boxes"] for x in inputs["labels"]]))
    results = processor.post_process_object_detection(perfect, 0.5, [(1080, 1920), (900, 300)])
    for result, (left, top, width, height) in zip(results, boxes, strict=True):
        assert_close(result["boxes"], torch.tensor([[left, top, left + width, top + height]]), atol=1e-3, rtol=0)


def test_crowds_become_ignored_regions():
    objects = [{"bbox": [0, 0, 10, 10], "category_id": 0, "iscrowd": crowd} for crowd in (0, 1)]
    label = UavDetrImageProcessor()(random_pixels(3, 20, 20), {"annotations": objects})["labels"][0]
    assert label["boxes"].tolist() == label["ignore_boxes"].tolist() == [[0.25, 0.25, 0.5, 0.5]]


def test_post_processing_gives_one_label_a_box_and_has_no_cap():
    logits = torch.tensor([3.0, 4.0]).repeat(1, 1500, 1)
    outputs = UavDetrOutput(logits=logits, pred_boxes=torch.rand(1, 1500, 4))
    (result,) = UavDetrImageProcessor().post_process_object_detection(outputs, 0.5, [(100, 100)])
    assert result["labels"].tolist() == [1] * 1500


def test_unknown_options_and_policies_are_refused():
    with pytest.raises(InputError, match="shortest_edge and longest_edge"):
        UavDetrImageProcessor({"edge": 5})
    with pytest.raises(InputError, match="no option sise"):
        UavDetrImageProcessor()(random_pixels(3, 8, 8), sise=5)


@pytest.mark.parametrize("crop_size", [0, 64])
def test_augmented_boxes_stay_on_their_objects(crop_size):
    image = torch.zeros(3, 200, 300, dtype=torch.uint8)
    image[:, 120:140, 200:232] = 255
    annotations = Annotations(torch.tensor([[200.0, 120, 232, 140]]), torch.tensor([0]), torch.tensor([False]))
    seen = 0
    for _ in range(60):
        pixels, moved = Augmentation(crop_size, 0.3, 0.5)(image, annotations, (150, 225))
        height, width = pixels.shape[1:]
        rows, columns = (pixels[0] > 127).nonzero().T
        if len(rows) > 30:
            expected = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).float()
            clipped = moved.corners[0].clamp(min=0).minimum(torch.tensor([width, height] * 2))
            assert_close(clipped, expected, atol=1.0, rtol=0)
            seen += 1
    assert seen > 45
