"""Finds the lungs. This is the gate too: whatever is no frontal chest film stops here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from screening.analysis import outline, plausibility
from screening.analysis.sides import LEFT, MASK_PX, RIGHT, lung_sides
from screening.imaging.projection import OTHER_VIEWS
from screening.imaging.radiograph import Array, Radiograph, resized
from screening.imaging.spacing import Spacing
from screening.networks.layout import NOT_FRONTAL_CHEST, UNET_PX
from screening.runtime.runner import Outputs, Runner

TYPICAL_WIDTH_MM = 299.0
"""The median width across both lungs, at the detector, of the adult PA training films."""
ESTIMATED = "estimated"
_SMALLEST_LUNGS = 0.03
_CHILD_WIDTH_MM = (80, 190)
# These three are log odds that the heart is on the patient's left.
_SURELY_MIRRORED = -3.5
_PROBABLY_MIRRORED = -1.0
_PROBABLY_USUAL = 0.5


@dataclass(frozen=True)
class Box:
    """A rectangle, in fractions of the film's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def grown(self, margin: float) -> "Box":
        """The box, larger on every side by this share of its size. It may reach past the film."""
        dx, dy = margin * self.width, margin * self.height
        return Box(self.left - dx, self.top - dy, self.right + dx, self.bottom + dy)

    def cut(self, pixels: Array, width: int, height: int) -> Array:
        """This part of an image, at the given size. Past the image, its edge is repeated."""
        rows, columns = pixels.shape
        x0, x1 = round(self.left * columns), round(self.right * columns)
        y0, y1 = round(self.top * rows), round(self.bottom * rows)
        inside = pixels[max(y0, 0) : y1, max(x0, 0) : x1]
        borders = (max(-y0, 0), max(y1 - rows, 0), max(-x0, 0), max(x1 - columns, 0))
        if any(borders):
            inside = cv2.copyMakeBorder(inside, *borders, cv2.BORDER_REPLICATE)
        return resized(inside, width, height)


