"""Fits triage's probabilities and thresholds to films."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from screening.analysis import large_opacities
from screening.analysis.findings import LABELS
from screening.analysis.lungs import softmax
from screening.analysis.places import naming_threshold
from screening.analysis.triage import calibrated, interpret, risks
from screening.evaluation.dataset import Example, require
from screening.evaluation.metrics import auc, macro_f1
from screening.imaging.radiograph import Array
from screening.networks.layout import NAMED_FINDINGS, NORMAL

FLAGGED_SHARE = 0.18
URGENT_SHARE = 0.01
"""These are shares of healthy adults. Staging's own flags add a few more films to each."""
_LARGE_OPACITY_SHARE = 0.01
_LEAST_LARGE_EVIDENCE = 3.0
"""Below this, dense small opacities are often taken for a large one."""
_UNCALIBRATED = {"temperature": 1.0, "normal_bias": 0.0}
_TEMPERATURES = np.geomspace(0.4, 4, 31).tolist()
_BIASES = np.linspace(-2, 2, 41).tolist()
_FEWEST_EACH_WAY = 10
_WRONGLY_NAMED_SHARE = 0.1
"""A finding is named in at most this share of the sick films that are known not to have it."""
_LEAST_AUC_TO_NAME = 0.65


@dataclass(frozen=True)
class OperatingPoint:
    """What a site asks of the flag. One of the three shares is given."""

    sensitivity: float | None = None
    specificity: float | None = None
    flag_rate: float | None = None


def fit_thresholds(
    examples: Sequence[Example], logits: Array, earlier: Mapping[str, float] = _UNCALIBRATED
) -> dict[str, float]:
    """Thresholds that flag `FLAGGED_SHARE` of the healthy adults, and make `URGENT_SHARE` urgent.

    Whatever the data, a film that is more likely abnormal than not is flagged, and only such a
    film is urgent.
    """
    labels = np.array([LABELS.index(str(example.label)) for example in examples])
    thresholds = {**earlier, **_fitted_scaling(labels, logits)}
    is_healthy = np.array([example.is_healthy_adult for example in examples])
    normal = logits[is_healthy if is_healthy.any() else labels == NORMAL]
    require(list(normal), "normal film to set thresholds by")
    return thresholds | fit_to_hospitals([normal], thresholds)


def fit_to_hospitals(healthy: Sequence[Array], scaling: Mapping[str, float]) -> dict[str, float]:
    """The thresholds for the flag and for urgency, from each hospital's healthy films' logits.

    Hospitals' scores lie far apart. The one that scores lowest sets the flag, so that its sick are
    not passed. The one that scores highest sets urgency, so that its healthy do not swamp the list.
    """
    flagged = [0.5]
    urgent = [0.5]
    for logits in healthy:
        abnormal, acute = _risks(list(logits), scaling)
        flagged.append(float(np.quantile(abnormal, 1 - FLAGGED_SHARE)))
        urgent.append(float(np.quantile(acute, 1 - URGENT_SHARE)))
    return {"flagged": min(flagged), "urgent": max(urgent)}


def fit_large_opacity(healthy: Array) -> dict[str, float]:
    """The threshold for a large opacity, from the strongest evidence in each healthy film."""
    rare = float(np.quantile(healthy, 1 - _LARGE_OPACITY_SHARE))
    return {large_opacities.THRESHOLD: max(rare, _LEAST_LARGE_EVIDENCE)}


def at_operating_point(
    point: OperatingPoint,
    examples: Sequence[Example],
    logits: Array,
    thresholds: Mapping[str, float],
) -> dict[str, float]:
    """The thresholds, with the flag moved to where these films meet the operating point."""
    abnormal, _ = _risks(list(logits), thresholds)
    if point.sensitivity is not None:
        sick = abnormal[[example.is_sick for example in examples]]
        flagged = _reached_by(sick, point.sensitivity)
    elif point.specificity is not None:
        healthy = abnormal[[example.is_healthy_adult for example in examples]]
        flagged = 1 - _reached_by(1 - healthy, point.specificity)
    else:
        assert point.flag_rate is not None
        flagged = _reached_by(abnormal, point.flag_rate)
    # A film that is not even flagged must not be urgent.
    return {**thresholds, "flagged": flagged, "urgent": max(thresholds["urgent"], flagged)}


