"""Refits a model version's thresholds to a site's films. The networks stay as they are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from screening.analysis import large_opacities
from screening.analysis.opacities import lung_field
from screening.analysis.screener import Screener
from screening.analysis.staging import COARSEST_MM, FIRST_POSITIVE_LEVEL, calibrated
from screening.analysis.triage import interpret
from screening.analysis.triage_input import network_input
from screening.errors import ScreeningError
from screening.evaluation import opacity_thresholds
from screening.evaluation.comparison import VersionComparison
from screening.evaluation.dataset import Example, Warn, read_chests
from screening.evaluation.opacity_thresholds import FEWEST_EACH_WAY, Signs
from screening.evaluation.triage_thresholds import (
    OperatingPoint,
    at_operating_point,
    fit_large_opacity,
    fit_thresholds,
)
from screening.imaging.radiograph import Array
from screening.runtime.bundle import Bundle, Part
from screening.runtime.weights import load_weights, save_weights

Thresholds = Mapping[Part, Mapping[str, float]]
_FEWEST_HEALTHY = 50
"""With fewer, a threshold for one film in a hundred would be a guess."""
_FEWEST_SICK = 20
_FEWEST_UNLABELLED = 50
_FOLDS = 5
_HEALTHY_NEEDED = f"{_FEWEST_HEALTHY} normal films of adults"
_GRADES_NEEDED = f"{FEWEST_EACH_WAY} graded films with dust disease and {FEWEST_EACH_WAY} without"


@dataclass(frozen=True)
class Calibration:
    """New thresholds for the parts that get any, and how they compare with the old ones."""

    thresholds: Thresholds
    comparison: VersionComparison


@dataclass(frozen=True)
class _Film:
    """What the networks make of a film, before any threshold.

    It has `signs` if it can teach staging: if it is graded, or is clear and fine enough.
    It has `large_evidence` if the version's triage finds the large opacities.
    """

    example: Example
    logits: Array
    signs: Signs | None
    is_fine_and_clear: bool
    large_evidence: float | None


@dataclass(frozen=True)
class _Plan:
    """What there are enough films to refit."""

    to_labels: bool
    to_clear_films: bool
    to_grades: bool
    point: OperatingPoint | None


def fit(
    examples: Sequence[Example], screener: Screener, point: OperatingPoint | None, warn: Warn
) -> Calibration:
    """Refits whatever the films suffice for, and sets triage to `point` if one is given.

    For the comparison, each film is judged by thresholds that were fitted without its patient.
    """
    is_unlabelled = point is not None and point.flag_rate is not None
    examples = [each for each in examples if is_unlabelled or each.label or each.grades]
    _require_enough(examples, point)
    films = list(_run_networks(examples, screener, warn, with_staging=not is_unlabelled))
    _require_enough([film.example for film in films], point)
    plan = _Plan(False, False, False, point) if is_unlabelled else _plan(films, point, warn)
    earlier = {
        Part.TRIAGE: screener.amfnet.thresholds,
        Part.OPACITIES: screener.detector.thresholds,
    }
    held_out = []
    for kept, others in _folds(films):
        thresholds = {**earlier, **_fitted(others, earlier, plan)}
        held_out += [(film, thresholds) for film in kept]
    before = _figures([(film, earlier) for film in films])
    comparison = VersionComparison(len(films), before, _figures(held_out), point is not None)
    return Calibration(_fitted(films, earlier, plan), comparison)


def write(calibration: Calibration, base: Bundle, folder: Path) -> dict[Part, Path]:
    """Writes copies of the base version's files with the new thresholds, and returns them."""
    files = {}
    for part, thresholds in calibration.thresholds.items():
        files[part] = folder / part.file_name
        weights = load_weights(base.file(part))
        save_weights(files[part], replace(weights, thresholds=dict(thresholds)))
    return files


def _require_enough(examples: Sequence[Example], point: OperatingPoint | None) -> None:
    healthy = sum(example.is_healthy_adult for example in examples)
    sick = sum(example.is_sick for example in examples)
    grades = [example.grades for example in examples if example.grades]
    if point is None:
        is_enough = healthy >= _FEWEST_HEALTHY or opacity_thresholds.can_move_offset(grades)
        problem = f"calibration needs {_HEALTHY_NEEDED}, or {_GRADES_NEEDED}"
        found = f"{healthy} normal and {len(grades)} graded films"
    elif point.sensitivity is not None:
        is_enough = sick >= _FEWEST_SICK
        problem = f"--sensitivity needs {_FEWEST_SICK} abnormal films"
        found = str(sick)
    elif point.specificity is not None:
        is_enough = healthy >= _FEWEST_HEALTHY
        problem = f"--specificity needs {_HEALTHY_NEEDED}"
        found = str(healthy)
    else:
        is_enough = len(examples) >= _FEWEST_UNLABELLED
        problem = f"--flag-rate needs {_FEWEST_UNLABELLED} chest films"
        found = str(len(examples))
    if not is_enough:
        raise ScreeningError(f"{problem}; the data has {found}")