@dataclass(frozen=True)
class Chest:
    """An upright, positive film with its lungs.

    `sides` covers the film, and holds 0, `RIGHT` or `LEFT`. `sides_by_heart` means that the heart
    overruled the file on which side is which. `doubts` say why the film may not have been really
    seen: with any, it can be flagged but is never cleared.
    """

    film: Radiograph
    sides: Array
    quarter_turns: int = 0
    was_negative: bool = False
    sides_by_heart: bool = False
    doubts: tuple[str, ...] = ()

    @cached_property
    def box(self) -> Box:
        """The box around both lungs."""
        x, y, width, height = cv2.boundingRect(self.sides)
        return Box(x / MASK_PX, y / MASK_PX, (x + width) / MASK_PX, (y + height) / MASK_PX)

    @cached_property
    def spacing(self) -> Spacing:
        """The first of the film's spacings that fits the lungs, or else an estimate from them."""
        for stated in self.film.stated_spacings:
            if self._fits(stated):
                return stated
        estimate = round(TYPICAL_WIDTH_MM / self._width_px, 4)
        return Spacing(estimate, estimate, ESTIMATED)

    @property
    def _width_px(self) -> float:
        return self.box.width * self.film.shape[1]

    @property
    def _has_both_lungs(self) -> bool:
        return bool((self.sides == RIGHT).any() and (self.sides == LEFT).any())

    def _fits(self, spacing: Spacing) -> bool:
        width_mm = self._width_px * spacing.x_mm
        height_mm = self.box.height * self.film.shape[0] * spacing.y_mm
        if not self._has_both_lungs:
            # One lung spans anything from a third of the chest to over half, so any age will do.
            return plausibility.is_believable_width(width_mm, age_years=0)
        is_square = spacing.x_mm == spacing.y_mm
        if not (is_square or plausibility.is_believable_shape(width_mm, height_mm)):
            return False
        return plausibility.is_believable_width(width_mm, self.film.age_years)

    @property
    def is_child(self) -> bool:
        """Whether the patient is a child: by age, or else by the size that the file gives."""
        if self.film.age_years is not None:
            return self.film.age_years < plausibility.ADULT_YEARS
        stated = self.film.spacing if self.spacing.origin == ESTIMATED else self.spacing
        narrowest, widest = _CHILD_WIDTH_MM
        return stated is not None and narrowest <= self._width_px * stated.x_mm < widest

    @property
    def pixel_mm(self) -> float:
        """A stored pixel's longer side, which limits what the film can show."""
        return max(self.spacing.x_mm, self.spacing.y_mm)

    @property
    def extent_mm(self) -> tuple[float, float]:
        """The whole film's width and height."""
        return self.film.shape[1] * self.spacing.x_mm, self.film.shape[0] * self.spacing.y_mm

    @property
    def is_cut_off(self) -> bool:
        """Whether a long stretch of lung lies on the film's edge, or a short one at the bases."""
        lungs = self.sides > 0
        width = self.box.width * MASK_PX
        height = self.box.height * MASK_PX
        at_top = lungs[0].sum()
        at_bottom = lungs[-1].sum()
        at_side = max(lungs[:, 0].sum(), lungs[:, -1].sum())
        return bool(at_top > width / 4 or at_bottom > width / 8 or at_side > height / 4)

    @cached_property
    def shape_fault(self) -> str | None:
        """Why no zones can be laid on the lungs' outline, if none can. Then there is no stage."""
        return outline.shape_fault(self.sides, self.extent_mm)

    @cached_property
    def heart_on_left(self) -> float:
        """The log odds that the heart is on the patient's left, as the film now lies."""
        return plausibility.heart_on_left(self.film.pixels, self.sides)

    def stored_mask(self) -> Array:
        """Both lungs as 255, at the size and in the orientation of the stored film."""
        smooth = cv2.resize((self.sides > 0).astype(np.uint8) * 255, self.film.shape[::-1])
        turned_back = np.rot90(smooth > 127, -self.quarter_turns)
        return self.film.onto_stored(turned_back).astype(np.uint8) * 255

    @property
    def corrections(self) -> tuple[str, ...]:
        """How the film was put right, and what stays in doubt, in words."""
        return (*self._corrections(), *(f"in doubt: {doubt}" for doubt in self.doubts))

    def _corrections(self) -> Iterator[str]:
        yield from self.film.corrections
        if self.sides_by_heart and self.film.was_mirrored:
            yield "mirrored, to put the heart on the left"
        elif self.sides_by_heart:
            yield "not mirrored as its header asks, to keep the heart on the left"
        elif self.film.was_mirrored:
            yield "mirrored, as its header asks"
        if self.quarter_turns:
            yield f"turned {90 * self.quarter_turns} degrees anticlockwise"
        if self.was_negative:
            yield "inverted from a negative"
        for stated in self.film.stated_spacings:
            if stated == self.spacing:
                break
            width_mm = self._width_px * stated.x_mm
            yield f"{stated.origin} was not believed: it makes the lungs {width_mm:.0f} mm across"


