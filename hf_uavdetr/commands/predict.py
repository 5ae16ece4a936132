"""`uavdetr predict`."""

import json
import logging
from argparse import Namespace
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from hf_uavdetr.errors import InputError
from hf_uavdetr.inference.detector import Detections, Detector
from hf_uavdetr.inference.sources import each_image
from hf_uavdetr.inference.writers import ResultFolder

logger = logging.getLogger(__name__)


def run(options: Namespace) -> int:
    if not 0 <= options.threshold <= 1:
        raise InputError(f"--threshold is {options.threshold:g}; give a score from 0 to 1.")
    files = list(dict.fromkeys(image for image in each_image(options.sources) if isinstance(image, Path)))
    folder = None if options.out is None else ResultFolder(options.out, files)
    overrides = {} if options.num_queries is None else {"num_queries": options.num_queries}
    detector = Detector.from_pretrained(options.model, options.device, **overrides)

    failures: list[InputError] = []

    def report(error: InputError) -> None:
        logger.error("%s", error)
        failures.append(error)

    results = detector.predict(files, options.threshold, on_error=report)
    for detections in tqdm(results, total=len(files), unit="image", disable=None, leave=False):
        tqdm.write(json.dumps(detections.to_dict()) if options.json else _summary(detections))
        if folder is not None:
            folder.write(detections)
    return 1 if failures else 0


def _summary(detections: Detections) -> str:
    counts = ", ".join(f"{count} {label}" for label, count in Counter(detections.labels).most_common())
    return f"{detections.image}: {counts or 'nothing found'}"
