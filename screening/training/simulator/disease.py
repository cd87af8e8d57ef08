"""A whole simulated disease on a piece of healthy lung, with its truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from screening.imaging.radiograph import Array
from screening.networks.anchors import IRREGULAR, LARGE_LEVEL, MM_PER_PX, ROUNDED
from screening.standards.reading import Shape
from screening.training.augment import blurred, log_uniform, pick, smooth_noise
from screening.training.simulator.large import FORMS
from screening.training.simulator.masses import attenuated, mass, random_point
from screening.training.simulator.nodules import small_opacities
from screening.training.simulator.plaques import pleural_plaques

HIGHEST_LEVEL = 10
BOX_LEVEL = 5
"""The column of a box that holds its detector level."""
NO_BOXES = np.zeros((0, 6))
_SHAPE_CHANCES = (0.2, 0.33, 0.17, 0.1, 0.14, 0.06)
_PATCH_MM = 70
_COALESCING_LEVEL = 7.5
_SOLID_DEPTH_MM = 110
"""A mass can only take the place of air, so it fades where a ray crosses less lung than this."""
_FAINTEST_SHOWN = 0.2


@dataclass(frozen=True)
class Focus:
    """Where to put a large opacity or an aggregation, in pixels."""

    centre: tuple[int, int]
    long_axis_mm: float


@dataclass(frozen=True)
class Disease:
    """What to paint. `levels` counts subcategories above 0/0, on the grid of the depth map.

    `mass_form` is a key of `large.FORMS`. Without it, each mass takes a random form.
    """

    levels: Array
    shape: Shape
    masses: Sequence[Focus] = ()
    aggregations: Sequence[Focus] = ()
    mass_form: str | None = None
    coalescing: bool = False
    plaques: bool = False


@dataclass(frozen=True)
class Painted:
    """A film with its truth.

    `levels` is on the grid of the depth map. Each row of `boxes` has the centre's x and y, the
    width and height, the kind and the detector level. `outlines` has a mask of each large opacity.
    """

    pixels: Array
    levels: Array
    boxes: Array
    outlines: Sequence[Array] = ()

    @property
    def large_boxes(self) -> Array:
        """The centre and size of each large opacity."""
        boxes: Array = self.boxes[self.boxes[:, BOX_LEVEL] == LARGE_LEVEL, :4]
        return boxes


def healthy(pixels: Array, depth_mm: Array) -> Painted:
    """The film with nothing painted into it."""
    return Painted(pixels, np.zeros_like(depth_mm), NO_BOXES)


def random_shape(rng: Generator) -> Shape:
    """A random shape of small opacity. The rounded ones are the commoner."""
    return list(Shape)[rng.choice(len(Shape), p=_SHAPE_CHANCES)]


def random_focus(rng: Generator, region: Array, rows: int, long_axis_mm: float) -> Focus:
    """A focus somewhere in a region of the depth map, for an image of this many rows."""
    row, column = (
        int((index + rng.random()) * rows / len(region)) for index in random_point(rng, region)
    )
    return Focus((row, column), long_axis_mm)


def large_box(outline: Array) -> Array:
    """The upright box around one large opacity."""
    x, y, width, height = cv2.boundingRect(outline.astype(np.uint8))
    return np.array([[x + width / 2, y + height / 2, width, height, ROUNDED, LARGE_LEVEL]])


def paint(
    rng: Generator,
    pixels: Array,
    depth_mm: Array,
    level: float,
    masses: int,
    mm_per_px: float = MM_PER_PX,
) -> Painted:
    """Adds patchy small opacities of up to this level, and large ones anywhere."""
    patchiness = rng.uniform(0, 0.6)
    cell_mm = mm_per_px * len(pixels) / len(depth_mm)
    patches = smooth_noise(rng, depth_mm.shape, _PATCH_MM / cell_mm)
    levels = (level * (1.2 + patchiness * patches).clip(0, 1)).astype(np.float32)
    deep = depth_mm > 0.75 * depth_mm.max()
    large = [random_focus(rng, deep, len(pixels), log_uniform(rng, 15, 100)) for _ in range(masses)]
    aggregations = []
    if level > 7 and rng.random() < 0.3:
        aggregations.append(random_focus(rng, deep, len(pixels), rng.uniform(25, 50)))
    # The rarer shapes are also the harder ones to see, so training shows them all alike.
    shape = pick(rng, list(Shape))
    disease = Disease(
        levels,
        shape,
        large,
        aggregations,
        coalescing=level > _COALESCING_LEVEL and rng.random() < 0.6,
        plaques=rng.random() < (0.03 if shape.rounded else 0.25),
    )
    return render(rng, pixels, depth_mm, disease, mm_per_px)


def render(
    rng: Generator, pixels: Array, depth_mm: Array, disease: Disease, mm_per_px: float = MM_PER_PX
) -> Painted:
    """Paints a disease into a film. This is the generator that training uses."""
    size = (pixels.shape[0], pixels.shape[1])
    thickness = np.zeros(size, np.float32)
    boxes = [NO_BOXES]
    # Dense nodules hide the vessels.
    hidden = cv2.resize(disease.levels, size[::-1]) * np.float32(rng.uniform(0, 0.06))
    if disease.levels.any():
        mottle, small_boxes = _mottle(rng, disease, depth_mm, size, mm_per_px)
        thickness += mottle
        boxes.append(small_boxes)
    if disease.plaques:
        thickness += pleural_plaques(rng, depth_mm, size, mm_per_px)
    in_lung = cv2.resize((depth_mm / _SOLID_DEPTH_MM).clip(max=1), size[::-1])
    outlines = []
    for focus in disease.masses:
        form = FORMS[disease.mass_form or pick(rng, list(FORMS))]
        lesion = form(rng, size, focus.centre, focus.long_axis_mm, mm_per_px)
        thickness = thickness * (1 - lesion.emptied) + lesion.thickness_mm * in_lung
        hidden = np.maximum(hidden, 0.7 * lesion.emptied * in_lung)
        outlines.append(lesion.outline & (in_lung > _FAINTEST_SHOWN))
    vessels = blurred(pixels, 0.5 / mm_per_px) - blurred(pixels, 2.1 / mm_per_px)
    painted = attenuated(pixels - vessels * hidden, thickness, rng)
    return Painted(
        painted, disease.levels, np.vstack([*boxes, *map(large_box, outlines)]), outlines
    )


def _mottle(
    rng: Generator, disease: Disease, depth_mm: Array, size: tuple[int, int], mm_per_px: float
) -> tuple[Array, Array]:
    """The thickness that the small opacities and their aggregations add, and their boxes."""
    shape = disease.shape
    small = small_opacities(rng, shape, disease.levels, depth_mm, size, mm_per_px)
    # Scarred lung pulls on its neighbours and thins them, so the whole hardly gains in density.
    thinning = blurred(small.thickness_mm, 10 / mm_per_px) * np.float32(rng.uniform(0.5, 1))
    mottle = small.thickness_mm - thinning
    if disease.coalescing:
        mottle = _coalesced(rng, mottle, disease.levels * (depth_mm > 0), mm_per_px)
    for focus in disease.aggregations:
        region = mass(rng, size, focus.centre, focus.long_axis_mm, mm_per_px)
        region = blurred(region, 2.8 / mm_per_px)
        mottle += region / region.max() * (0.7 * mottle + np.float32(rng.uniform(4, 9)))
    labels = (ROUNDED if shape.rounded else IRREGULAR, shape.size_class)
    return mottle, np.hstack([small.boxes, np.tile(labels, (len(small.boxes), 1))])


def _coalesced(rng: Generator, mottle: Array, levels: Array, mm_per_px: float) -> Array:
    """Opacities so many that they run together: the lung turns white in soft, uneven blotches."""
    rows, columns = mottle.shape
    density = cv2.resize((levels / HIGHEST_LEVEL) ** 2, (columns, rows))
    density = blurred(density, 4 / mm_per_px)
    blotches = np.zeros_like(mottle)
    for size_mm in (4, 9, 25):
        noise = smooth_noise(rng, mottle.shape, size_mm / mm_per_px)
        blotches += noise * np.float32(rng.uniform(0.08, 0.3))
    haze = density * (1 + blotches).clip(0) * np.float32(rng.uniform(6, 30))
    merged: Array = blurred(mottle, rng.uniform(0.2, 0.9) / mm_per_px) + haze
    return merged