def standardised(pixels: Array) -> Array:
    """The image with zero mean and unit variance in its middle, away from borders and labels."""
    rows, columns = pixels.shape
    middle = pixels[rows // 8 : -(rows // 8), columns // 8 : -(columns // 8)]
    scaled: Array = (pixels - middle.mean()) / (middle.std() + np.float32(1e-3))
    return scaled.clip(-4, 4)


def softmax(logits: Array) -> Array:
    """Probabilities from logits, along the last axis."""
    odds = np.exp(logits.astype(np.float64) - logits.max(-1, keepdims=True))
    probabilities: Array = odds / odds.sum(-1, keepdims=True)
    return probabilities


def find_chests(films: Sequence[Radiograph], unet: Runner) -> list[Chest | str]:
    """For each film, its chest, put right if need be, or the reason why it has none."""
    outputs = unet([network_input(film) for film in films])
    return [_chest(film, output, unet) for film, output in zip(films, outputs, strict=True)]


def network_input(film: Radiograph) -> Array:
    """The whole film, at the U-Net's size."""
    return standardised(resized(film.pixels, UNET_PX, UNET_PX))


def _run(film: Radiograph, unet: Runner) -> Outputs:
    return unet([network_input(film)])[0]


def _chest(film: Radiograph, output: Outputs, unet: Runner) -> Chest | str:
    """Finds the chest, and finds it again without each claim of the header that it disproves."""
    chest = _upright_chest(film, output, unet)
    wrong_curve = _wrong_curve(film, chest)
    if wrong_curve is not None:
        plainer = film.without_curve(wrong_curve)
        return _chest(plainer, _run(plainer, unet), unet)
    if isinstance(chest, str):
        return chest
    # A film that was stored the usual way up is left as it is: the patient may have dextrocardia.
    was_moved = film.was_mirrored or chest.quarter_turns > 0
    if was_moved and chest.heart_on_left < _SURELY_MIRRORED:
        mirrored = film.mirrored()
        other = _upright_chest(mirrored, _run(mirrored, unet), unet)
        if isinstance(other, Chest):
            chest = replace(other, sides_by_heart=True)
    return replace(chest, doubts=tuple(_doubts(chest)))


def _doubts(chest: Chest) -> Iterator[str]:
    film = chest.film
    if film.doubts:
        yield from film.doubts
    elif film.is_picture and plausibility.shows_surroundings(film.pixels, chest.sides):
        yield "it shows the film's surroundings, like a photograph of a film"
    if plausibility.is_clipped(film.pixels, chest.sides):
        yield "part of the chest is clipped to plain black or white"
    if film.stated_spacings and chest.spacing.origin == ESTIMATED:
        yield "its pixel spacing does not fit the patient, so sizes are estimates"
    elif film.stated_spacings and _looks_shrunk(chest):
        yield "its pixel spacing makes both the lungs and the film unusually small"
    if film.view in OTHER_VIEWS:
        yield f"it looks frontal, but its header gives the view as {film.view}"
    if chest.sides_by_heart or chest.heart_on_left < _PROBABLY_MIRRORED:
        yield "the heart lay on the right, so left and right may be exchanged"
    elif film.was_mirrored and chest.heart_on_left < _PROBABLY_USUAL:
        yield "the heart does not confirm the header's left and right"


def _looks_shrunk(chest: Chest) -> bool:
    lung_width_mm = chest.box.width * chest.extent_mm[0]
    film_length_mm = max(chest.extent_mm) + chest.film.trimmed_px * chest.pixel_mm
    return not chest.is_child and plausibility.looks_shrunk(lung_width_mm, film_length_mm)


def _wrong_curve(film: Radiograph, chest: Chest | str) -> int | None:
    """The index of the film's first tone curve that hides the chest, if any does."""
    if isinstance(chest, str):
        # The last curve may be why no chest was found.
        return len(film.curves) - 1 if film.curves else None
    for index, curve in enumerate(chest.film.curves):
        if plausibility.hides_the_chest(curve.gain, chest.sides):
            return index
    return None


def _upright_chest(film: Radiograph, output: Outputs, unet: Runner) -> Chest | str:
    lungs, pose, negative = output
    turns = -int(pose[:NOT_FRONTAL_CHEST].argmax()) % 4
    was_negative = bool(negative > 0)
    if turns or was_negative:
        positive = film.inverted() if was_negative else film
        film = positive.turned(turns)
        lungs, pose, negative = _run(film, unet)
    if negative > 0 or softmax(pose)[0] < unet.thresholds["frontal"]:
        return "not a frontal film of a whole chest"
    sides = lung_sides(lungs)
    if np.count_nonzero(sides) < _SMALLEST_LUNGS * sides.size:
        return "no lungs were found: a very dense chest, or a poor exposure"
    if outline.has_unsure_base(lungs):
        sides = outline.without_overhangs(sides, [lungs, *_second_looks(film, unet)])
    return Chest(film, outline.without_gas(sides), turns, was_negative)


def _second_looks(film: Radiograph, unet: Runner) -> list[Array]:
    """The U-Net's maps of the lungs for the film in other tones, and for its mirror image."""
    small = resized(film.pixels, UNET_PX, UNET_PX)
    views = (np.fliplr(small), *outline.other_tones(small))
    mirrored, *toned = (lungs for lungs, _, _ in unet([standardised(view) for view in views]))
    # In a mirror the two lungs change places.
    return [mirrored[::-1, :, ::-1], *toned]
