import itertools

import pytest
import torch
import torchvision.ops as reference
from torch.testing import assert_close

from hf_uavdetr.detector.loss import focal_terms
from hf_uavdetr.detector.query_selection import filter_queries
from hf_uavdetr.ops.assignment import assign
from hf_uavdetr.ops.boxes import complete_iou, generalized_iou, to_centers, to_corners
from hf_uavdetr.ops.deformable_attention import by_gathering, by_grid_sample
from hf_uavdetr.ops.pixels import normalize, to_bytes
from hf_uavdetr.ops.windows import merge_windows, split_windows


def random_corners(count):
    return to_corners(torch.cat([50 * torch.rand(count, 2), 2 + 30 * torch.rand(count, 2)], 1))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(generalized_iou, reference.generalized_box_iou_loss), (complete_iou, reference.complete_box_iou_loss)],
)
def test_overlaps_agree_with_torchvision_in_value_and_gradient(ours, theirs):
    a, b = random_corners(300).requires_grad_(), random_corners(300)
    mine, expected = 1 - ours(a, b), theirs(a, b)
    assert_close(mine, expected, atol=1e-5, rtol=1e-4)
    assert_close(torch.autograd.grad(mine.sum(), a), torch.autograd.grad(expected.sum(), a), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("overlap", [generalized_iou, complete_iou])
def test_overlaps_hold_for_empty_and_tiny_boxes(overlap):
    empty = torch.tensor([[0.5, 0.5, 0.5, 0.5], [0.1, 0.2, 0.3, 0.2]], requires_grad=True)
    value = overlap(empty, empty.detach())
    assert value.isfinite().all()
    assert torch.autograd.grad(value.sum(), empty)[0].isfinite().all()
    tiny = torch.tensor([10, 10, 12, 12]) / 4000
    assert overlap(tiny, tiny).item() == pytest.approx(1, abs=1e-4)


def test_focal_terms_agree_with_torchvision():
    logits, wanted = 8 * torch.randn(500), torch.rand(500) < 0.5
    expected = reference.sigmoid_focal_loss(logits, wanted.float(), alpha=0.25, gamma=2)
    assert_close(torch.where(wanted, *focal_terms(logits, 0.25, 2)), expected)


@pytest.mark.parametrize("shapes", [[(6, 9), (3, 5), (2, 3)], [(1, 1)], [(7, 1), (4, 4)]])
def test_gathering_equals_grid_sampling_in_value_and_gradient(shapes):
    values = torch.randn(2, sum(h * w for h, w in shapes), 3, 4, dtype=torch.float64, requires_grad=True)
    locations = (1.6 * torch.rand(2, 11, 3, len(shapes), 2, 2, dtype=torch.float64) - 0.3).requires_grad_()
    weights = torch.rand(2, 11, 3, len(shapes), 2, dtype=torch.float64, requires_grad=True)
    direction = torch.randn(2, 11, 12, dtype=torch.float64)
    results = []
    for method in (by_gathering, by_grid_sample):
        output = method(values, shapes, locations, weights)
        results.append((output, *torch.autograd.grad(output, (values, locations, weights), direction)))
    assert_close(*results)


@pytest.mark.parametrize("queries", [2, 5])
def test_assignment_is_as_cheap_as_brute_force(queries):
    costs, counts = torch.rand(2, 3, 4, queries), torch.tensor([0, 3, 4])
    assigned = assign(costs, counts)
    for layer, image in itertools.product(range(2), range(3)):
        matrix, chosen = costs[layer, image, : counts[image]], assigned[layer, image]
        total = sum(matrix[row, query] for query, row in enumerate(chosen) if row >= 0)
        wide = matrix if len(matrix) <= queries else matrix.T
        options = itertools.permutations(range(wide.shape[1]), len(wide))
        assert (chosen >= 0).sum() == min(counts[image], queries)
        assert total == pytest.approx(min(sum(wide[i, j] for i, j in enumerate(option)) for option in options))


def test_assignment_avoids_non_finite_costs():
    costs = torch.tensor([[[[torch.nan, 1.0], [5.0, torch.inf]]]])
    assert assign(costs, torch.tensor([2])).tolist() == [[[1, 0]]]


@pytest.mark.parametrize("count", [10, 200])
def test_query_filter_takes_survivors_and_then_fills_with_the_best_suppressed(count):
    corners = random_corners(200)
    kept = reference.nms(corners, -torch.arange(200.0), 0.3).tolist()
    assert 10 < len(kept) < 200
    expected = kept + [index for index in range(200) if index not in kept]
    chosen = filter_queries(to_centers(corners)[None], torch.ones(1, 200, dtype=torch.bool), 0.3, count)
    assert chosen[0].tolist() == expected[:count]


def test_windows_round_trip_at_a_size_they_do_not_divide():
    maps = torch.randn(2, 7, 10, 3)
    cells = split_windows(maps, (3, 4))
    assert_close(cells[:, 1], maps[:, :3, 4:8].flatten(1, 2))
    assert_close(merge_windows(cells, (3, 4), (7, 10)), maps)


def test_bytes_and_floats_normalise_alike():
    pixels = torch.randint(0, 256, (3, 5, 5), dtype=torch.uint8)
    halves = (0.5,) * 3
    assert_close(normalize(pixels, halves, halves), pixels / 127.5 - 1)
    assert_close(normalize(normalize(pixels), halves, halves), pixels / 127.5 - 1)
    assert torch.equal(to_bytes(normalize(pixels)), pixels)
