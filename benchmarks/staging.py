"""Staging on the public films: real disease, simulated disease, and other vendors' processing.

Give the folder of films (see CONTRIBUTING.md), a folder from `screening simulate`, and optionally
a model version.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.common import show
from benchmarks.figures import auc_in_words, is_strict_normal, share
from screening.analysis.findings import Opacity, Pneumoconiosis
from screening.analysis.lungs import Chest
from screening.analysis.screener import Film, Screener, Screening
from screening.evaluation.boxes import box_on_chest
from screening.evaluation.dataset import Example, in_split, read_dataset
from screening.imaging.radiograph import Array, resized
from screening.rules.priority import Priority, concern
from screening.settings import load_settings
from screening.standards.gbz70 import Stage
from screening.store import models
from screening.training.augment import blurred, compressed, sharpened

MILIARY = ("CHNCXR_0555_1", "CHNCXR_0600_1", "CHNCXR_0639_1")
FILMS_TO_CHANGE = 50
FEWEST_IN_A_SOURCE = 20


def noisy(pixels: Array) -> Array:
    return pixels + np.random.default_rng(0).standard_normal(pixels.shape, np.float32) / 50


def halved(pixels: Array) -> Array:
    return resized(pixels, pixels.shape[1] // 2, pixels.shape[0] // 2)


CHANGES: dict[str, Callable[[Array], Array]] = {
    "sharpened": lambda pixels: sharpened(pixels, 2, 1.5),
    "blurred": lambda pixels: blurred(pixels, 1.5),
    "gamma 0.6": lambda pixels: pixels ** np.float32(0.6),
    "gamma 1.6": lambda pixels: pixels ** np.float32(1.6),
    "noise of 2%": noisy,
    "JPEG of quality 50": lambda pixels: compressed(pixels, 50),
    "half the resolution": halved,
}


@dataclass(frozen=True)
class Staged:
    """What staging made of a film. `masses_found` has an answer for each boxed mass."""

    example: Example
    dust: Pneumoconiosis
    priority: Priority
    masses_found: list[bool]


def staged(
    screener: Screener, examples: Sequence[Example], change: Callable[[Array], Array] = np.asarray
) -> list[Staged]:
    """Stages the films that pass the gate, after a change to their pixels."""

    def read(example: Example) -> Film:
        film = example.read()
        return replace(film, pixels=change(film.pixels).clip(0, 1))

    def result(example: Example, _: Film, screening: Screening) -> Staged | None:
        dust = screening.findings.pneumoconiosis
        if dust is None or screening.chest is None:
            return None
        priority = concern(screening.findings).rank.priority
        found = masses_found(example, screening.chest, screening.opacities)
        return Staged(example, dust, priority, found)

    return [each for each in screener.stream(examples, read, result) if each]


def masses_found(example: Example, chest: Chest, opacities: Sequence[Opacity]) -> list[bool]:
    """A mass is found if a large opacity is centred in its box."""
    width_mm, height_mm = chest.extent_mm
    centres = [(o.x_mm / width_mm, o.y_mm / height_mm) for o in opacities if o.shape is None]
    boxes = [box_on_chest(mark, chest) for mark in example.marks if mark.label == "mass"]
    return [
        any(box.left <= x <= box.right and box.top <= y <= box.bottom for x, y in centres)
        for box in boxes
        if box
    ]


def is_workers_kind(example: Example) -> bool:
    """Whether it is an upright film of an adult."""
    return not (example.is_child or example.is_bedside)


def nih_with(finding: str, examples: Sequence[Example]) -> list[Example]:
    return [e for e in examples if e.source == "nih" and finding in e.cell("findings")]


def healthy(films: Sequence[Staged]) -> None:
    groups = {"strict normals": [film for film in films if is_strict_normal(film.example)]}
    for source in sorted({film.example.source for film in films}):
        groups[f"{source} normals"] = [film for film in films if film.example.source == source]
    for name, group in groups.items():
        if len(group) >= FEWEST_IN_A_SOURCE:
            show(f"{name}: flagged for dust", share(film.dust.flagged for film in group))
            show("  with a large opacity", share(film.dust.large_opacity for film in group))
    strict = groups["strict normals"]
    show("strict normals with no stage", share(film.dust.stage is None for film in strict))


def masses(films: Sequence[Staged]) -> None:
    tested = [film for film in films if film.example.split == "test"]
    for name, group in (("test", tested), ("val and test", films)):
        show(f"masses in {name}: a large opacity", share(f.dust.large_opacity for f in group))
        show("  routine", share(film.priority == Priority.ROUTINE for film in group))
        show("  stage III", share(film.dust.stage == Stage.III for film in group))
        show("  stage 0", share(film.dust.stage == Stage.NONE for film in group))
    found = [is_found for film in films for is_found in film.masses_found]
    show("boxed masses in val and test, outlined", share(found))


def fibrosis(films: Sequence[Staged], normal: Sequence[Staged]) -> None:
    healthy_scores = [film.dust.score for film in normal if is_strict_normal(film.example)]
    groups = {
        "test": [film for film in films if film.example.split == "test"],
        "val and test": films,
    }
    for name, group in groups.items():
        scores = [film.dust.score for film in group]
        show(f"AUC, fibrosis in {name}", auc_in_words(scores, healthy_scores))


def miliary(films: Sequence[Staged]) -> None:
    for film in films:
        zones = sum(zone.profusion.category > 0 for zone in film.dust.zones.values())
        show(film.example.path.stem, f"{film.dust.profusion} in {zones} zones; {film.dust.stage}")


def sizes(simulated: Sequence[Staged]) -> None:
    """How far the axes of the longest large opacity are from the simulator's."""
    errors = []
    for film in simulated:
        assert film.example.grades
        true_mm = film.example.grades.largest_mm
        found_mm = [(o.long_axis_mm, o.short_axis_mm) for o in film.dust.large_opacities]
        if true_mm and found_mm:
            errors.append(np.abs(np.subtract(max(found_mm), true_mm)))
    long_mm, short_mm = np.median(errors, axis=0)
    show("simulated masses: median error", f"long axis {long_mm:.1f} mm, short {short_mm:.1f} mm")
    show("simulated masses found", share(f for film in simulated for f in film.masses_found))