def _run_networks(
    examples: Sequence[Example], screener: Screener, warn: Warn, *, with_staging: bool
) -> Iterator[_Film]:
    for example, chest in read_chests(examples, screener.unet, "Screening", warn):
        # Screening decides a film near a threshold at full precision, so thresholds are set by it.
        [outputs] = screener.amfnet.exactly([network_input(chest, screener.amfnet.options)])
        is_fine_and_clear = with_staging and example.is_clear and chest.pixel_mm <= COARSEST_MM
        signs = None
        if is_fine_and_clear or (with_staging and example.grades):
            signs = opacity_thresholds.signs_of(lung_field(chest), screener.detector)
        evidence = None
        if large_opacities.THRESHOLD in screener.amfnet.thresholds:
            evidence = large_opacities.strongest_evidence(outputs)
        yield _Film(example, outputs[0], signs, is_fine_and_clear, evidence)


def _plan(films: Sequence[_Film], point: OperatingPoint | None, warn: Warn) -> _Plan:
    grades = [film.example.grades for film in films if film.example.grades]
    plan = _Plan(
        to_labels=sum(film.example.is_healthy_adult for film in films) >= _FEWEST_HEALTHY,
        to_clear_films=sum(film.is_fine_and_clear for film in films) >= _FEWEST_HEALTHY,
        to_grades=opacity_thresholds.can_move_offset(grades),
        point=point,
    )
    if not (plan.to_labels or point):
        warn(f"The triage thresholds stay: they need {_HEALTHY_NEEDED}.")
    if not (plan.to_clear_films or plan.to_grades):
        fine = f"{_FEWEST_HEALTHY} normal films of {COARSEST_MM} mm or finer"
        warn(f"The staging thresholds stay: they need {fine}, or {_GRADES_NEEDED}.")
    return plan


def _folds(films: Sequence[_Film]) -> Iterator[tuple[list[_Film], list[_Film]]]:
    """Each fifth of the patients' films, with all the other films."""
    patients = [film.example.patient or str(row) for row, film in enumerate(films)]
    fold_of = {patient: place % _FOLDS for place, patient in enumerate(dict.fromkeys(patients))}
    if len(fold_of) < _FOLDS:
        raise ScreeningError(f"calibration needs the films of at least {_FOLDS} patients")
    for fold in range(_FOLDS):
        by_membership = defaultdict(list)
        for film, patient in zip(films, patients, strict=True):
            by_membership[fold_of[patient] == fold].append(film)
        yield by_membership[True], by_membership[False]


def _fitted(films: Sequence[_Film], earlier: Thresholds, plan: _Plan) -> Thresholds:
    fitted = {}
    if plan.to_labels or plan.point:
        fitted[Part.TRIAGE] = _fitted_triage(films, earlier[Part.TRIAGE], plan)
    if plan.to_clear_films or plan.to_grades:
        fitted[Part.OPACITIES] = _fitted_staging(films, earlier[Part.OPACITIES], plan)
    return fitted


def _fitted_triage(
    films: Sequence[_Film], earlier: Mapping[str, float], plan: _Plan
) -> dict[str, float]:
    thresholds = dict(earlier)
    if plan.to_labels:
        labelled = [film for film in films if film.example.label]
        thresholds = fit_thresholds(*_examples_and_logits(labelled), thresholds)
        if large_opacities.THRESHOLD in thresholds:
            healthy = [film.large_evidence for film in films if film.example.is_healthy_adult]
            thresholds |= fit_large_opacity(np.array(healthy))
    if plan.point:
        thresholds = at_operating_point(plan.point, *_examples_and_logits(films), thresholds)
    # `doctor` holds later films against the share that these thresholds flag here.
    flags = [interpret(film.logits, thresholds).flagged for film in films]
    return thresholds | {"flag_rate": float(np.mean(flags))}


def _examples_and_logits(films: Sequence[_Film]) -> tuple[list[Example], Array]:
    return [film.example for film in films], np.array([film.logits for film in films])


def _fitted_staging(
    films: Sequence[_Film], earlier: Mapping[str, float], plan: _Plan
) -> dict[str, float]:
    """Where there are readers' grades, they outrank the healthy films."""
    clear = [film.signs for film in films if film.signs and film.is_fine_and_clear]
    graded = [(f.signs, f.example.grades) for f in films if f.signs and f.example.grades]
    thresholds = dict(earlier)
    if plan.to_clear_films and clear:
        thresholds |= opacity_thresholds.fit_to_healthy(clear)
    if plan.to_grades and not all(given.needs_referral for _, given in graded):
        thresholds |= opacity_thresholds.fit_to_grades(graded, earlier, move_offset=True)
    return thresholds


def _figures(films: Sequence[tuple[_Film, Thresholds]]) -> dict[str, float]:
    """The shares of films that are flagged, when each is judged by the thresholds beside it."""
    marks = defaultdict(list)
    for film, thresholds in films:
        example = film.example
        triage = interpret(film.logits, thresholds[Part.TRIAGE])
        marks["all_films_flagged"].append(triage.flagged)
        if example.is_healthy_adult or example.is_sick:
            kind = "abnormal" if example.is_sick else "healthy_adults"
            marks[f"{kind}_flagged"].append(triage.flagged)
            marks[f"{kind}_urgent"].append(triage.urgent)
        if film.signs:
            worst = calibrated(film.signs.levels, thresholds[Part.OPACITIES]).max()
            if film.is_fine_and_clear:
                marks["healthy_adults_dust_flagged"].append(worst >= FIRST_POSITIVE_LEVEL)
            elif example.grades and example.grades.needs_referral:
                marks["dust_disease_flagged"].append(worst >= FIRST_POSITIVE_LEVEL)
    return {name: round(float(np.mean(each)), 4) for name, each in sorted(marks.items())}
