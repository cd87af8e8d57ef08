"""The lungs' outline on the `test` films, before and after it is kept out of the abdomen.

Give the folder of films (see CONTRIBUTING.md).
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import show
from benchmarks.figures import share
from screening.analysis.lungs import Chest, find_chests, network_input
from screening.analysis.sides import LEFT, RIGHT, lung_sides
from screening.evaluation.dataset import Example, in_split, read_dataset
from screening.evaluation.metrics import dice
from screening.hardware import in_parallel, tune_for_films
from screening.imaging.radiograph import Array, Radiograph, from_bytes, resized, to_bytes
from screening.runtime.bundle import SHIPPED, Bundle, Part
from screening.runtime.loader import load_runner
from screening.training.augment import blurred

UNET = load_runner(Bundle(SHIPPED), Part.LUNGS)
TONED_FILMS = 120
OVERRUN = 0.1
"""An outline overruns if it ends this share of a lung's height lower than on the original film."""
TONES: dict[str, Callable[[Array], Array]] = {
    "bright": lambda pixels: pixels**0.3,
    "burnt out": lambda pixels: 1.35 * pixels**0.6,
    "dark": lambda pixels: pixels**3,
    "locally equalised": lambda pixels: from_bytes(
        cv2.createCLAHE(8, (6, 6)).apply(to_bytes(pixels))
    ),
    "washed out": lambda pixels: 0.55 + 2 * (pixels - 0.85 * blurred(pixels, 14) - 0.075),
}


@dataclass(frozen=True)
class Outlined:
    """A film's chest, and the map of sides that the U-Net alone gives for it."""

    chest: Chest
    first_sides: Array

    @property
    def was_trimmed(self) -> bool:
        return not np.array_equal(self.chest.sides, self.first_sides)


def outlined(film: Radiograph) -> Outlined | None:
    [chest] = find_chests([film], UNET)
    if isinstance(chest, str):
        return None
    [(logits, _, _)] = UNET([network_input(chest.film)])
    return Outlined(chest, lung_sides(logits))


def outline_all(examples: Iterable[Example]) -> list[Outlined]:
    return list(filter(None, in_parallel(lambda example: outlined(example.read()), examples)))


def overruns(sides: Array, original: Array) -> bool:
    for side in (RIGHT, LEFT):
        _, top, _, height = cv2.boundingRect((original == side).view(np.uint8))
        if height and (sides[top + round(height * (1 + OVERRUN)) :] == side).any():
            return True
    return False


def published_masks(examples: Sequence[Example]) -> None:
    overlaps = []
    for example in examples:
        found = outlined(example.read()) if example.lung_mask else None
        if found:
            untrimmed = replace(found.chest, sides=found.first_sides)
            truth = example.read_mask() > 0
            masks = (untrimmed.stored_mask(), found.chest.stored_mask())
            overlaps.append([dice(resized(mask, *truth.shape[::-1]) > 0, truth) for mask in masks])
    before, after = np.mean(overlaps, axis=0)
    show(f"Dice on {len(overlaps)} published masks", f"{before:.4f} before, {after:.4f} after")


def other_tones(originals: Sequence[Outlined]) -> None:
    for name, tone in TONES.items():
        before = []
        after = []
        for original in originals:
            film = original.chest.film
            small = resized(film.pixels, *original.first_sides.shape)
            toned = outlined(replace(film, pixels=tone(small).clip(0, 1).astype(np.float32)))
            if toned:
                before.append(overruns(toned.first_sides, original.chest.sides))
                after.append(overruns(toned.chest.sides, original.chest.sides))
        show(f"{name}: overruns", f"{sum(before)} before, {sum(after)} after, of {len(before)}")


def main() -> None:
    tune_for_films()
    examples = in_split(read_dataset(Path(sys.argv[1])), "test")
    upright = [each for each in examples if not (each.is_child or each.is_bedside)]
    healthy = outline_all(each for each in upright if each.is_healthy_adult)
    sick = outline_all(each for each in upright if each.is_sick and each.source == "nih")
    for name, films in (("healthy adults", healthy), ("sick NIH adults", sick)):
        show(f"{name}: outline trimmed", share(film.was_trimmed for film in films))
        show(f"{name}: impossible shape", share(film.chest.shape_fault for film in films))
    published_masks(examples)
    other_tones([*healthy[:TONED_FILMS], *sick[:TONED_FILMS]])


if __name__ == "__main__":
    main()
