"""The models' marks on a film, as shapes for the viewer to draw over it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from screening.analysis.findings import Findings, Opacity, Pneumoconiosis
from screening.analysis.large_opacities import measured
from screening.programme.changes import Changes
from screening.standards.reading import Profusion
from screening.web.rewording import reworded
from screening.web.wording import StationWording

_RING_MM = 25
_DOUBT = "in doubt: "


@dataclass(frozen=True)
class Mark:
    """A shape around a point, in mm from the corner of the film within its margins.

    `size` is its width and height. An `outline`, where there is one, is drawn instead.
    """

    kind: str
    centre: tuple[float, float]
    size: tuple[float, float]
    label: str = ""
    outline: Sequence[Sequence[float]] = ()


@dataclass(frozen=True)
class Layer:
    """A film's marks, and the lines of text that go with them."""

    marks: Sequence[Mark]
    legend: Sequence[str]


def layer_of(
    findings: Findings | None,
    opacities: Sequence[Opacity],
    changes: Changes | None,
    say: StationWording,
) -> Layer:
    """All that the models say of one film."""
    if findings is None:
        return Layer([], [say("marks.not_screened")])
    dust = findings.pneumoconiosis
    legend = [say("marks.unverified")]
    marks: list[Mark] = []
    if dust:
        legend += _grades(dust, say)
        marks += _opacities(opacities, dust)
    for each in findings.triage.findings if findings.triage else ():
        label = say(f"marks.{each.name}")
        marks.append(Mark("finding", (each.x_mm, each.y_mm), (_RING_MM, _RING_MM), label))
    if changes:
        marks += _changed_regions(changes, say)
        name = "changes" if changes.regions else "no_change"
        legend.append(say(f"marks.{name}", day=say.day(changes.prior_day)))
    doubts = (words for words in findings.corrections if words.startswith(_DOUBT))
    legend += (reworded(words.removeprefix(_DOUBT), say.language) for words in doubts)
    return Layer(marks, legend)


def _grades(dust: Pneumoconiosis, say: StationWording) -> Iterator[str]:
    ilo = " ".join(filter(None, (dust.profusion, dust.shape, dust.large_opacity)))
    stage = say("readings.stage", stage=say(f"stage.{dust.stage}")) if dust.stage else None
    yield say.listed([say("readings.profusion", grades=ilo), stage])
    for side in "RL":
        zones = [(zone, found) for zone, found in dust.zones.items() if zone.side == side]
        yield "  ".join(f"{zone} {found.profusion}" for zone, found in zones)
    yield say("marks.unvalidated")


def _changed_regions(changes: Changes, say: StationWording) -> Iterator[Mark]:
    for region in changes.regions:
        xs, ys = zip(*region.outline, strict=True)
        centre = ((min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2)
        size = (max(xs) - min(xs), max(ys) - min(ys))
        label = say(f"marks.{region.change.name.lower()}")
        yield Mark("change", centre, size, label, region.outline)


def _opacities(opacities: Sequence[Opacity], dust: Pneumoconiosis) -> Iterator[Mark]:
    for each in opacities:
        centre = (each.x_mm, each.y_mm)
        size = (each.width_mm, each.height_mm)
        if each.shape is None:
            axes = measured(each)
            label = f"{axes.long_axis_mm:.0f} \N{MULTIPLICATION SIGN} {axes.short_axis_mm:.0f} mm"
            yield Mark("large", centre, size, label, each.outline)
        elif each.zone in dust.zones and dust.zones[each.zone].profusion != Profusion.P0_0:
            # Vessels seen end-on get boxes in any lung. In a zone graded clear they would mislead.
            yield Mark("small", centre, size)
