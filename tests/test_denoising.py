import pytest
import torch
from helpers import PRESETS, random_labels, random_pixels, tiny_detector, unsettle
from torch.testing import assert_close
from torchvision.ops import box_iou

from hf_uavdetr.detector.denoising import adversarial_noise, dino_noise
from hf_uavdetr.detector.geometry import Geometry
from hf_uavdetr.detector.structures import Queries
from hf_uavdetr.detector.targets import Targets
from hf_uavdetr.ops.boxes import to_corners

BOXES = torch.tensor([0.5, 0.5, 0.1, 0.2]).expand(4000, 4)


def denoise(*counts, **options):
    model, _ = tiny_detector(**options)
    targets = Targets.from_labels(random_labels(*counts), 3)
    return model.denoiser(targets, Geometry(torch.full((len(counts), 2), 64), (64, 64), (8, 16, 32), None)), targets


@pytest.mark.parametrize(("negative", "low", "high"), [(False, 0, 0.25), (True, 0.25, 0.5)])
def test_adversarial_noise_is_equations_5_and_6(negative, low, high):
    noisy = adversarial_noise(BOXES, torch.tensor(negative), torch.ones(2))
    lambdas = (noisy[:, 2:] / BOXES[:, 2:] - 1) * 2 / 0.5
    assert torch.equal(noisy[:, :2], BOXES[:, :2])
    assert (lambdas.abs().min().item(), lambdas.abs().max().item()) == pytest.approx((low, high), abs=2e-3)
    assert (lambdas > 0).float().mean() == pytest.approx(0.5, abs=0.03)


def test_dino_noise_has_its_known_statistics():
    positives, negatives = (dino_noise(BOXES, torch.tensor(kind), torch.ones(2)) for kind in (False, True))
    assert box_iou(to_corners(positives), to_corners(BOXES[:1])).median() == pytest.approx(0.38, abs=0.02)
    assert (negatives[:, 2:] < 0).any(1).float().mean() == pytest.approx(7 / 16, abs=0.03)


def test_groups_are_sized_for_each_image_and_weigh_as_much_as_its_objects():
    noisy, _ = denoise(0, 3, 20)
    objects, weights = noisy.assignment.objects[0], noisy.assignment.weights
    assert_close((weights * (objects >= 0)).sum(1), torch.tensor([0.0, 3.0, 20.0]))
    assert (objects[:, 8:] == -1).all()
    assert sorted(objects[1, :6].tolist()) == [0, 0, 1, 1, 2, 2]
    assert noisy.groups[1].tolist() == [0, 0, 0, 1, 1, 1, 2, 2] * 2
    assert len(set(objects[2, :8].tolist())) == 8


def test_labels_are_redrawn_at_the_configured_rate():
    noisy, targets = denoise(1, denoising_pairs=2000)
    true_row = noisy.queries.content[0].unique(dim=0, return_counts=True)[1].max()
    assert targets.counts.item() == 1
    assert true_row / 4000 == pytest.approx(1 - 0.3 * 2 / 3, abs=0.02)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_denoising_group_influences_neither_matching_queries_nor_other_groups(preset):
    model = unsettle(tiny_detector(preset)[0])
    pixels, labels = random_pixels(2, 3, 96, 96), random_labels(2, 2)
    first_group = torch.tensor([0, 1, 8, 9])

    def decode(disturbance):
        def disturb(module, inputs, noisy):
            content, boxes = (part.clone() for part in noisy.queries)
            content[:, first_group] += disturbance * torch.linspace(-1, 1, 32)
            boxes[:, first_group] += 0.1 * disturbance
            return noisy._replace(queries=Queries(content, boxes))

        outputs = []
        with (
            model.denoiser.register_forward_hook(disturb),
            model.decoder.register_forward_hook(lambda _, inputs, output: outputs.append(torch.cat(output, -1))),
        ):
            torch.manual_seed(1)
            model(pixels, labels=labels)
        return outputs[0]

    changed = (decode(0) - decode(1)).abs().amax((0, 1, 3)) > 1e-5
    assert changed.nonzero().flatten().tolist() == first_group.tolist()
