"""The lines of a sheet, whatever file they came from, and the limits on a file."""

from collections.abc import Mapping
from dataclasses import dataclass

MAX_MEGABYTES = 200
MAX_BYTES = MAX_MEGABYTES * 2**20
MAX_CELLS = 10_000_000
UNSAVED_FORMULA = "(a formula with no saved value)"
"""The text of such a cell. It counts as filled, and reading it is an error."""


@dataclass(frozen=True)
class SheetLine:
    """A line that is not empty. `place` names it in messages.

    `cells` has only the filled cells, by their position from 0, so that a far column costs nothing.
    `width` counts the empty cells of a CSV line too.
    """

    place: str
    cells: Mapping[int, str]
    width: int
