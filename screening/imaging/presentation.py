"""A film as a reader sees it: every stored pixel at its full depth, and how to turn it to grey."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import cv2
import numpy as np
from pydicom import Dataset

from screening.errors import UnsuitableError
from screening.imaging import colour, dicom, projection, tone
from screening.imaging.files import decode
from screening.imaging.pictures import decode_picture
from screening.imaging.pose import Pose
from screening.imaging.radiograph import NO_MARGINS, Array, Margins, ignored
from screening.imaging.spacing import Spacing
from screening.imaging.stored import trimmed

_HIGHEST_CODE = 0xFFFF
_CURVE_POINTS = 4096
_STRAIGHT = (0.0, 1.0)
_PREVIEW_SIDE_PX = 800


@dataclass(frozen=True)
class Greys:
    """How a 16-bit code becomes a grey from 0 (black) to 1 (white).

    A code times `slope`, plus `intercept`, is the file's value. The window runs from the value
    `low` to the value `high`, and `curve` holds the greys at even steps along it.
    """

    slope: float
    intercept: float
    low: float
    high: float
    curve: Sequence[float] = _STRAIGHT
    is_inverted: bool = False


@dataclass(frozen=True)
class Screened:
    """What screening found out about a film's file: its true spacing, and what to put right."""

    spacing: Spacing | None
    corrections: Sequence[str]


@dataclass(frozen=True)
class Presentation:
    """A whole film, after its `pose` was put right.

    `margins` are the flat borders that screening leaves out, and so measures its marks from.
    """

    codes: Array
    greys: Greys
    spacing: Spacing | None = None
    pose: Pose = Pose()  # noqa: RUF009 - immutable
    margins: Margins = NO_MARGINS
    view: str | None = None
    ignores_window: bool = False
    is_raw: bool = False

    def preview(self) -> Array:
        """The codes at a fraction of the size, to show while the rest is on its way."""
        small = self.codes
        while max(small.shape) > _PREVIEW_SIDE_PX and min(small.shape) > 1:
            rows, columns = (side // 2 for side in small.shape)
            whole_blocks = small[: rows * 2, : columns * 2]
            small = cv2.resize(whole_blocks, (columns, rows), interpolation=cv2.INTER_AREA)
        return small


def present(content: bytes, screened: Screened | None = None) -> Presentation:
    """The film in a file's content, put right as screening found, or else as its header asks.

    Raises `UnreadableError` or `UnsuitableError` with the reason why it cannot be shown.
    """
    corrections = screened.corrections if screened else ()
    film = decode(content, _of_picture, lambda dataset: _of_dataset(dataset, corrections))
    pose = Pose.from_corrections(corrections) if screened else film.pose
    spacing = film.spacing
    if screened and screened.spacing:
        spacing = screened.spacing
    elif spacing and pose.quarter_turns % 2:
        spacing = spacing.transposed()
    return replace(
        film,
        codes=pose.moved(film.codes),
        greys=replace(film.greys, is_inverted=film.greys.is_inverted != pose.is_negative),
        spacing=spacing,
        pose=pose,
        margins=pose.moved_margins(film.margins),
    )


def _of_picture(content: bytes) -> Presentation:
    stored = decode_picture(content)
    codes, greys = _coded(stored, stored)
    return Presentation(codes, greys, margins=_trimmed(stored)[1])


def _of_dataset(dataset: Dataset, corrections: Sequence[str]) -> Presentation:
    samples = dicom.stored_samples(dataset)
    is_colour = samples.ndim == 3
    stored = colour.as_grey(samples) if is_colour else samples
    inside, margins = _trimmed(stored)
    inside = dicom.unpadded(inside, dataset)
    # A window does not apply to colour. It is left over from the film that was captured.
    modality_table, voi = (None, None) if is_colour else tone.tone_steps(dataset)
    has_window = voi is not None
    if modality_table and not _is_useful(modality_table, inside, corrections):
        modality_table = voi = None
    if modality_table:
        codes, greys = _coded(modality_table.apply(stored), modality_table.apply(inside))
    else:
        codes, greys = _coded(stored, inside, *tone.rescaling(dataset))
    if voi and not _is_useful(voi, _values_within(codes, margins, greys), corrections):
        voi = None
    if voi:
        greys = _windowed(greys, voi)
    return Presentation(
        codes=codes,
        greys=replace(greys, is_inverted=tone.asks_for_inversion(dataset)),
        spacing=dicom.preferred_spacing(dataset, stored),
        pose=Pose(projection.is_mirrored(dataset), projection.quarter_turns(dataset)),
        margins=margins,
        view=projection.view(dataset),
        ignores_window=has_window and voi is None,
        is_raw=dicom.is_for_processing(dataset),
    )


def _trimmed(stored: Array) -> tuple[Array, Margins]:
    """The film within its flat borders. Even a blank one is shown, so that a reader can say so."""
    with suppress(UnsuitableError):
        return trimmed(stored)
    return stored, NO_MARGINS


def _coded(
    stored: Array, inside: Array, slope: float = 1, intercept: float = 0
) -> tuple[Array, Greys]:
    """The values as 16-bit codes, with a window over the range that the part `inside` has."""
    low, high = sorted(float(end) * slope + intercept for end in (inside.min(), inside.max()))
    if high == low:
        high += 1
    if stored.dtype.kind == "u" and stored.itemsize <= 2:
        return stored.astype(np.uint16, copy=False), Greys(slope, intercept, low, high)
    lowest = float(stored.min())
    step = (float(stored.max()) - lowest) / _HIGHEST_CODE or 1
    if stored.dtype.kind != "f":
        step = max(step, 1)
    codes = np.rint((stored.astype(np.float32) - lowest) / step).clip(0, _HIGHEST_CODE)
    return codes.astype(np.uint16), Greys(step * slope, lowest * slope + intercept, low, high)


def _values_within(codes: Array, margins: Margins, greys: Greys) -> Array:
    """The file's values at some of the pixels within the margins."""
    rows, columns = codes.shape
    inside = codes[margins.top : rows - margins.bottom, margins.left : columns - margins.right]
    step = max(min(inside.shape) // _PREVIEW_SIDE_PX, 1)
    return inside[::step, ::step] * np.float32(greys.slope) + np.float32(greys.intercept)


def _is_useful(step: tone.ToneStep, values: Array, corrections: Sequence[str]) -> bool:
    """Whether a window or table leaves the chest to be seen."""
    return ignored(step.name) not in corrections and not tone.is_flat(step.apply(values))


def _windowed(greys: Greys, voi: tone.ToneStep) -> Greys:
    low, high = voi.span
    outputs = voi.apply(np.linspace(low, high, _CURVE_POINTS))
    curve = (outputs - outputs.min()) / np.ptp(outputs)
    return replace(greys, low=low, high=high, curve=curve.round(4).tolist())
