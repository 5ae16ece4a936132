"""`Detector`: from files to boxes, as a stream."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hf_uavdetr.detector.modeling import UavDetrForObjectDetection, UavDetrOutput
from hf_uavdetr.errors import InputError
from hf_uavdetr.inference.sources import Source, each_image
from hf_uavdetr.ops.precision import prefers_bfloat16
from hf_uavdetr.presets import load_checkpoint
from hf_uavdetr.processing.decoding import ImageLike, decode_image
from hf_uavdetr.processing.drawing import draw_detections
from hf_uavdetr.processing.image_processing import UavDetrImageProcessor
from hf_uavdetr.processing.postprocessing import ranked_candidates

DEFAULT_THRESHOLD = 0.5
_READ_AHEAD = 2


@dataclass(frozen=True)
class Detections:
    """One image's objects, best first. Boxes are float pixel corners in the image as a viewer shows it."""

    image: Path | None
    width: int
    height: int
    boxes: np.ndarray
    scores: np.ndarray
    labels: list[str]
    class_ids: np.ndarray = field(repr=False)

    def __len__(self) -> int:
        return len(self.scores)

    def to_dict(self) -> dict[str, Any]:
        """The form that `uavdetr predict --json` prints."""
        detections = [
            {"label": label, "score": round(score, 4), "box": [round(number, 2) for number in box]}
            for label, score, box in zip(self.labels, self.scores.tolist(), self.boxes.tolist(), strict=True)
        ]
        name = None if self.image is None else str(self.image)
        return {"image": name, "width": self.width, "height": self.height, "detections": detections}

    def draw(self, image: ImageLike | None = None) -> Image.Image:
        """The picture with its boxes. `image` is needed only where the source was not a file."""
        source = self.image if image is None else image
        if source is None:
            raise InputError("These detections did not come from a file; pass their image to draw().")
        names = dict(zip(self.class_ids.tolist(), self.labels, strict=True))
        return draw_detections(source, self.boxes, self.scores, self.class_ids, names)


class _Frame(NamedTuple):
    path: Path | None
    shape: tuple[int, int]  # height and width before scaling
    pixels: Tensor


class Detector:
    """Runs a model with its processor, decoding the next images while it works on one."""

    def __init__(self, model: UavDetrForObjectDetection, processor: UavDetrImageProcessor, bf16: bool | None = None):
        """`bf16` computes features in bfloat16; by default, on CPUs that have instructions for it."""
        self.model = model.eval()
        self.processor = processor
        self.bf16 = prefers_bfloat16(model.device) if bf16 is None else bf16

    @classmethod
    def from_pretrained(
        cls, name: str | os.PathLike, device: str | None = None, bf16: bool | None = None, **options: Any
    ) -> Self:
        """Open a folder or Hub id. `options` change the model's config, as in `num_queries=2000`."""
        model, processor = load_checkpoint(str(name), **options)
        place = device or ("cuda" if torch.cuda.is_available() else "cpu")
        try:
            model.to(place, memory_format=torch.channels_last)
        except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
            raise InputError(f"The device {place!r} cannot be used: {str(error).splitlines()[0]}") from error
        return cls(model, processor, bf16)

    def predict(
        self,
        source: Source,
        threshold: float = DEFAULT_THRESHOLD,
        on_error: Callable[[InputError], None] | None = None,
    ) -> Iterator[Detections]:
        """Yield the detections of each image in a path, folder, PIL image, array or iterable of those.

        An unreadable image raises `InputError`, or is handed to `on_error` and skipped.
        """
        names = self.model.config.class_names
        for frame in self._frames(each_image(source), on_error):
            found = self.processor.post_process_object_detection(self._run(frame), threshold, [frame.shape])[0]
            boxes, scores, class_ids = (found[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
            height, width = frame.shape
            yield Detections(frame.path, width, height, boxes, scores, [names[i] for i in class_ids], class_ids)

    def candidates(self, source: Source) -> Iterator[np.ndarray]:
        """Yield each image's `ranked_candidates`, for scoring."""
        for frame in self._frames(each_image(source), None):
            outputs = self._run(frame)
            yield (
                ranked_candidates(outputs["logits"], outputs["pred_boxes"], torch.tensor([frame.shape]))[0]
                .cpu()
                .numpy()
            )

    def _run(self, frame: _Frame) -> UavDetrOutput:
        device = self.model.device
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=self.bf16):
            return self.model(frame.pixels.to(device).unsqueeze(0))

    def _read(self, image: ImageLike) -> _Frame:
        pixels = decode_image(image)
        path = image if isinstance(image, Path) else None
        return _Frame(path, (pixels.shape[1], pixels.shape[2]), self.processor.scale(pixels))

    def _frames(self, images: Iterable[ImageLike], on_error: Callable[[InputError], None] | None) -> Iterator[_Frame]:
        for reading in self._readings(images):
            try:
                frame = reading.result()
            except InputError as error:
                if on_error is None:
                    raise
                on_error(error)
            else:
                yield frame

    def _readings(self, images: Iterable[ImageLike]) -> Iterator[Future[_Frame]]:
        pending: deque[Future[_Frame]] = deque()
        with ThreadPoolExecutor(_READ_AHEAD) as pool:
            for image in images:
                pending.append(pool.submit(self._read, image))
                # Only files are read ahead: a camera loop may refill its array as soon as it is asked for another.
                while len(pending) > (_READ_AHEAD if isinstance(image, Path) else 0):
                    yield pending.popleft()
            yield from pending
