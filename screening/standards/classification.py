"""What a reader writes down about one film. Any part may be left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from screening.standards import gbz70, ilo
from screening.standards.gbz70 import Stage, Staging
from screening.standards.pleura import Pleura, Side, with_plaques
from screening.standards.reading import Asbestos, LargeOpacity, Profusion, Reading, Zone, ZoneGrade
from screening.standards.symbols import Abnormality, Defect, Symbol

UNREADABLE = 4
"""The ILO's grade of technical quality for a film that cannot be classified."""


@dataclass(frozen=True)
class Classification:
    """One reader's grades for one film.

    `large_opacity` is A, B or C, and `largest_mm` holds the two axes of the largest one. Once any
    zone is graded, those left out count as clear. `affected_zones` are ticked with no grade, as on
    the ILO's form. `plaques` holds GBZ 70's pleural signs, and the fields from `plaques_right` to
    `thickening_left` the ILO's. `reading_type` is NIOSH's A, B or F.
    """

    profusion: Profusion | None = None
    shape: str | None = None
    zones: Mapping[Zone, ZoneGrade] = field(default_factory=dict)
    large_opacity: str | None = None
    largest_mm: tuple[float, float] | None = None
    aggregation: bool = False
    plaques: Asbestos = Asbestos()  # noqa: RUF009 - immutable
    stage: Stage | None = None
    quality: int | None = None
    defects: frozenset[Defect] = frozenset()
    affected_zones: frozenset[Zone] = frozenset()
    plaques_right: Pleura = field(default_factory=Pleura)
    plaques_left: Pleura = field(default_factory=Pleura)
    angle_obliteration: frozenset[Side] = frozenset()
    thickening_right: Pleura = field(default_factory=Pleura)
    thickening_left: Pleura = field(default_factory=Pleura)
    symbols: frozenset[Symbol] = frozenset()
    abnormalities: frozenset[Abnormality] = frozenset()
    see_physician: bool = False
    reading_type: str | None = None

    @property
    def is_unreadable(self) -> bool:
        """Whether the reader found that the film cannot be classified."""
        return self.quality == UNREADABLE

    @property
    def needs_referral(self) -> bool:
        """Whether there is a profusion of 1/0 or more, a large opacity, or a stage."""
        profusion = self.overall_profusion()
        has_small_opacities = profusion is not None and profusion.category > 0
        has_stage = self.stage not in (None, Stage.NONE)
        return has_small_opacities or bool(self.large_opacity) or has_stage

    @property
    def pleural_signs(self) -> Asbestos:
        """GBZ 70's pleural signs, whichever standard's fields they were written in."""
        return with_plaques(self.plaques, self.plaques_right, self.plaques_left)

    @property
    def zones_involved(self) -> frozenset[Zone]:
        """The zones that are ticked, or graded above 0/0."""
        clear = Profusion.P0_0.rank
        graded = {zone for zone, grade in self.zones.items() if grade.profusion.rank > clear}
        return self.affected_zones | graded

    def completed(self, *, asbestos_exposed: bool = False) -> Self:
        """The classification with the profusion and the stage that follow from its other parts.

        Where two parts contradict each other, the graver one counts. Plaques count towards the
        stage only for a worker who was exposed to asbestos.
        """
        return replace(
            self,
            profusion=self.overall_profusion(),
            large_opacity="B" if self.understates_large_opacity() else self.large_opacity,
            stage=self._final_stage(asbestos_exposed=asbestos_exposed),
        )

    def profusion_of_zones(self) -> Profusion | None:
        """The ILO profusion that the zones give, if any zone is graded."""
        return ilo.profusion(Reading(self.zones)) if self.zones else None

    def staging_of_signs(self, *, asbestos_exposed: bool) -> Staging:
        """The stage and clause that the zones, the largest opacity and the plaques give alone."""
        # The zone of a large opacity matters to neither standard.
        large = (LargeOpacity(Zone.RU, *self.largest_mm),) if self.largest_mm else ()
        plaques = self.pleural_signs if asbestos_exposed else Asbestos()
        return gbz70.stage(Reading(self.zones, large, self.aggregation, plaques))

    def understates_profusion(self) -> bool:
        """Whether the profusion is clearly lower than the zones give."""
        of_zones = self.profusion_of_zones()
        return bool(self.profusion and of_zones and of_zones.clearly_exceeds(self.profusion))

    def understates_zones(self) -> bool:
        """Whether even the worst zone is clearly lower than the profusion."""
        if not (self.profusion and self.zones):
            return False
        return all(self.profusion.clearly_exceeds(grade.profusion) for grade in self.zones.values())

    def understates_large_opacity(self) -> bool:
        """Whether the category is A, although the largest opacity alone is too long for that."""
        long_axis_mm = self.largest_mm[0] if self.largest_mm else 0
        return self.large_opacity == "A" and long_axis_mm > ilo.CATEGORY_A_MM

    def rules_out_stage_0(self) -> bool:
        """Whether the profusion is of category 2 or more, with no zones that would explain stage 0.

        GBZ 70 gives no stage to opacities in a single zone, however dense they are.
        """
        is_dense = self.profusion is not None and self.profusion.category >= 2
        return is_dense and (not self.zones or self.understates_zones())

    def overall_profusion(self) -> Profusion | None:
        """The profusion that counts: the reader's, unless the zones give a clearly higher one."""
        if self.profusion is None or self.understates_profusion():
            return self.profusion_of_zones()
        return self.profusion

    def _final_stage(self, *, asbestos_exposed: bool) -> Stage | None:
        of_signs = self.staging_of_signs(asbestos_exposed=asbestos_exposed).stage
        stage = max(self.stage or Stage.NONE, of_signs, key=lambda each: each.number)
        if stage != Stage.NONE:
            return stage
        if self.rules_out_stage_0():
            return None
        return Stage.NONE if self.stage or self._shows_stage_0() else None

    def _shows_stage_0(self) -> bool:
        """Whether enough is written down to be sure that no clause of GBZ 70 holds."""
        if self.large_opacity and not self.largest_mm:
            return False
        if self.zones:
            return not self.understates_zones()
        if self.profusion is None:
            return bool(self.largest_mm)
        return self.profusion.rank <= Profusion.P0_0.rank
