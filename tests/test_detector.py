import pytest
import timm
import torch
from helpers import PRESETS, random_labels, random_pixels, tiny_detector, unsettle
from torch.testing import assert_close
from transformers import (
    ConvNextConfig,
    ConvNextForImageClassification,
    Dinov2Config,
    Dinov2Model,
    SwinConfig,
    SwinModel,
)

from hf_uavdetr import InputError, build_detector
from hf_uavdetr.detector.geometry import Geometry
from hf_uavdetr.detector.loss import detection_losses
from hf_uavdetr.detector.matching import match
from hf_uavdetr.detector.structures import Predictions
from hf_uavdetr.detector.targets import Targets
from hf_uavdetr.ops.boxes import to_corners


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("bf16", [False, True])
def test_every_parameter_gets_a_gradient(preset, bf16):
    model = unsettle(tiny_detector(preset)[0])
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        outputs = model(random_pixels(2, 3, 256, 288), labels=random_labels(3, 5))
    outputs.loss.backward()
    assert outputs.pred_boxes.dtype == outputs.loss.dtype == torch.float32
    assert [name for name, weight in model.named_parameters() if weight.grad is None or not weight.grad.any()] == []


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("shape", [(1, 1), (33, 700), (250, 167)])
def test_any_input_size_runs(preset, shape):
    outputs = tiny_detector(preset)[0].eval()(random_pixels(1, 3, *shape))
    assert outputs.logits.isfinite().all()
    assert outputs.pred_boxes.isfinite().all()


