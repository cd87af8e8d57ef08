"""Where a film differs from the same person's prior one."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from screening.analysis.registration import GRID_PX, Registered, register
from screening.analysis.sides import LEFT, RIGHT, hull
from screening.analysis.sketch import Sketch
from screening.analysis.zones import ZONE_NUMBERS, zone_map
from screening.imaging.radiograph import Array
from screening.standards.reading import Zone

_SHADING_DEGREE = 3
_EQUALISING_PX = (4, 14)
_FIT_ROUNDS = 5
_DEVIATIONS_PER_MEDIAN = 1.48
_LEAST_NOISE = 0.03
"""As a share of the contrast between lung and mediastinum, so that like films mark no trifle."""
_PLAIN_CHANGE = 3.3
"""A region is marked if it changed by this many times the noise. Its edge is drawn at half that."""
_NARROWEST = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
"""About 9 mm. Ribs and vessels that are out of register leave narrower traces."""
_RIM = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
"""The lungs' edge moves with the breath and the heartbeat, so it is left out."""
_CORNER_TOLERANCE_PX = 0.7


class Change(StrEnum):
    """How a region differs from the prior film, in the words that a reader is shown."""

    DENSER = "denser"
    CLEARER = "clearer"
    MORE_SMALL_OPACITIES = "more small opacities"


@dataclass(frozen=True)
class ChangedRegion:
    """A region by its corners' x and y, in mm from the top-left corner of the upright film."""

    change: Change
    outline: tuple[tuple[float, float], ...]


def changed_regions(
    prior: Sketch, later: Sketch, risen_zones: Collection[Zone] = ()
) -> tuple[ChangedRegion, ...] | None:
    """The regions of the later film that have changed, or None if the two cannot be registered.

    Small opacities are too fine to subtract, so the caller names the zones that have more of them.
    """
    registered = register(prior, later)
    if registered is None:
        return None
    lungs = _common_lungs(registered)
    if not lungs.any():
        return None
    gain = _gain_in_density(registered, lungs)
    risen = np.isin(zone_map(later.sides), [ZONE_NUMBERS[zone] for zone in risen_zones])
    return (
        *_regions(Change.MORE_SMALL_OPACITIES, risen, later.to_mm),
        *_regions(Change.CLEARER, _plainly_positive(-gain), registered.to_mm),
        *_regions(Change.DENSER, _plainly_positive(gain), registered.to_mm),
    )


def _common_lungs(registered: Registered) -> Array:
    """What is lung on both films. An outline may go around a new mass, so its hull is taken."""
    later_lungs = hull(registered.later.sides == RIGHT) | hull(registered.later.sides == LEFT)
    common = later_lungs & (registered.prior.sides > 0)
    return cv2.erode(common.view(np.uint8), _RIM) > 0


def _gain_in_density(registered: Registered, lungs: Array) -> Array:
    """How much denser the lungs are than the prior film explains, in units of the noise."""
    thorax = hull(registered.later.sides)
    prior = _normalised(registered.prior.pixels, thorax)
    later = _normalised(registered.later.pixels, thorax)
    difference = later - _processed_like(prior, later, thorax)
    noise = _LEAST_NOISE + _deviation(difference[lungs])
    return np.where(lungs, difference / noise, 0).astype(np.float32)


def _normalised(pixels: Array, thorax: Array) -> Array:
    """The film, softened, with 0 for the darkest lung and 1 for the mediastinum."""
    soft = cv2.GaussianBlur(pixels, (0, 0), 1)
    low, high = np.percentile(soft[thorax], (3, 95))
    scaled: Array = (soft - low) / max(high - low, 1e-3)
    return scaled


def _processed_like(prior: Array, later: Array, thorax: Array) -> Array:
    """The prior film under the later one's tone curve, equalisation and shading.

    The fit is robust, so a region that has really changed has no say in it.
    """
    y, x = np.meshgrid(*[np.linspace(-1, 1, GRID_PX)] * 2, indexing="ij", sparse=True)
    tones = [prior, prior * prior, prior * prior * prior]
    surrounds = [cv2.GaussianBlur(prior, (0, 0), sigma) for sigma in _EQUALISING_PX]
    degrees = range(_SHADING_DEGREE + 1)
    shadings = [x**i * y**j for i in degrees for j in degrees if i + j <= _SHADING_DEGREE]
    terms = np.array([*tones, *surrounds, *shadings])
    # Every other row and column is enough to fit by.
    chosen = thorax[::2, ::2]
    samples = terms[:, ::2, ::2][:, chosen]
    targets = later[::2, ::2][chosen]
    weights = np.ones_like(targets)
    for _ in range(_FIT_ROUNDS):
        weighted = samples * weights
        coefficients = np.linalg.lstsq(weighted @ samples.T, weighted @ targets)[0]
        errors = targets - coefficients @ samples
        weights = (1 + (errors / (2 * _deviation(errors) + _LEAST_NOISE / 5)) ** 2) ** -2
    return np.tensordot(coefficients, terms, 1)


def _deviation(errors: Array) -> float:
    """The standard deviation of errors around 0, by their median, which outliers do not move."""
    return _DEVIATIONS_PER_MEDIAN * float(np.median(abs(errors)))


def _plainly_positive(gain: Array) -> Array:
    """A mask of the regions that hold a broad, plain gain."""
    broad = cv2.morphologyEx(gain, cv2.MORPH_OPEN, _NARROWEST)
    _, pieces = cv2.connectedComponents((broad > _PLAIN_CHANGE / 2).view(np.uint8))
    return np.isin(pieces, np.unique(pieces[broad > _PLAIN_CHANGE]))


def _regions(change: Change, mask: Array, to_mm: Array) -> Iterator[ChangedRegion]:
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for outline in outlines:
        corners = cv2.approxPolyDP(outline, _CORNER_TOLERANCE_PX, closed=True)
        corners_mm = cv2.transform(corners.astype(float), to_mm).reshape(-1, 2).round(1)
        yield ChangedRegion(change, tuple((x, y) for x, y in corners_mm.tolist()))
