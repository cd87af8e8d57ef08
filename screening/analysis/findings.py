"""What screening says of a film. Free of heavy imports, so that any layer can use it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import TYPE_CHECKING, Any

from screening.imaging.spacing import Spacing
from screening.standards.gbz70 import Stage
from screening.standards.reading import LargeOpacity, Profusion, Shape, Zone

if TYPE_CHECKING:
    from pydantic import TypeAdapter

CLASSES = ("covid19", "normal", "pneumonia", "tuberculosis")
LABELS = (*CLASSES, "other")
LABEL_NAMES = {
    **{label: label for label in LABELS},
    "covid": "covid19",
    "covid_19": "covid19",
    "tb": "tuberculosis",
}

FINDING_WORDS = {
    "mass": "mass or nodule",
    "effusion": "effusion",
    "pneumothorax": "pneumothorax",
    "fibrosis": "fibrosis",
    "consolidation": "consolidation",
    "tuberculosis": "TB pattern",
}
"""What a reader is told for each named finding."""


class Status(StrEnum):
    """What has become of an image. None stays pending for ever."""

    PENDING = "pending"
    SCREENED = "screened"
    NOT_ASSESSED = "not_assessed"
    FAILED = "failed"


@dataclass(frozen=True)
class NamedFinding:
    """Something that triage sees, and where: from the top-left corner of the upright film."""

    name: str
    zone: Zone
    x_mm: float
    y_mm: float


@dataclass(frozen=True)
class Triage:
    """What AMFNet says of a film.

    `probabilities` choose among the four classes, while `abnormal` covers any finding at all.
    A flagged film also has the `zone` that looks most abnormal, and may have named `findings`.
    """

    label: str
    abnormal: float
    flagged: bool
    urgent: bool
    probabilities: Mapping[str, float]
    zone: Zone | None = None
    findings: tuple[NamedFinding, ...] = ()


@dataclass(frozen=True)
class ZoneFindings:
    """The small opacities in one zone.

    `spread` is the share of the zone that they lie in. `k` is the share that boxes cover, for the
    three small size classes and the large one (the detector paper's Eq. 5). `level` is the
    profusion before rounding, in subcategories above 0/0. Results of earlier releases have none.
    """

    profusion: Profusion
    spread: float
    count: int
    k: tuple[float, ...]
    level: float | None = None


@dataclass(frozen=True)
class Pneumoconiosis:
    """The signs of dust disease on a film.

    `score` ranks films, and is no probability. `stage` is None where the film cannot support one.
    """

    score: float
    flagged: bool
    stage: Stage | None
    rule: str | None
    profusion: Profusion
    shape: str | None
    large_opacity: str | None
    large_opacities: tuple[LargeOpacity, ...]
    zones: Mapping[Zone, ZoneFindings]


@dataclass(frozen=True)
class Opacity:
    """A box around an opacity, by its centre, from the top-left corner of the upright film.

    `shape` is None for a large opacity. That may have an `outline`: the x and y of its corners.
    """

    x_mm: float
    y_mm: float
    width_mm: float
    height_mm: float
    shape: Shape | None
    zone: Zone
    outline: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class Findings:
    """All that screening says of a film.

    `reason` says why it was not screened, or got no stage. `corrections` say how it was put right.
    """

    status: Status
    reason: str | None = None
    spacing: Spacing | None = None
    triage: Triage | None = None
    pneumoconiosis: Pneumoconiosis | None = None
    corrections: tuple[str, ...] = ()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Findings":
        """Reads findings back from the JSON form that the database keeps."""
        return _record_reader().validate_python(record)


@cache
def _record_reader() -> "TypeAdapter[Findings]":
    from pydantic import TypeAdapter  # It is slow to import, and `--help` does not need it.

    return TypeAdapter(Findings)
