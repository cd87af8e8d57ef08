"""How a stored film is put right, so that it is upright, positive and the usual way round."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from screening.imaging.radiograph import Array, Margins

_ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
_TURNS_BY_WORDS = {f"turned {90 * turns} degrees anticlockwise": turns for turns in _ROTATIONS}
_ABOUT_THE_VERTICAL = 1


@dataclass(frozen=True)
class Pose:
    """A film is mirrored first, and then turned anticlockwise. A negative is inverted."""

    is_mirrored: bool = False
    quarter_turns: int = 0
    is_negative: bool = False

    @classmethod
    def from_corrections(cls, corrections: Sequence[str]) -> Self:
        """The pose that screening found, from the words that every release has stored for it."""
        return cls(
            is_mirrored=any(words.startswith("mirrored, ") for words in corrections),
            quarter_turns=sum(_TURNS_BY_WORDS.get(words, 0) for words in corrections),
            is_negative="inverted from a negative" in corrections,
        )

    def moved(self, pixels: Array) -> Array:
        """The pixels, mirrored and turned."""
        if self.is_mirrored:
            pixels = cv2.flip(pixels, _ABOUT_THE_VERTICAL)
        if self.quarter_turns:
            pixels = cv2.rotate(pixels, _ROTATIONS[self.quarter_turns])
        return np.ascontiguousarray(pixels)

    def moved_margins(self, margins: Margins) -> Margins:
        """Where a stored film's margins lie once it is mirrored and turned."""
        top, bottom, left, right = margins
        if self.is_mirrored:
            left, right = right, left
        for _ in range(self.quarter_turns):
            top, bottom, left, right = right, left, top, bottom
        return Margins(top, bottom, left, right)
