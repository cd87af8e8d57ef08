"""The labelled chests that triage learns from, kept in memory, and how often each is drawn."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from screening.analysis.lungs import Box, Chest
from screening.analysis.triage_input import lung_mask
from screening.evaluation.boxes import box_on_chest
from screening.evaluation.dataset import Example, Warn, read_chests, require
from screening.imaging.radiograph import Array, to_bytes
from screening.runtime.runner import Runner
from screening.training.triage.targets import finding_named, names_a_large_opacity

CONTEXT = 0.15
"""The margin that is kept around the lungs, so that a view can be turned and shifted."""
CONTEXT_PX = 384
MASK_PX = CONTEXT_PX // 4
MM_PER_PX = 1.0
"""A pixel's size on a typical adult's chest."""
_PAIRED_SOURCE_WEIGHT = 2.0
_BOXED_WEIGHT = 2.5
_BEDSIDE_WEIGHT = 0.4
_FEWEST_OF_A_CLASS = 0.2
"""A source with a smaller share than this of healthy or of sick films is one-sided."""


@dataclass(frozen=True)
class KeptChest:
    """A chest with its context, in 8 bits. `lungs` and `boxes` cover it at a quarter of the size.

    `boxes` has a mask for each finding that is boxed on the film.
    """

    example: Example
    grey: Array
    lungs: Array
    boxes: Mapping[str, Array]
    pixel_mm: float


def load_chests(examples: Sequence[Example], unet: Runner, warn: Warn) -> Sequence[KeptChest]:
    """Reads and frames the films. Those that cannot be read or are no chest are named."""
    chests = read_chests(examples, unet, "Framing films", warn)
    return require([_kept(example, chest) for example, chest in chests], "labelled `train` film")


def _kept(example: Example, chest: Chest) -> KeptChest:
    context = chest.box.grown(CONTEXT)
    return KeptChest(
        example,
        grey=to_bytes(context.cut(chest.film.pixels, CONTEXT_PX, CONTEXT_PX)),
        lungs=to_bytes(lung_mask(chest, context, MASK_PX)),
        boxes=_box_masks(example, chest, context),
        pixel_mm=chest.pixel_mm,
    )


def _box_masks(example: Example, chest: Chest, context: Box) -> dict[str, Array]:
    masks: dict[str, Array] = {}
    for mark in example.marks:
        finding = finding_named(mark.label)
        box = box_on_chest(mark, chest)
        if finding and box:
            left, right = (np.array([box.left, box.right]) - context.left) / context.width * MASK_PX
            top, bottom = (np.array([box.top, box.bottom]) - context.top) / context.height * MASK_PX
            corners = (int(left), int(top)), (int(right), int(bottom))
            implied = ["large_opacity"] if names_a_large_opacity(mark.label) else []
            for name in (finding, *implied):
                mask = masks.setdefault(name, np.zeros((MASK_PX, MASK_PX), np.uint8))
                cv2.rectangle(mask, *corners, (255,), cv2.FILLED)
    return masks


def are_one_sided(examples: Sequence[Example]) -> Array:
    """For each film, whether its source's films of that age group are nearly all sick or healthy.

    The look of such a source gives the answer away.
    """
    groups = [(example.source, example.is_child) for example in examples]
    totals = Counter(groups)
    sick = Counter(group for group, e in zip(groups, examples, strict=True) if e.is_sick)
    shares = np.array([sick[group] / totals[group] for group in groups])
    one_sided: Array = np.minimum(shares, 1 - shares) < _FEWEST_OF_A_CLASS
    return one_sided


def sampling_weights(examples: Sequence[Example]) -> Array:
    """How often to draw each film, so that its source says as little as possible about its class.

    Films of one source, class and kind count by the root of their number. Those count more that
    make the network look at the lungs: films with boxes, and films of a source that has both sick
    and healthy adults. Bedside films count less, as they are unlike workers' films.
    """
    groups = [(e.source, e.label, e.is_child, e.is_bedside, bool(e.marks)) for e in examples]
    sizes = Counter(groups)
    weights = np.array([sizes[group] ** -0.5 for group in groups])
    one_sided = are_one_sided(examples)
    for index, example in enumerate(examples):
        if example.marks:
            weights[index] *= _BOXED_WEIGHT
        elif not (one_sided[index] or example.is_child):
            weights[index] *= _PAIRED_SOURCE_WEIGHT
        if example.is_bedside and not example.is_child:
            weights[index] *= _BEDSIDE_WEIGHT
    normalised: Array = weights / weights.sum()
    return normalised
