"""The screening function: radiographs in, findings out. It knows no database, queue or network."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from torch import nn

from screening.analysis import staging, triage
from screening.analysis.bundle import Bundle, Part
from screening.analysis.findings import Findings, Opacity, Status
from screening.analysis.lungs import Box, Chest, find_chests
from screening.analysis.opacities import detector_input, find_opacities, lung_field
from screening.analysis.runtime import Runner
from screening.analysis.weights import load_weights
from screening.errors import ScreeningError, UnsuitableError
from screening.imaging.radiograph import Array, Radiograph
from screening.networks.amfnet import AMFNet
from screening.networks.detector import OpacityDetector
from screening.networks.unet import LungUNet

NETWORKS: dict[Part, Callable[..., nn.Module]] = {
    Part.TRIAGE: AMFNet,
    Part.LUNGS: LungUNet,
    Part.OPACITIES: OpacityDetector,
}


@dataclass(frozen=True)
class Screening:
    """A film's findings, with what an overlay needs to show them."""

    findings: Findings
    chest: Chest | None = None
    opacities: Sequence[Opacity] = ()
    heat_map: triage.HeatMap | None = None


def load_runner(bundle: Bundle, part: Part) -> Runner:
    """One of a version's networks."""
    return Runner(NETWORKS[part], load_weights(bundle.file(part)))


class Screener:
    """One model version, loaded."""

    def __init__(self, bundle: Bundle) -> None:
        self.version = bundle.version
        self.unet = load_runner(bundle, Part.LUNGS)
        self.amfnet = load_runner(bundle, Part.TRIAGE)
        self.detector = load_runner(bundle, Part.OPACITIES)

    def screen(self, films: Sequence[Radiograph | ScreeningError]) -> list[Screening]:
        """One screening for each film. An error stands for a file that could not be read, and becomes its reason."""
        chests = iter(find_chests([film for film in films if isinstance(film, Radiograph)], self.unet))
        found = [next(chests) if isinstance(film, Radiograph) else film for film in films]
        outputs = iter(self.run_triage([chest for chest in found if isinstance(chest, Chest)]))
        return [self._finish(each, *next(outputs)) if isinstance(each, Chest) else refused(each) for each in found]

    def stream(self, films: Iterable[Radiograph | ScreeningError]) -> Iterator[Screening]:
        """`screen` for any number of films, a batch at a time."""
        remaining = iter(films)
        while batch := list(islice(remaining, self.unet.batch_size)):
            yield from self.screen(batch)

    def run_triage(self, chests: Sequence[Chest]) -> list[tuple[Array, ...]]:
        """AMFNet's logits and maps for each chest."""
        return self.amfnet([triage.network_input(chest, self._frame(chest)) for chest in chests])

    def _frame(self, chest: Chest) -> Box:
        return triage.frame(chest, whole_film=self.amfnet.network.whole_film)

    def _finish(self, chest: Chest, logits: Array, maps: Array) -> Screening:
        field = lung_field(chest)
        [outputs] = self.detector([detector_input(field)])
        opacities = find_opacities(field, outputs, self.detector.thresholds)
        dust, reason = staging.assess(chest, field, outputs[-1], opacities, self.detector.thresholds)
        pattern = triage.interpret(logits, self.amfnet.thresholds)
        findings = Findings(Status.SCREENED, reason, chest.spacing, pattern, dust, chest.corrections)
        heat_map = triage.heat_map(maps, self._frame(chest)) if pattern.flagged else None
        return Screening(findings, chest, opacities, heat_map)


def refused(cause: ScreeningError | str) -> Screening:
    """The outcome for a film that the gate or the file reader turned away."""
    status = Status.NOT_ASSESSED if isinstance(cause, UnsuitableError | str) else Status.FAILED
    return Screening(Findings(status, str(cause)))
