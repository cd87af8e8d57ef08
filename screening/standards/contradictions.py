"""Parts of one classification that cannot both be true."""

from collections.abc import Iterator
from dataclasses import dataclass

from screening.standards import ilo
from screening.standards.classification import Classification
from screening.standards.gbz70 import Stage
from screening.standards.reading import Profusion

_NO_SMALL_OPACITIES = (Profusion.P0_MINUS, Profusion.P0_0)


@dataclass(frozen=True)
class Contradiction:
    """What is wrong, and the field of `Classification` that shows less disease than the rest."""

    problem: str
    milder_field: str


def contradictions(given: Classification, *, asbestos_exposed: bool) -> Iterator[Contradiction]:
    """Each contradiction in a classification, as the reader gave it."""
    if given.understates_profusion():
        problem = f"the profusion is {given.profusion}, but the zones give"
        yield Contradiction(f"{problem} {given.profusion_of_zones()}", "profusion")
    if given.understates_zones():
        problem = f"the profusion is {given.profusion}, but no zone comes near that"
        yield Contradiction(problem, "zones")
    if given.affected_zones and given.overall_profusion() in _NO_SMALL_OPACITIES:
        problem = f"the profusion is {given.overall_profusion()}, but there are affected_zones"
        yield Contradiction(problem, "profusion" if given.profusion else "zones")
    if given.understates_large_opacity():
        problem = f"a large opacity over {ilo.CATEGORY_A_MM} mm long is B or C, not A"
        yield Contradiction(problem, "large_opacity")
    if given.stage:
        yield from _of_stage(given, given.stage, asbestos_exposed=asbestos_exposed)


def _of_stage(
    given: Classification, stage: Stage, *, asbestos_exposed: bool
) -> Iterator[Contradiction]:
    of_signs = given.staging_of_signs(asbestos_exposed=asbestos_exposed).stage
    if of_signs.number > stage.number:
        problem = f"the stage is {stage}, but the rest of the reading gives stage {of_signs}"
        yield Contradiction(problem, "stage")
    if stage == Stage.NONE and given.rules_out_stage_0():
        problem = f"the stage is 0, but the profusion is {given.profusion}"
        yield Contradiction(f"{problem}, and no zone grades show why", "stage")
    profusion = given.completed().profusion
    is_clear = profusion in _NO_SMALL_OPACITIES and not given.large_opacity
    if stage != Stage.NONE and is_clear:
        problem = f"the stage is {stage}, but the profusion is {profusion} with no large opacity"
        yield Contradiction(problem, "profusion" if given.profusion else "zones")
