"""The figures behind the overview's plots. Its templates draw them as SVG, and as tables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_TICK_STEPS = (1, 2, 5, 10)
_MOST_TICKS = 4


@dataclass(frozen=True)
class Series:
    """One quantity: its name, the style that it is drawn in, and its value for each label."""

    name: str
    style: str
    values: Sequence[float]


@dataclass(frozen=True)
class Plot:
    """Values by label. `heading` says what the labels are.

    `styles` gives each label a style of its own, in a plot of one series. A plot of nothing but
    zeros is left out, unless it `shows_zeros`.
    """

    title: str
    heading: str
    labels: Sequence[str]
    series: Sequence[Series]
    note: str = ""
    styles: Sequence[str] = ()
    shows_zeros: bool = False

    @property
    def largest(self) -> float:
        """The largest single value."""
        return max((value for each in self.series for value in each.values), default=0)

    @property
    def totals(self) -> list[float]:
        """Each label's values, added up."""
        return [sum(values) for values in zip(*(each.values for each in self.series), strict=True)]

    @property
    def ticks(self) -> range:
        """Round, whole numbers from 0 to the largest total or just above it."""
        top = max([*self.totals, 1])
        power = 10 ** max(math.floor(math.log10(top / _MOST_TICKS)), 0)
        step = next(each * power for each in _TICK_STEPS if each * power * _MOST_TICKS >= top)
        return range(0, math.ceil(top / step) * step + 1, step)

    def stacked(self, place: int) -> Iterator[tuple[Series, float, float]]:
        """Each series that has a value for one label, with the sum of those before, and its own."""
        below: float = 0
        for each in self.series:
            if each.values[place]:
                yield each, below, each.values[place]
            below += each.values[place]
