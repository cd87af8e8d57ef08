"""Fits the detector's thresholds to the films of healthy adults."""

from collections.abc import Sequence

import numpy as np

from screening.analysis.opacities import LungField, detector_input, large_candidates
from screening.analysis.runtime import Runner
from screening.analysis.staging import FIRST_POSITIVE_LEVEL, FIRST_VISIBLE_LEVEL, cell_levels, zone_level


def worst_signs(field: LungField, detector: Runner) -> tuple[float, float]:
    """The worst zone's level, and the confidence in the likeliest large opacity, before any threshold."""
    [outputs] = detector([detector_input(field)])
    levels = map(zone_level, cell_levels(field, outputs[-1]).values())
    return max(levels, default=0), float(large_candidates(field, outputs, 0.01)[:, 4].max(initial=0))


def fit_thresholds(healthy: Sequence[tuple[float, float]]) -> dict[str, float]:
    """From `worst_signs`: at most 3% of healthy adults reach 1/0, 8% reach 0/1, and 1% get a large opacity."""
    levels, confidences = np.array(healthy).T
    excess = np.quantile(levels, (0.97, 0.92)) - (FIRST_POSITIVE_LEVEL, FIRST_VISIBLE_LEVEL)
    return {
        "profusion_offset": max(float(excess.max()), 0.0),
        "large_opacity": max(float(np.quantile(confidences, 0.99)), 0.5),
    }