@pytest.mark.parametrize("preset", PRESETS)
def test_a_result_does_not_depend_on_its_batch(preset):
    model, processor = tiny_detector(preset)
    unsettle(model).eval()
    images = [random_pixels(3, 70, 150), random_pixels(3, 190, 90), random_pixels(3, 70, 150)]
    sizes = [image.shape[1:] for image in images]
    together = processor.post_process_object_detection(model(**processor(images)), 0, sizes)
    for image, size, result in zip(images, sizes, together, strict=True):
        alone = processor.post_process_object_detection(model(**processor(image)), 0, [size])[0]
        assert_close(result, alone, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("preset", ["hdetr", "dino-hybrid"])
def test_padding_does_not_move_the_boxes_of_a_training_batch(preset):
    """Untrained heads return their anchors, whose centres must lie on the image's own grid of cells."""
    model, processor = tiny_detector(preset, num_queries=20)
    boxes = model(**processor([random_pixels(3, 64, 192), random_pixels(3, 192, 64)])).pred_boxes
    centers = boxes[..., :2] * torch.tensor([[[192, 64]], [[64, 192]]])
    assert_close(centers, (centers / 4).round() * 4, atol=1e-3, rtol=0)
    assert (boxes[..., :2] < 1).all()


def test_a_batch_of_empty_images_teaches_background_and_leaves_no_parameter_out():
    model, _ = tiny_detector()
    model(random_pixels(2, 3, 64, 64), labels=random_labels(0, 0)).loss.backward()
    assert (model.decoder.class_heads[-1].bias.grad > 0).all()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("preset", ["hdetr", "hdetr-small"])
def test_crowds_and_boxes_of_no_size_give_a_finite_gradient(preset):
    model, _ = tiny_detector(preset)
    labels = random_labels(2000, 2)
    labels[1]["boxes"][:, 2:] = torch.tensor([[0.1, 0.0], [0.0, 0.0]])
    decoded = []
    model.decoder.register_forward_hook(lambda _, inputs, output: decoded.append(output.boxes.shape[2]))
    model(random_pixels(2, 3, 192, 192), labels=labels).loss.backward()
    assert decoded == [30 + 2 * 8]
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_the_loss_has_every_term_with_and_without_denoising():
    for pairs, parts in ((8, ["", "_auxiliary", "_proposals", "_denoising"]), (0, ["", "_auxiliary", "_proposals"])):
        outputs = tiny_detector(denoising_pairs=pairs)[0](random_pixels(2, 3, 64, 64), labels=random_labels(2, 1))
        assert set(outputs.loss_dict) == {f"loss_{term}{part}" for term in ("class", "l1", "overlap") for part in parts}
        assert all(term > 0 for term in outputs.loss_dict.values())
        assert_close(outputs.loss, sum(outputs.loss_dict.values()))


def test_matching_and_loss_agree_with_transformers_deformable_detr():
    from transformers.loss.loss_deformable_detr import DeformableDetrHungarianMatcher, DeformableDetrImageLoss

    config = tiny_detector(overlap_loss="giou")[0].config
    labels = random_labels(4, 0, 9)
    logits, boxes = torch.randn(3, 20, 3), torch.stack([label["boxes"] for label in random_labels(20, 20, 20)])
    matcher = DeformableDetrHungarianMatcher(class_cost=2, bbox_cost=5, giou_cost=2)
    criterion = DeformableDetrImageLoss(matcher, 3, 0.25, ["labels", "boxes"])
    theirs = criterion({"logits": logits, "pred_boxes": boxes}, labels)

    predictions, targets = Predictions(logits[None], boxes[None]), Targets.from_labels(labels, 3)
    ours = detection_losses(predictions, targets, match(predictions, targets, config), config)
    expected = {"class": theirs["loss_ce"], "l1": 5 * theirs["loss_bbox"], "overlap": 2 * theirs["loss_giou"]}
    assert_close({name: term[0] / 13 for name, term in ours.items()}, expected)


def test_a_confident_box_in_an_ignored_region_adds_no_loss():
    config = tiny_detector()[0].config
    boxes = torch.tensor([[[[0.2, 0.2, 0.1, 0.1], [0.7, 0.7, 0.1, 0.1]]]])

    def class_loss(confidence, ignored):
        label = {"class_labels": torch.tensor([0]), "boxes": boxes[0, 0, :1], "ignore_boxes": torch.tensor(ignored)}
        targets = Targets.from_labels([label], 1)
        predictions = Predictions(torch.tensor([[[[0.0], [confidence]]]]), boxes)
        return detection_losses(predictions, targets, match(predictions, targets, config), config)["class"].item()

    quiet = class_loss(-30.0, [])
    assert class_loss(2.0, []) > quiet + 1
    assert class_loss(2.0, [[0.7, 0.7, 0.3, 0.3]]) == pytest.approx(quiet)
    assert class_loss(2.0, [[0.5, 0.5, 1.0, 1.0]]) == pytest.approx(quiet)  # the labelled object still counts
    assert class_loss(2.0, [[0.8, 0.7, 0.16, 0.3]]) > quiet + 1  # under a third of the box is covered


def test_later_layers_train_the_previous_box_head_and_no_earlier_one():
    """DINO's "look forward twice"."""
    model = unsettle(tiny_detector("dino-hybrid", decoder_layers=3)[0])
    model(random_pixels(2, 3, 64, 64)).pred_boxes.sum().backward()
    grads = [head[-1].weight.grad for head in model.decoder.box_heads]
    assert [grad is not None and bool(grad.any()) for grad in grads] == [False, True, True]


def test_the_query_filter_keeps_duplicates_out_in_training_and_inference():
    from torchvision.ops import box_iou

    for threshold, training in ((0.5, True), (0.5, False), (None, False)):
        model, _ = tiny_detector(query_filter_iou=threshold, anchor_size=0.2, num_queries=12)
        torch.nn.init.zeros_(model.selection.class_head.weight)
        model.selection.class_head.register_forward_hook(  # neighbouring tokens of the finest level rank first
            lambda _, inputs, output: output - 0.01 * torch.arange(output.shape[1])[:, None]
        )
        corners = to_corners(model.train(training)(random_pixels(2, 3, 160, 160)).pred_boxes[0])
        assert (box_iou(corners, corners).triu(1).max() <= 0.5) == (threshold is not None)


def test_small_anchors_and_the_border_are_usable_only_in_a_pixel_unit():
    sizes = torch.tensor([[1360, 765]])
    for unit, size, expected in ((None, 0.005, False), (256, 0.03, True)):
        _, usable = Geometry(sizes, (765, 1360), (8, 16, 32), unit).anchors(size)
        assert usable[0, 0] == expected


def test_a_bfloat16_model_keeps_float32_geometry():
    model, _ = tiny_detector()
    boxes = model.eval().to(torch.bfloat16)(random_pixels(1, 3, 96, 1333)).pred_boxes
    centers = boxes[..., 0] * 1333
    assert_close(centers, (centers / 4).round() * 4, atol=1e-2, rtol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class_labels": torch.tensor([90])}, "classes are 0 to 2"),
        ({"boxes": torch.tensor([[30.0, 40.0, 8.0, 8.0]])}, "fractions"),
        ({"boxes": torch.tensor([[0.5, 0.5, -0.1, 0.1]])}, "negative"),
    ],
)
def test_bad_labels_are_named(change, message):
    with pytest.raises(InputError, match=message):
        tiny_detector()[0](random_pixels(1, 3, 64, 64), labels=[random_labels(1)[0] | change])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"num_querys": 5}, "Did you mean num_queries"), ({"denoising_noise": "x"}, "adversarial, dino")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        tiny_detector(**options)


