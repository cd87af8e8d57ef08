"""A small copy of a chest: all that is needed to compare it with another, without the networks."""

import io
from dataclasses import dataclass
from zipfile import BadZipFile, ZipFile

import numpy as np

from screening.analysis.lungs import Chest
from screening.analysis.sides import MASK_PX
from screening.errors import UnreadableError
from screening.imaging.radiograph import Array, resized, to_bytes


@dataclass(frozen=True)
class Sketch:
    """An upright film in 8 bits at the size of its map of sides, and its width and height."""

    grey: Array
    sides: Array
    extent_mm: tuple[float, float]

    @classmethod
    def of(cls, chest: Chest) -> "Sketch":
        """The sketch of a chest."""
        grey = to_bytes(resized(chest.film.pixels, MASK_PX, MASK_PX))
        return cls(grey, chest.sides, chest.extent_mm)

    @property
    def to_mm(self) -> Array:
        """The affine matrix from a pixel's column and row to its centre on the film."""
        mm_per_px = np.divide(self.extent_mm, self.sides.shape[::-1])
        return np.column_stack([np.diag(mm_per_px), mm_per_px / 2])

    def encoded(self) -> bytes:
        """The sketch as the content of an `.npz` file. Compression would slow the workers."""
        content = io.BytesIO()
        np.savez(content, grey=self.grey, sides=self.sides, extent_mm=self.extent_mm)
        return content.getvalue()

    @classmethod
    def decoded(cls, content: bytes) -> "Sketch":
        """Reads back what `encoded` gave. Raises `UnreadableError` if it is damaged."""
        try:
            # NumPy would parse an array's header before its checksum is known to hold.
            if ZipFile(io.BytesIO(content)).testzip():
                raise BadZipFile
            with np.load(io.BytesIO(content)) as arrays:
                width_mm, height_mm = arrays["extent_mm"].tolist()
                return cls(arrays["grey"], arrays["sides"], (width_mm, height_mm))
        except (BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError) as error:
            raise UnreadableError("the sketch is damaged") from error
