"""The networks on an NVIDIA GPU: batches, pinned transfers, half precision and CUDA graphs."""

import logging
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from screening.imaging.radiograph import Array
from screening.networks.anchors import LARGE_LEVEL, SMALL_CONFIDENCE, is_likely
from screening.networks.layout import STRIDES
from screening.runtime.bundle import Bundle, Part
from screening.runtime.eager import NETWORKS, EagerRunner, as_batch, by_image
from screening.runtime.runner import Outputs
from screening.runtime.weights import load_weights

log = logging.getLogger(__name__)
_DEVICE_LOCK = threading.Lock()
"""Threads copy their films side by side, and take turns to queue work for the GPU."""
_WARM_UPS = 2
_FP16_ERROR = 0.05
"""The error that fp16 is allowed in a logit, in finding close calls."""


@cache
def gpu_count() -> int:
    """How many GPUs this process may use. A card that PyTorch cannot compute on is none."""
    if not torch.cuda.is_available():
        return 0
    try:
        probe = torch.ones((1, 1, 4, 4), device="cuda")
        torch.conv2d(probe, probe).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        log.warning("PyTorch cannot use the GPU, so the CPU screens", extra={"reason": cause})
        return 0
    return torch.cuda.device_count()


def load_on_gpu(bundle: Bundle, part: Part, *, exact: bool) -> "CudaRunner":
    """Loads a network on the GPU. It runs in fp16, or in fp32 if it must be `exact`."""
    kind = CudaDetector if part == Part.OPACITIES else CudaRunner
    return kind(bundle, part, exact=exact)


@dataclass(frozen=True)
class _Graph:
    """Recorded kernel launches, with the tensors that they read and write."""

    launches: torch.cuda.CUDAGraph
    images: Tensor
    outputs: tuple[Tensor, ...]


class CudaRunner(EagerRunner):
    """The network is recorded as a graph once for each size of image and of batch."""

    engine = "CUDA, fp16"

    def __init__(self, bundle: Bundle, part: Part, *, exact: bool) -> None:
        super().__init__(NETWORKS[part], load_weights(bundle.file(part)))
        # PyTorch would otherwise round the inputs of fp32 convolutions as coarsely as fp16 does.
        torch.backends.cudnn.allow_tf32 = False
        self._half = not exact
        self.error = 0.0 if exact else _FP16_ERROR
        self._memory = torch.cuda.graph_pool_handle()
        self._graphs: dict[Hashable, _Graph] | None = {}

    @torch.inference_mode()
    def exactly(self, images: Sequence[Array]) -> list[Outputs]:
        return [self._outputs([image], half=False)[0] for image in images]

    @torch.inference_mode()
    def _run(self, images: Sequence[Array]) -> list[Outputs]:
        half = self._half
        outputs = self._outputs(images, half=half)
        if half and not all(np.isfinite(output).all() for each in outputs for output in each):
            log.warning("fp16 overflowed, so this network goes on in fp32")
            self._half = False
            return self._outputs(images, half=False)
        return outputs

    def _outputs(self, images: Sequence[Array], *, half: bool) -> list[Outputs]:
        return by_image(self._queued(images, half=half))

    def _forward(self, images: Tensor, *, half: bool) -> tuple[Tensor, ...]:
        with torch.autocast("cuda", torch.float16, enabled=half, cache_enabled=False):
            return tuple(output.float() for output in self.network(images))

    def _queued(self, images: Sequence[Array], *, half: bool) -> tuple[Tensor, ...]:
        """Queues a batch and returns at once. The GPU fills the outputs in later."""
        pinned = torch.empty((len(images), *images[0].shape), pin_memory=True)
        np.stack(images, out=pinned.numpy())
        batch = as_batch(pinned)
        with _DEVICE_LOCK:
            graph = self._graph(pinned.shape, half=half)
            if graph is None:
                return self._forward(batch.cuda(non_blocking=True), half=half)
            graph.images[: len(batch)].copy_(batch, non_blocking=True)
            graph.launches.replay()
            # The graphs share their memory, so the next one may write over these.
            return tuple(output[: len(batch)].clone() for output in graph.outputs)

    def _graph(self, stacked: torch.Size, *, half: bool) -> _Graph | None:
        """The graph for images stacked in this shape, or None if graphs do not work here."""
        next_power_of_two = 1 << (stacked[0] - 1).bit_length()
        shape = (next_power_of_two, *stacked[1:])
        try:
            if self._graphs is not None and (shape, half) not in self._graphs:
                images = as_batch(torch.zeros(shape, device="cuda"))
                self._graphs[shape, half] = self._recorded(images, half=half)
        except torch.OutOfMemoryError:
            # The caller tries a smaller batch, whose graph may well fit.
            raise
        except RuntimeError as error:
            log.warning("going on without CUDA graphs", extra={"error": type(error).__name__})
            self._graphs = None
        return self._graphs[shape, half] if self._graphs else None

    def _recorded(self, images: Tensor, *, half: bool) -> _Graph:
        for _ in range(_WARM_UPS):
            self._forward(images, half=half)
        launches = torch.cuda.CUDAGraph()
        with torch.cuda.graph(launches, self._memory, capture_error_mode="thread_local"):
            return _Graph(launches, images, self._forward(images, half=half))