@pytest.mark.parametrize("encoder", ["hybrid", "deformable"])
@pytest.mark.parametrize(
    "backbone",
    [
        "hybrid-tiny",
        "timm/test_efficientnet",
        "timm/test_convnext",
        "timm/test_vit",
        "timm/swin_tiny_patch4_window7_224",
    ],
)
def test_any_backbone_fits_either_encoder_and_survives_saving(backbone, encoder, tmp_path):
    model, _ = tiny_detector(backbone=backbone, encoder=encoder)
    pixels = random_pixels(2, 3, 100, 170)
    assert model(pixels, labels=random_labels(1, 2)).loss.isfinite()
    model.eval().save_pretrained(tmp_path)
    assert_close(type(model).from_pretrained(tmp_path)(pixels).logits, model(pixels).logits)


@pytest.mark.parametrize(
    "source",
    [
        lambda: ConvNextForImageClassification(ConvNextConfig(hidden_sizes=[8, 8, 16, 16], depths=[1] * 4)),
        lambda: SwinModel(SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4)),
        lambda: Dinov2Model(Dinov2Config(hidden_size=16, num_hidden_layers=3, num_attention_heads=2)),
    ],
    ids=["convnext", "swin", "dinov2"],
)
def test_a_transformers_backbone_brings_its_weights(source, tmp_path):
    original = unsettle(source())
    original.save_pretrained(tmp_path / "backbone")
    model, _ = build_detector("hdetr-small", ["car"], backbone=str(tmp_path / "backbone"))
    largest = max(original.base_model.parameters(), key=torch.numel)
    assert any(torch.equal(largest, weight) for weight in model.backbone.parameters())
    pixels = random_pixels(1, 3, 230, 250)
    model.eval().save_pretrained(tmp_path / "detector")
    assert_close(type(model).from_pretrained(tmp_path / "detector")(pixels).logits, model(pixels).logits)


def test_a_timm_backbone_brings_its_weights_and_its_norms_statistics(monkeypatch):
    create, published = timm.create_model, {}

    def create_with_weights(name, pretrained=False, **options):
        model = create(name, **options)
        if pretrained:
            unsettle(model)(torch.randn(2, 3, 64, 64))
            published.update({key: value.clone() for key, value in model.state_dict().items()})
        return model

    monkeypatch.setattr(timm, "create_model", create_with_weights)
    model, _ = build_detector("hdetr", ["car"], backbone="timm/test_resnet")
    assert_close(dict(model.backbone.model._backbone.state_dict()), published)


def test_frozen_backbone_parts_stay_frozen_after_loading(tmp_path):
    model, _ = tiny_detector(freeze_backbone_norm=True, frozen_backbone_layers=["layer1"])
    model.save_pretrained(tmp_path)
    model = type(model).from_pretrained(tmp_path).train()
    before = {name: value.clone() for name, value in model.backbone.state_dict().items()}
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    unsettle(model.decoder), unsettle(model.selection)
    model(random_pixels(2, 3, 64, 64), labels=random_labels(2, 2)).loss.backward()
    optimizer.step()
    changed = [name for name, value in model.backbone.state_dict().items() if not torch.equal(value, before[name])]
    assert changed
    assert [name for name in changed if "layer1" in name or "bn" in name or "running" in name] == []