def _reached_by(scores: Array, share: float) -> float:
    """A threshold that this share of the probabilities pass, or as few more as can be.

    It lies halfway to the next one down, so that no film sits on it.
    """
    require(list(scores), "film to set the operating point by")
    count = math.ceil(round(share * len(scores), 9))
    last_in = np.sort(scores)[-max(count, 1)]
    first_out = scores[scores < last_in].max(initial=0)
    return float(last_in + first_out) / 2


def _risks(logits: Sequence[Array], thresholds: Mapping[str, float]) -> tuple[Array, Array]:
    abnormal, acute = np.array([risks(row, thresholds) for row in logits]).T
    return abnormal, acute


def _fitted_scaling(labels: Array, logits: Array) -> dict[str, float]:
    """The temperature and the bias that explain the labels best, if there are enough films."""
    is_normal = labels == NORMAL
    if min(is_normal.sum(), (~is_normal).sum()) < _FEWEST_EACH_WAY:
        return {}
    # Normal and abnormal films count alike, or the probabilities would echo how the set was made.
    weights = np.where(is_normal, 1 / is_normal.sum(), 1 / (~is_normal).sum())

    def cross_entropy(scaling: Mapping[str, float]) -> float:
        of_truth = softmax(calibrated(logits, scaling))[np.arange(len(labels)), labels]
        return float(-np.log(of_truth + 1e-9) @ weights)

    grid = product(_TEMPERATURES, _BIASES)
    return min(({"temperature": t, "normal_bias": bias} for t, bias in grid), key=cross_entropy)


def fit_naming(examples: Sequence[Example], targets: Array, logits: Array) -> dict[str, float]:
    """A threshold for each finding that the network can tell from other disease in these films.

    `targets` and `logits` have a column for each finding. A target of 1 or 0 is a known answer.
    """
    is_sick_adult = np.array([example.is_sick and not example.is_child for example in examples])
    thresholds = {}
    for index, name in enumerate(NAMED_FINDINGS):
        having = logits[is_sick_adult & (targets[:, index] == 1), index]
        lacking = logits[is_sick_adult & (targets[:, index] == 0), index]
        is_measured = min(len(having), len(lacking)) >= _FEWEST_EACH_WAY
        if is_measured and auc(having, lacking) >= _LEAST_AUC_TO_NAME:
            threshold = float(np.quantile(lacking, 1 - _WRONGLY_NAMED_SHARE))
            thresholds[naming_threshold(name)] = threshold
    return thresholds


def triage_figures(
    examples: Sequence[Example], logits: Array, thresholds: Mapping[str, float]
) -> dict[str, float]:
    """Macro-F1, the AUC within each source, and their mean as a `score`.

    Within one source, the source cannot help to tell sick from healthy.
    """
    results = [interpret(row, thresholds) for row in logits]
    truth = np.array([example.label for example in examples])
    sources = np.array([example.source for example in examples])
    answers = np.array([result.label for result in results])
    abnormal = np.array([result.abnormal for result in results])
    has_class = truth != "other"
    figures = {"macro_f1": macro_f1(truth[has_class], answers[has_class])}
    for source in np.unique(sources):
        sick = abnormal[(sources == source) & (truth != "normal")]
        healthy = abnormal[(sources == source) & (truth == "normal")]
        if min(len(sick), len(healthy)) >= _FEWEST_EACH_WAY:
            figures[f"auc_{source}" if source else "auc"] = auc(sick, healthy)
    return {"score": float(np.mean(list(figures.values()))), **figures}