def other_processing(
    screener: Screener, normal: Sequence[Staged], simulated: Sequence[Staged]
) -> None:
    clear = [f.example for f in normal if is_strict_normal(f.example) and not f.dust.flagged]
    flagged = [
        film.example
        for film in simulated
        if film.example.grades and film.example.grades.stage == Stage.II and film.dust.flagged
    ]
    for name, change in CHANGES.items():
        changed = staged(screener, clear[:FILMS_TO_CHANGE], change)
        show(f"{name}: normals newly flagged", share(film.dust.flagged for film in changed))
        changed = staged(screener, flagged[:FILMS_TO_CHANGE], change)
        show(f"{name}: stage II unflagged", share(not film.dust.flagged for film in changed))


def main() -> None:
    folder = Path(sys.argv[1])
    version = sys.argv[3] if sys.argv[3:] else models.FOLLOW_PACKAGE
    screener = Screener(models.find(load_settings().home, version))
    examples = list(filter(is_workers_kind, read_dataset(folder, folder / "boxes.csv")))
    unseen = [example for example in examples if example.split != "train"]
    normal = staged(screener, [e for e in in_split(examples, "test") if e.is_healthy_adult])
    healthy(normal)
    masses(staged(screener, nih_with("mass", unseen)))
    fibrosis(staged(screener, nih_with("fibrosis", unseen)), normal)
    miliary(staged(screener, [example for example in examples if example.path.stem in MILIARY]))
    painted = Path(sys.argv[2])
    simulated = staged(screener, read_dataset(painted, painted / "boxes.csv"))
    sizes(simulated)
    other_processing(screener, normal, simulated)


if __name__ == "__main__":
    main()
