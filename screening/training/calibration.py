"""Refits a model version's thresholds to a site's labelled films. The networks stay as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from screening.analysis.bundle import Bundle, Part
from screening.analysis.opacities import lung_field
from screening.analysis.screener import Screener
from screening.analysis.staging import COARSEST_MM
from screening.analysis.triage import interpret
from screening.analysis.weights import load_weights, save_weights
from screening.errors import ScreeningError
from screening.imaging.radiograph import Array
from screening.training import opacity_thresholds, triage_thresholds
from screening.training.dataset import Example, Warn, read_chests

FEWEST_HEALTHY = 50
"""With fewer, a threshold for one film in a hundred would be a guess."""


@dataclass(frozen=True)
class Calibration:
    """New thresholds, and the share of each kind of film that triage marks before and after."""

    thresholds: dict[Part, dict[str, float]]
    films: int
    before: dict[str, float]
    after: dict[str, float]


def fit(examples: Sequence[Example], screener: Screener, warn: Warn) -> Calibration:
    """The detector's thresholds are refitted too, where enough healthy films are fine enough to be staged."""
    labelled = [example for example in examples if example.label]
    _require_healthy(labelled)
    seen, rows, signs = [], [], []
    for example, chest in read_chests(labelled, screener.unet, "Screening", warn):
        seen.append(example)
        rows.append(screener.run_triage([chest])[0][0])
        if example.is_healthy_adult and chest.pixel_mm <= COARSEST_MM:
            signs.append(opacity_thresholds.worst_signs(lung_field(chest), screener.detector))
    _require_healthy(seen)
    logits, earlier = np.stack(rows), screener.amfnet.thresholds
    thresholds = {Part.TRIAGE: triage_thresholds.fit_thresholds(seen, logits, earlier)}
    if len(signs) >= FEWEST_HEALTHY:
        thresholds[Part.OPACITIES] = opacity_thresholds.fit_thresholds(signs)
    else:
        warn(f"The staging thresholds stay: they need {FEWEST_HEALTHY} normal films of {COARSEST_MM} mm or finer.")
    before, after = (_shares(seen, logits, each) for each in (earlier, thresholds[Part.TRIAGE]))
    return Calibration(thresholds, len(seen), before, after)


def write(calibration: Calibration, base: Bundle, folder: Path) -> dict[Part, Path]:
    """Copies of the base version's files with the new thresholds, for the parts that have any."""
    files = {part: folder / part.file_name for part in calibration.thresholds}
    for part, path in files.items():
        weights = load_weights(base.file(part))
        record = weights.training | {"calibrated": {"from": base.name, "films": calibration.films}}
        save_weights(path, replace(weights, thresholds=calibration.thresholds[part], training=record))
    return files


def _require_healthy(examples: Sequence[Example]) -> None:
    if (count := sum(example.is_healthy_adult for example in examples)) < FEWEST_HEALTHY:
        raise ScreeningError(f"calibration needs {FEWEST_HEALTHY} normal films of adults, and the data has {count}")


def _shares(examples: Sequence[Example], logits: Array, thresholds: Mapping[str, float]) -> dict[str, float]:
    results = [interpret(row, thresholds) for row in logits]
    kinds = {
        "healthy adults": [r for r, e in zip(results, examples, strict=True) if e.is_healthy_adult],
        "abnormal films": [r for r, e in zip(results, examples, strict=True) if e.label != "normal"],
    }
    return {
        f"{kind} {mark}": float(np.mean([getattr(result, mark) for result in group]))
        for kind, group in kinds.items()
        for mark in ("flagged", "urgent")
        if group
    }
