import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hf_uavdetr.evaluation.protocols import score
from hf_uavdetr.evaluation.threshold import best_f1_threshold


def row(boxes, categories=None, crowds=None, ignored=()):
    objects = {
        "bbox": boxes,
        "category": categories or [0] * len(boxes),
        "area": [box[2] * box[3] for box in boxes],
        "iscrowd": crowds or [False] * len(boxes),
    }
    return {"objects": objects, "ignored_regions": list(ignored)}


def found(boxes, scores, categories=None):
    rows = zip(boxes, scores, categories or [0] * len(boxes), strict=True)
    return np.array([[x, y, x + w, y + h, s, c] for (x, y, w, h), s, c in rows], dtype=np.float64).reshape(-1, 6)


@pytest.mark.parametrize("seed", range(3))
def test_coco_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    rows, candidates, truths, results = [], [], [], []
    for image in range(6):
        count = [0, 5, 30, 90, 12, 1][image]
        boxes = np.hstack([rng.uniform(0, 500, (count, 2)), rng.uniform(6, 140, (count, 2))])
        categories, crowds = rng.integers(0, 2, count).tolist(), (rng.random(count) < 0.1).tolist()
        guesses = np.abs(np.tile(boxes, (4, 1)) + rng.normal(0, 4, (4 * count, 4))).tolist()
        scores = rng.uniform(0.01, 1, 4 * count).tolist()
        rows.append(row(boxes.tolist(), categories, crowds))
        candidates.append(found(guesses, scores, categories * 4))
        for box, category, crowd in zip(boxes.tolist(), categories, crowds, strict=True):
            item = {"image_id": image, "category_id": category, "bbox": box, "area": box[2] * box[3], "iscrowd": crowd}
            truths.append({"id": len(truths) + 1, **item})
        for box, value, category in zip(guesses, scores, categories * 4, strict=True):
            results.append({"image_id": image, "category_id": category, "bbox": box, "score": value})
    truth = COCO()
    truth.dataset = {
        "images": [{"id": i} for i in range(6)],
        "annotations": truths,
        "categories": [{"id": 0}, {"id": 1}],
    }
    truth.createIndex()
    oracle = COCOeval(truth, truth.loadRes(results), "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    ours = score(rows, candidates, ["a", "b", "unseen"])
    assert list(ours.values())[:6] == pytest.approx(oracle.stats[:6], abs=1e-9)
    assert ours["classes"]["unseen"] == {"ap": None, "ap50": None}


def test_dense_scores_more_than_a_hundred_objects_and_nothing_found_scores_zero():
    boxes = [[20 * index, 0, 10, 10] for index in range(150)]
    perfect = found(boxes, np.linspace(0.9, 0.5, 150))
    assert score([row(boxes)], [perfect], ["car"], "dense")["ap"] == pytest.approx(1)
    assert score([row(boxes)], [perfect], ["car"], "coco")["ap"] == pytest.approx(67 / 101)
    assert score([row(boxes)], [found([], [])], ["car"], "dense")["ap"] == 0


def test_only_dense_forgives_detections_in_ignored_regions():
    rows = [row([[0, 0, 10, 10]], ignored=[[50, 50, 40, 40]])]
    candidates = [found([[60, 60, 10, 10], [0, 0, 10, 10]], [0.9, 0.8])]
    assert [score(rows, candidates, ["car"], name)["ap"] for name in ("coco", "dense")] == pytest.approx([0.5, 1])


def test_the_best_threshold_falls_between_right_and_wrong_detections():
    boxes = [[0, 0, 10, 10], [20, 0, 10, 10]]
    guesses = found([*boxes, boxes[0], [90, 90, 5, 5]], [0.4, 0.3, 0.2, 0.1])
    assert best_f1_threshold([row(boxes)], [guesses]) == pytest.approx(0.25)
    assert best_f1_threshold([row(boxes, [1, 1])], [guesses]) is None
