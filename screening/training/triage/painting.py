"""Paints lesions into healthy chests.

A painted lesion has an exact place, and is as likely in one hospital's films as in another's.
So it teaches the network where to look, and leaves the hospital nothing to say about the class.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from screening.imaging.radiograph import Array, from_bytes, resized
from screening.training.augment import blurred, log_uniform, pick
from screening.training.simulator import lesions
from screening.training.simulator.disease import (
    HIGHEST_LEVEL,
    Disease,
    Painted,
    paint,
    random_focus,
    random_shape,
    render,
)
from screening.training.simulator.masses import attenuated
from screening.training.simulator.nodules import lung_depth_mm
from screening.training.triage.films import CONTEXT_PX, MASK_PX, MM_PER_PX, KeptChest
from screening.training.triage.targets import UNKNOWN

_VISIBLE_MM = 2.0
"""Less added tissue than this does not count as part of a lesion."""
_PLAIN_LEVEL = 4
"""Fewer small opacities than this may not show at triage's resolution."""
_SURELY_LARGE_MM = 15


@dataclass(frozen=True)
class Painting:
    """A chest's pixels with a lesion, and what is known of it. Masks cover the kept chest.

    A finding that `findings` leaves out is absent. `places` has the whole lesion's mask under
    None. `large` outlines its large opacities, and `levels` grades its small ones.
    """

    pixels: Array
    label: str
    findings: Mapping[str, int]
    places: Mapping[str | None, Array]
    large: Array | None = None
    levels: Array | None = None


def _unknown(*findings: str) -> dict[str, int]:
    """Findings that a real lesion of this kind may show as well."""
    return dict.fromkeys(("infiltration", *findings), UNKNOWN)


def _added_tissue(
    lesion: Callable[[Generator, Array, float], Array],
    label: str,
    finding: str,
    may_show: Sequence[str],
    chest: KeptChest,
    rng: Generator,
) -> Painting:
    lungs = (cv2.resize(chest.lungs, (CONTEXT_PX, CONTEXT_PX)) > 127).astype(np.uint8)
    thickness = lesion(rng, lungs, MM_PER_PX)
    amount = blurred(resized(np.abs(thickness), MASK_PX, MASK_PX), 0.7)
    mask = (amount >= min(_VISIBLE_MM, amount.max() / 2)).astype(np.float32)
    pixels = attenuated(from_bytes(chest.grey), thickness, rng)
    return Painting(pixels, label, _unknown(*may_show) | {finding: 1}, {None: mask, finding: mask})


def _depth_mm(chest: KeptChest) -> Array:
    return lung_depth_mm(chest.lungs > 127, MM_PER_PX * CONTEXT_PX / MASK_PX)


def _nodule_or_mass(chest: KeptChest, rng: Generator) -> Painting:
    depth_mm = _depth_mm(chest)
    focus = random_focus(rng, depth_mm > 0.5 * depth_mm.max(), CONTEXT_PX, log_uniform(rng, 9, 85))
    disease = Disease(np.zeros_like(depth_mm), random_shape(rng), [focus], mass_form="tumour")
    painted = render(rng, from_bytes(chest.grey), depth_mm, disease, MM_PER_PX)
    painting = _of_dust(painted, chest, _unknown() | {"mass": 1})
    if focus.long_axis_mm >= _SURELY_LARGE_MM:
        return painting
    places = {name: painting.places[name] for name in (None, "mass")}
    return replace(
        painting, findings={**painting.findings, "large_opacity": UNKNOWN}, places=places
    )


def _massive_fibrosis(chest: KeptChest, rng: Generator) -> Painting:
    """One or two fibrotic masses in the upper lungs, with few small opacities or none."""
    depth_mm = _depth_mm(chest)
    deep = depth_mm > 0.75 * depth_mm.max()
    rows, columns = np.indices(deep.shape)
    upper = deep & (rows <= np.median(rows[deep]))
    is_right = columns <= np.median(columns[upper])
    sides = [side for side in (upper & is_right, upper & ~is_right) if side.any()]
    chosen = sides if rng.random() < 0.6 else [pick(rng, sides)]
    foci = [random_focus(rng, side, CONTEXT_PX, log_uniform(rng, 32, 120)) for side in chosen]
    levels = np.full_like(depth_mm, max(rng.uniform(-2, 5), 0))
    form = pick(rng, ("contracted", "contracted", "ragged"))
    disease = Disease(levels, random_shape(rng), foci, mass_form=form)
    painted = render(rng, from_bytes(chest.grey), depth_mm, disease, MM_PER_PX)
    return _of_dust(painted, chest, _unknown("mass", "tuberculosis") | {"fibrosis": 1})


def _small_opacities(chest: KeptChest, rng: Generator) -> Painting:
    level = rng.uniform(_PLAIN_LEVEL, HIGHEST_LEVEL + 0.5)
    masses = int(rng.random() < 0.25)
    painted = paint(rng, from_bytes(chest.grey), _depth_mm(chest), level, masses, MM_PER_PX)
    return _of_dust(painted, chest, _unknown("mass", "fibrosis", "pleural_thickening"))


def _of_dust(painted: Painted, chest: KeptChest, findings: Mapping[str, int]) -> Painting:
    """What the simulator of dust disease painted, as triage's targets."""
    levels = painted.levels * (chest.lungs > 127)
    diffuse = (levels / _PLAIN_LEVEL).clip(max=1).astype(np.float32)
    if not painted.outlines:
        return Painting(painted.pixels, "other", findings, {None: diffuse}, None, painted.levels)
    large = np.any(painted.outlines, axis=0).astype(np.float32)
    mask = resized(large, MASK_PX, MASK_PX)
    findings = {**findings, "large_opacity": 1}
    places: dict[str | None, Array] = {None: np.maximum(mask, diffuse)}
    places |= {name: mask for name, target in findings.items() if target == 1}
    return Painting(painted.pixels, "other", findings, places, large, painted.levels)


_MAY_SHOW_IN_TB = ("mass", "large_opacity", "fibrosis", "consolidation")
_PAINTERS: Mapping[Callable[[KeptChest, Generator], Painting], float] = {
    partial(
        _added_tissue, lesions.tuberculosis, "tuberculosis", "tuberculosis", _MAY_SHOW_IN_TB
    ): 0.28,
    partial(_added_tissue, lesions.consolidation, "pneumonia", "consolidation", ()): 0.08,
    partial(_added_tissue, lesions.effusion, "other", "effusion", ()): 0.05,
    _nodule_or_mass: 0.33,
    _massive_fibrosis: 0.12,
    _small_opacities: 0.14,
}
"""Each way to paint a lesion, with the chance that it is chosen."""


def paint_lesion(chest: KeptChest, rng: Generator) -> Painting:
    """The chest with a random kind of lesion."""
    painter = list(_PAINTERS)[rng.choice(len(_PAINTERS), p=list(_PAINTERS.values()))]
    painting = painter(chest, rng)
    # Painted disease must be no sharper than the film under it.
    before = from_bytes(chest.grey)
    change = blurred(painting.pixels - before, 0.45 * chest.pixel_mm / MM_PER_PX)
    return replace(painting, pixels=before + change)
