"""The screening function: radiographs in, findings out. It knows no database, queue or network."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TypeVar

from screening.analysis import (
    large_opacities,
    lungs,
    places,
    proving,
    staging,
    triage,
    triage_input,
)
from screening.analysis.findings import Findings, Opacity, Status, Triage
from screening.analysis.lungs import Chest, find_chests
from screening.analysis.opacities import (
    LungField,
    boxed_large_opacities,
    detector_input,
    find_small_opacities,
    lung_field,
)
from screening.analysis.opinion import triage_opinion
from screening.errors import ScreeningError, UnsuitableError
from screening.hardware import in_parallel, tune_for_films
from screening.imaging.radiograph import Array, Radiograph
from screening.networks.layout import judges_patches
from screening.runtime.bundle import Bundle, Part
from screening.runtime.loader import load_runner
from screening.runtime.runner import Outputs, Runner

T = TypeVar("T")
U = TypeVar("U")
Film = Radiograph | ScreeningError
"""An error stands for a file that could not be read, and becomes its reason."""


@dataclass(frozen=True)
class Screening:
    """A film's findings, with what an overlay needs to show them."""

    findings: Findings
    chest: Chest | None = None
    opacities: Sequence[Opacity] = ()
    heat_map: places.HeatMap | None = None


class Screener:
    """One model version, loaded."""

    def __init__(
        self, bundle: Bundle, load: Callable[[Bundle, Part], Runner] = load_runner
    ) -> None:
        tune_for_films()
        self.version = bundle.version
        self.amfnet = load(bundle, Part.TRIAGE)
        self.unet = load(bundle, Part.LUNGS)
        self.detector = load(bundle, Part.OPACITIES)
        self._first_proof: list[Array] = []

    def prove(self) -> None:
        """Runs all three networks on a built-in film, and raises if they fail or give nonsense."""
        chest = proving.phantom()
        [segmented] = self.unet([lungs.network_input(chest.film)])
        [detected] = self.detector([detector_input(lung_field(chest))])
        [triaged] = self.run_triage([chest])
        outputs = [*segmented, detected[-1], triaged[0]]
        proving.require_sound(outputs, self._first_proof or outputs)
        self._first_proof = self._first_proof or outputs

    def screen(self, films: Sequence[Film]) -> list[Screening]:
        """One screening for each film."""
        readable = [film for film in films if isinstance(film, Radiograph)]
        located = iter(find_chests(readable, self.unet))
        found = [next(located) if isinstance(film, Radiograph) else film for film in films]
        chests = [each for each in found if isinstance(each, Chest)]
        fields = [lung_field(chest) for chest in chests]
        detected = self.detector([detector_input(field) for field in fields])
        done = map(self._finish, chests, fields, self.run_triage(chests), detected)
        return [next(done) if isinstance(each, Chest) else refused(each) for each in found]

    def stream(
        self, items: Iterable[T], read: Callable[[T], Film], then: Callable[[T, Film, Screening], U]
    ) -> Iterator[U]:
        """Screens any number of items on all cores, and gives what `then` makes of each, in order.

        `read` turns an item into its film.
        """

        def work(batch: list[T]) -> list[U]:
            films = [read(item) for item in batch]
            return list(map(then, batch, films, self.screen(films)))

        return chain.from_iterable(in_parallel(work, _batches(items, self.amfnet.batch_size)))

    def run_triage(self, chests: Sequence[Chest]) -> list[Outputs]:
        """AMFNet's outputs for each chest. A close call is run again at full precision."""
        amfnet = self.amfnet
        images = [triage_input.network_input(chest, amfnet.options) for chest in chests]
        outputs = amfnet(images)
        for index, rough in enumerate(outputs):
            if amfnet.error and self._is_close_call(rough):
                [outputs[index]] = amfnet.exactly([images[index]])
        return outputs

    def _is_close_call(self, outputs: Outputs) -> bool:
        thresholds = self.amfnet.thresholds
        if triage.is_close_call(outputs[0], thresholds, self.amfnet.error):
            return True
        if large_opacities.THRESHOLD not in thresholds:
            return False
        margin = large_opacities.strongest_evidence(outputs) - thresholds[large_opacities.THRESHOLD]
        return abs(margin) < self.amfnet.error

    def _finish(
        self, chest: Chest, field: LungField, triaged: Outputs, detected: Outputs
    ) -> Screening:
        thresholds = self.detector.thresholds
        large = self._large_opacities(chest, field, triaged, detected)
        opacities = [*large, *find_small_opacities(field, detected)]
        pattern, heat_map = self._triage(chest, triaged)
        opinion = triage_opinion(chest, pattern, heat_map)
        dust, reason = staging.assess(chest, field, detected[-1], opacities, thresholds, opinion)
        findings = Findings(
            Status.SCREENED, reason, chest.spacing, pattern, dust, chest.corrections
        )
        return Screening(findings, chest, opacities, heat_map)

    def _large_opacities(
        self, chest: Chest, field: LungField, triaged: Outputs, detected: Outputs
    ) -> list[Opacity]:
        threshold = self.amfnet.thresholds.get(large_opacities.THRESHOLD)
        if threshold is None:
            return boxed_large_opacities(field, detected, self.detector.thresholds["large_opacity"])
        frame = triage_input.frame(chest, self.amfnet.options)
        return large_opacities.find_large_opacities(triaged, chest, frame, threshold)

    def _triage(self, chest: Chest, outputs: Outputs) -> tuple[Triage, places.HeatMap]:
        thresholds = self.amfnet.thresholds
        frame = triage_input.frame(chest, self.amfnet.options)
        pattern = triage.interpret(outputs[0], thresholds)
        if not judges_patches(self.amfnet.options):
            # The paper's network has maps too coarse and too unsure to name a zone by.
            return pattern, places.class_heat_map(outputs, frame)
        heat_map = places.patch_heat_map(outputs, frame)
        if pattern.flagged:
            pattern = replace(
                pattern,
                zone=places.nearest_zone(chest, heat_map.peak),
                findings=places.named_findings(outputs, chest, frame, thresholds),
            )
        return pattern, heat_map


def _batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def refused(cause: ScreeningError | str) -> Screening:
    """The outcome for a film that the gate or the file reader turned away."""
    status = Status.NOT_ASSESSED if isinstance(cause, UnsuitableError | str) else Status.FAILED
    return Screening(Findings(status, str(cause)))
