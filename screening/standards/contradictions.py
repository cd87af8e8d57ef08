"""Parts of one classification that cannot both be true."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto

from screening.standards import ilo
from screening.standards.classification import Classification
from screening.standards.gbz70 import Stage
from screening.standards.reading import Profusion

_NO_SMALL_OPACITIES = (Profusion.P0_MINUS, Profusion.P0_0)


class Fault(StrEnum):
    """Each kind of reason why a reading cannot be signed."""

    PROFUSION_BELOW_ZONES = auto()
    ZONES_BELOW_PROFUSION = auto()
    ZONES_WITHOUT_OPACITIES = auto()
    TOO_LONG_FOR_A = auto()
    STAGE_BELOW_SIGNS = auto()
    STAGE_0_UNEXPLAINED = auto()
    STAGE_WITHOUT_OPACITIES = auto()
    UNREADABLE_BUT_GRADED = auto()
    NOTHING_CLASSIFIED = auto()
    AXES_WITHOUT_CATEGORY = auto()
    BAD_AXES = auto()
    BAD_PLEURA = auto()
    BAD_SPREAD = auto()
    BAD_VALUE = auto()


@dataclass(frozen=True)
class Contradiction:
    """What is wrong, and the field of `Classification` that shows less disease than the rest."""

    fault: Fault
    problem: str
    milder_field: str


def contradictions(given: Classification, *, asbestos_exposed: bool) -> Iterator[Contradiction]:
    """Each contradiction in a classification, as the reader gave it."""
    if given.understates_profusion():
        of_zones = given.profusion_of_zones()
        problem = f"the profusion is {given.profusion}, but the zones give {of_zones}"
        yield Contradiction(Fault.PROFUSION_BELOW_ZONES, problem, "profusion")
    if given.understates_zones():
        problem = f"the profusion is {given.profusion}, but no zone comes near that"
        yield Contradiction(Fault.ZONES_BELOW_PROFUSION, problem, "zones")
    if given.affected_zones and given.overall_profusion() in _NO_SMALL_OPACITIES:
        problem = f"the profusion is {given.overall_profusion()}, but there are affected_zones"
        yield Contradiction(Fault.ZONES_WITHOUT_OPACITIES, problem, _source_of_profusion(given))
    if given.understates_large_opacity():
        problem = f"a large opacity over {ilo.CATEGORY_A_MM} mm long is B or C, not A"
        yield Contradiction(Fault.TOO_LONG_FOR_A, problem, "large_opacity")
    if given.stage:
        yield from _of_stage(given, given.stage, asbestos_exposed=asbestos_exposed)


def _of_stage(
    given: Classification, stage: Stage, *, asbestos_exposed: bool
) -> Iterator[Contradiction]:
    of_signs = given.staging_of_signs(asbestos_exposed=asbestos_exposed).stage
    if of_signs.number > stage.number:
        problem = f"the stage is {stage}, but the rest of the reading gives stage {of_signs}"
        yield Contradiction(Fault.STAGE_BELOW_SIGNS, problem, "stage")
    if stage == Stage.NONE and given.rules_out_stage_0():
        problem = f"the stage is 0, but the profusion is {given.profusion}"
        problem += ", and no zone grades show why"
        yield Contradiction(Fault.STAGE_0_UNEXPLAINED, problem, "stage")
    profusion = given.completed().profusion
    is_clear = profusion in _NO_SMALL_OPACITIES and not given.large_opacity
    if stage != Stage.NONE and is_clear:
        problem = f"the stage is {stage}, but the profusion is {profusion} with no large opacity"
        yield Contradiction(Fault.STAGE_WITHOUT_OPACITIES, problem, _source_of_profusion(given))


def _source_of_profusion(given: Classification) -> str:
    return "profusion" if given.profusion else "zones"