class CudaDetector(CudaRunner):
    """Lungs differ in size, so each film has its own launch, and the batch waits once for all.

    The fine heads' maps are 10 MB a film. So the GPU picks the cells that may hold an opacity,
    and returns only those.
    """

    def _kind(self, image: Array) -> Hashable:
        return None

    def _forward(self, images: Tensor, *, half: bool) -> tuple[Tensor, ...]:
        return in_one_table(super()._forward(images, half=half))

    def _outputs(self, images: Sequence[Array], *, half: bool) -> list[Outputs]:
        queued = [self._queued([image], half=half) for image in images]
        return likely_only(queued, [image.shape for image in images])


def in_one_table(outputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """The detector's outputs, with the fine heads' maps joined into a table of their cells."""
    cells = [head.flatten(2).transpose(1, 2) for head in outputs[:LARGE_LEVEL]]
    return torch.cat(cells, 1), *outputs[LARGE_LEVEL:]


def likely_only(
    films: Sequence[tuple[Tensor, ...]], shapes: Sequence[tuple[int, ...]]
) -> list[Outputs]:
    """Fetches each film's outputs of `in_one_table` from the GPU.

    Of each fine head, only the likely cells are fetched, as a table that `anchors.decode` takes.
    """
    cells, large, profusion = zip(*films, strict=True)
    every_cell = torch.cat(cells, 1)[0]
    # A cell that overflowed is fetched too, so that the caller can see it.
    has_overflowed = ~every_cell.isfinite().all(1)
    chosen = (is_likely(every_cell.T, SMALL_CONFIDENCE) | has_overflowed).nonzero()[:, 0]
    places = chosen.cpu().numpy()
    values = every_cell[chosen].cpu().numpy()
    outputs = []
    start = 0
    for (rows, columns), *dense in zip(shapes, _fetched(large), _fetched(profusion), strict=True):
        heads = []
        for stride in STRIDES[:LARGE_LEVEL]:
            end = start + rows * columns // stride**2
            own = slice(*places.searchsorted((start, end)))
            row, column = np.divmod(places[own] - start, columns // stride)
            heads.append(np.column_stack([row, column, values[own]]))
            start = end
        outputs.append((*heads, *dense))
    return outputs


def _fetched(maps: Sequence[Tensor]) -> list[Array]:
    """Fetches single films' maps, of any sizes, in one transfer."""
    flat = torch.cat([each.flatten() for each in maps]).cpu().numpy()
    pieces = np.split(flat, np.cumsum([each.numel() for each in maps])[:-1])
    return [piece.reshape(each.shape[1:]) for piece, each in zip(pieces, maps, strict=True)]
