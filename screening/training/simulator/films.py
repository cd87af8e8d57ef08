"""Writes simulated films with their truth, as data for `evaluate`, `calibrate` and `train`."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from screening.analysis.lungs import Chest
from screening.analysis.opacities import LungField, lung_field
from screening.analysis.staging import COARSEST_MM
from screening.errors import ScreeningError
from screening.evaluation.dataset import Example, Warn, read_chests, require
from screening.imaging.radiograph import Array, to_bytes
from screening.networks.anchors import MM_PER_PX
from screening.runtime.runner import Runner
from screening.sheets import forms
from screening.standards.classification import Classification
from screening.training.augment import vendor_processing
from screening.training.simulator.cases import Order, Renderer, simulate_case
from screening.training.simulator.disease import Painted
from screening.training.simulator.nodules import lung_depth_mm

_MOST_BACKGROUNDS = 200
_COLUMNS = (
    "path",
    "split",
    "source",
    "patient",
    "view",
    "spacing_x_mm",
    "spacing_y_mm",
    *forms.COLUMNS,
)


@dataclass(frozen=True)
class PaintedFilm:
    """A whole film with simulated disease, before any vendor's processing."""

    pixels: Array
    spacing_mm: Array
    truth: Classification
    mass_boxes: Sequence[tuple[float, ...]]


def painted_film(
    rng: np.random.Generator, chest: Chest, order: Order, renderer: Renderer
) -> PaintedFilm:
    """Paints the ordered disease into a healthy chest, at the size of its `film.pixels`."""
    field = lung_field(chest)
    depth_mm = lung_depth_mm(field.zones, 4 * MM_PER_PX)
    painted, truth = simulate_case(rng, field, depth_mm, order, renderer)
    film_size = chest.film.pixels.shape[::-1]
    spacing_mm = np.divide(chest.extent_mm, film_size)
    to_film = _to_film(field, spacing_mm)
    change = cv2.warpAffine(painted.pixels - field.pixels, to_film, film_size)
    pixels = (chest.film.pixels + change).clip(0, 1)
    return PaintedFilm(pixels, spacing_mm, truth, list(_mass_boxes(painted, to_film)))


def write_films(
    examples: Sequence[Example],
    unet: Runner,
    folder: Path,
    order: Order,
    *,
    count: int,
    renderer: Renderer,
    seed: int,
    processed: bool,
    warn: Warn,
) -> None:
    """Writes the films and their manifests. Each keeps the split and patient of its background."""
    backgrounds = _backgrounds(examples, unet, count, np.random.default_rng(seed), warn)
    folder.mkdir(parents=True, exist_ok=True)
    with (
        (folder / "films.csv").open("x", encoding="utf-8", newline="") as films,
        (folder / "boxes.csv").open("w", newline="") as boxes,
    ):
        manifest = csv.DictWriter(films, _COLUMNS)
        manifest.writeheader()
        marks = csv.writer(boxes)
        marks.writerow(("path", "label", "x", "y", "w", "h"))
        for number in range(count):
            rng = np.random.default_rng([seed, number])
            example, chest = backgrounds[number % len(backgrounds)]
            film = painted_film(rng, chest, order, renderer)
            pixels = vendor_processing(film.pixels, rng) if processed else film.pixels
            name = f"simulated-{number + 1:05}.png"
            if not cv2.imwrite(str(folder / name), to_bytes(pixels)):
                raise ScreeningError(f"cannot write {folder / name}")
            cells = _manifest_cells(name, example, film.spacing_mm)
            manifest.writerow(cells | forms.as_cells(film.truth))
            marks.writerows((name, "Mass", *box) for box in film.mass_boxes)


def _manifest_cells(name: str, background: Example, spacing_mm: Array) -> dict[str, str]:
    x_mm, y_mm = spacing_mm.round(4)
    return {
        "path": name,
        "split": background.split,
        "source": "simulated",
        "patient": background.patient or background.path.stem,
        "view": "PA",
        "spacing_x_mm": str(x_mm),
        "spacing_y_mm": str(y_mm),
    }


def _mass_boxes(painted: Painted, to_film: Array) -> Iterator[tuple[float, ...]]:
    """Each large opacity's top-left corner and size, in the film's pixels."""
    for x, y, width, height in painted.large_boxes:
        corner = to_film @ (x - width / 2, y - height / 2, 1)
        size = to_film @ (width, height, 0)
        yield (*corner.round(), *size.round())


def _backgrounds(
    examples: Sequence[Example], unet: Runner, most: int, rng: np.random.Generator, warn: Warn
) -> Sequence[tuple[Example, Chest]]:
    """Healthy films that are good enough for an absence of disease to be staged as well."""
    clear = [example for example in examples if example.is_clear]
    healthy = [example for example in clear if not (example.view or "").startswith("AP")]
    shuffled = [healthy[index] for index in rng.permutation(len(healthy))]
    found = []
    for example, chest in read_chests(shuffled, unet, "Reading lungs", warn):
        if chest.pixel_mm <= COARSEST_MM and not chest.is_cut_off:
            found.append((example, chest))
        if len(found) == min(most, _MOST_BACKGROUNDS):
            break
    return require(found, f"PA film of a healthy adult with pixels of {COARSEST_MM} mm or finer")


def _to_film(field: LungField, spacing_mm: Array) -> Array:
    """The affine matrix from the field's pixels to the film's."""
    to_mm = np.array([[MM_PER_PX, 0, field.left_mm], [0, MM_PER_PX, field.top_mm]])
    matrix: Array = to_mm / spacing_mm[:, None]
    return matrix
