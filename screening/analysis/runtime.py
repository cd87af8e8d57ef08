"""A trained network as a function from images to arrays, on whatever runs it fastest here."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from screening.analysis.bundle import Bundle, Part
from screening.hardware import may_have_gpu
from screening.imaging.radiograph import Array

Outputs = tuple[Array, ...]


class Runner(ABC):
    """Safe to call from several threads."""

    thresholds: Mapping[str, float]
    options: Mapping[str, Any]
    engine: str
    """In words, for the log."""
    batch_size = 1
    """A CPU gains little from batches, and without them a film's result cannot depend on its company."""
    error = 0.0
    """How far its outputs may be from those that `exactly` gives."""

    @abstractmethod
    def __call__(self, images: Sequence[Array]) -> list[Outputs]:
        """The network's outputs for each grey image."""

    def exactly(self, images: Sequence[Array]) -> list[Outputs]:
        """The same, with no shortcut."""
        return self(images)


def load_runner(bundle: Bundle, part: Part) -> Runner:
    """On a GPU if there is one, and otherwise compiled for the CPU. A forking server must call this in the child."""
    if may_have_gpu():
        from screening.analysis.cuda import gpu_count, load_on_gpu

        if gpu_count():
            # One pixel of difference in the lungs' outline would move the frame that the other two networks see.
            return load_on_gpu(bundle, part, exact=part == Part.LUNGS)
    from screening.analysis.compiled import CompiledRunner

    return CompiledRunner(bundle, part)
