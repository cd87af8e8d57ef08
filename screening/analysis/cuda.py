"""The networks on an NVIDIA GPU: batches, pinned transfers, half precision and CUDA graphs."""

import logging
import threading
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from screening.analysis.bundle import Bundle, Part
from screening.analysis.eager import NETWORKS, EagerRunner
from screening.analysis.weights import load_weights
from screening.imaging.radiograph import Array

log = logging.getLogger(__name__)
_DEVICE_LOCK = threading.Lock()
"""Threads prepare their films side by side, and take turns on the GPU."""
_WARM_UPS = 3


def gpu_count() -> int:
    """How many this process may use."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


@dataclass(frozen=True)
class _Graph:
    """Recorded kernel launches, with the tensors that they read and write."""

    launches: torch.cuda.CUDAGraph
    images: Tensor
    outputs: tuple[Tensor, ...]


class CudaRunner(EagerRunner):
    """A network whose input has a fixed size is recorded as a graph once for each size of batch."""

    engine, batch_size = "CUDA, fp16", 16
    _half: bool
    _graphs: dict[int, _Graph] | None

    @classmethod
    def load(cls, bundle: Bundle, part: Part, *, exact: bool) -> Self:
        """With `exact`, in fp32."""
        runner = cls(NETWORKS[part], load_weights(bundle.file(part)))
        runner._half, runner._graphs = not exact, None if part == Part.OPACITIES else {}
        return runner

    @torch.inference_mode()
    def _run(self, batch: Tensor) -> list[Array]:
        with _DEVICE_LOCK:
            images = batch.pin_memory().cuda(non_blocking=True).permute(0, 3, 1, 2)
            outputs = self._replayed(images) or self._forward(images)
            if self._half and not all(output.isfinite().all() for output in outputs):
                log.warning("fp16 overflowed, so this network goes on in fp32")
                self._half, self._graphs = False, None
                outputs = self._forward(images)
            return [output.cpu().numpy() for output in outputs]

    def _forward(self, images: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast("cuda", torch.float16, enabled=self._half, cache_enabled=False):
            return tuple(output.float() for output in self.network(images))

    def _replayed(self, images: Tensor) -> tuple[Tensor, ...] | None:
        if self._graphs is None:
            return None
        size = 1 << (len(images) - 1).bit_length()
        try:
            graph = self._graphs[size] = self._graphs.get(size) or self._recorded(images, size)
        except RuntimeError as error:
            log.warning("going on without CUDA graphs", extra={"error": type(error).__name__})
            self._graphs = None
            return None
        graph.images[: len(images)] = images
        graph.launches.replay()
        return tuple(output[: len(images)] for output in graph.outputs)

    def _recorded(self, like: Tensor, size: int) -> _Graph:
        images = like.new_zeros((size, *like.shape[2:], 1)).permute(0, 3, 1, 2)
        aside, launches = torch.cuda.Stream(), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            for _ in range(_WARM_UPS):
                self._forward(images)
        torch.cuda.current_stream().wait_stream(aside)
        with torch.cuda.graph(launches):
            return _Graph(launches, images, self._forward(images))
