"""DICOM's grey-scale pipeline: modality LUT, then VOI LUT or window, then at most one inversion."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydicom import Dataset

from screening.imaging import header
from screening.imaging.radiograph import Array, ToneCurve, ignored, sampled, stretched

LOW_GAIN = 0.25
"""A curve that keeps less than this share of the contrast somewhere may hide a finding there."""
_USELESS_SHARE = 0.75
"""A window or table that makes more of the image than this one flat grey is ignored at once."""
_SIGMOID_REACH = 2
"""This many widths from its centre, a sigmoid window is within a tenth of a grey of its end."""
_GAIN_MAP_PX = 128
_GAIN_STEP = 0.005
"""The gain is measured over this share of the values' range, to either side of each value."""


@dataclass(frozen=True)
class Display:
    """Values from 0 (air) to 1 (bone), with the curves that may yet prove wrong."""

    pixels: Array
    curves: tuple[ToneCurve, ...]
    corrections: tuple[str, ...]


@dataclass(frozen=True)
class ToneStep:
    """A window or a lookup table. Outside its `span` of values it gives one flat grey."""

    name: str
    apply: Callable[[Array], Array]
    span: tuple[float, float]


def displayed(stored: Array, dataset: Dataset) -> Display:
    """The stored values as the header asks for them to be shown."""
    is_inverted = asks_for_inversion(dataset)
    modality_table, voi = tone_steps(dataset)
    values = stored if modality_table else _rescaled(stored, dataset)
    curves = []
    corrections = []
    for step in filter(None, (modality_table, voi)):
        mapped = step.apply(values)
        if is_flat(mapped):
            corrections.append(ignored(step.name))
            break
        gain = _gain(step, values)
        if gain.min() < LOW_GAIN:
            curves.append(ToneCurve(step.name, -values if is_inverted else values, gain))
        values = mapped
    pixels = 1 - stretched(values) if is_inverted else stretched(values)
    return Display(pixels, tuple(curves), tuple(corrections))


def tone_steps(dataset: Dataset) -> tuple[ToneStep | None, ToneStep | None]:
    """The header's modality LUT, and its VOI LUT or window."""
    modality_table = _table(dataset, "ModalityLUTSequence", "modality LUT")
    return modality_table, _table(dataset, "VOILUTSequence", "VOI LUT") or _window(dataset)


def asks_for_inversion(dataset: Dataset) -> bool:
    """MONOCHROME1 and the shape INVERSE usually come together, and describe one inversion."""
    return (
        header.text(dataset, "PhotometricInterpretation") == "MONOCHROME1"
        or header.text(dataset, "PresentationLUTShape") == "INVERSE"
    )


def rescaling(dataset: Dataset) -> tuple[float, float]:
    """The slope and the intercept that turn stored values into those that a window applies to."""
    slope = header.number(dataset, "RescaleSlope") or 1
    return slope, header.number(dataset, "RescaleIntercept") or 0


def _rescaled(stored: Array, dataset: Dataset) -> Array:
    slope, intercept = rescaling(dataset)
    if (slope, intercept) == (1, 0):
        return stored
    return stored * np.float32(slope) + np.float32(intercept)


def _window(dataset: Dataset) -> ToneStep | None:
    centre = header.number(dataset, "WindowCenter")
    width = header.number(dataset, "WindowWidth")
    if centre is None or width is None or width <= 1:
        return None
    if header.text(dataset, "VOILUTFunction") == "SIGMOID":
        steepness = np.float32(2 / width)
        return ToneStep(
            "window",
            lambda values: np.tanh((values - np.float32(centre)) * steepness),
            (centre - _SIGMOID_REACH * width, centre + _SIGMOID_REACH * width),
        )
    low = np.float32(centre - width / 2)
    high = np.float32(centre + width / 2 - 1)
    return ToneStep("window", lambda values: values.clip(low, high), (float(low), float(high)))


def _table(dataset: Dataset, keyword: str, name: str) -> ToneStep | None:
    """The sequence's first table. Its declared depth is often wrong, and is not needed."""
    for item in dataset.get(keyword) or ():
        descriptor = header.numbers(item, "LUTDescriptor")
        data = header.values(item, "LUTData")
        if len(descriptor) != 3 or not data:
            continue
        entry_count, first_value, _ = descriptor
        if isinstance(data[0], bytes):
            word = "<u2" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
            entries = np.frombuffer(data[0], "u1" if len(data[0]) == entry_count else word)
        else:
            entries = np.array(data)
        look_up = partial(_looked_up, entries.astype(np.float32), first_value)
        return ToneStep(name, look_up, (first_value, first_value + len(entries) - 1))
    return None


def _looked_up(entries: Array, first_value: float, values: Array) -> Array:
    indices = (values - np.float32(first_value - 0.5)).astype(np.int32)
    return entries.take(indices, mode="clip")


def is_flat(shown: Array) -> bool:
    """Whether a window or a table has left most of an image plain black or white."""
    sample = shown[::8, ::8]
    return bool(np.mean((sample == sample.min()) | (sample == sample.max())) > _USELESS_SHARE)


def _gain(step: ToneStep, values: Array) -> Array:
    """A map of the step's slope, where 1 is its mean slope over the range of the values."""
    sample = sampled(values, _GAIN_MAP_PX)
    value_range = np.percentile(sample, (1, 99)).astype(np.float32)
    span = max(float(np.ptp(value_range)), 1e-6)
    mean_slope = max(float(np.ptp(step.apply(value_range))), 1e-12) / span
    # A table has no slope over less than one entry.
    distance = np.float32(max(span * _GAIN_STEP, 1))
    rise = np.abs(step.apply(sample + distance) - step.apply(sample - distance))
    gain: Array = rise / (2 * distance * mean_slope)
    return gain
