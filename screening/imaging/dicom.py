"""From a DICOM data set to a `Radiograph`."""

from typing import Any

from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut

from screening.errors import UnreadableError, UnsuitableError
from screening.imaging import colour, header, projection
from screening.imaging.codecs import plugin_for
from screening.imaging.limits import check_size
from screening.imaging.radiograph import Array, Radiograph, binned
from screening.imaging.spacing import Spacing
from screening.imaging.stored import trimmed, without_padding, without_unused_bits
from screening.imaging.tone import displayed
from screening.text import clean

_SPACING_KEYWORDS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
_PLAUSIBLE_FILM_MM = (100, 700)
_AS_STORED: dict[str, Any] = {"raw": True, "view_only": True, "correct_unused_bits": False}


def from_dataset(dataset: Dataset) -> Radiograph:
    """The film as a viewer would show it, with what its header says of size, view and age."""
    _check_kind(dataset)
    samples = stored_samples(dataset)
    is_colour = samples.ndim == 3
    whole = colour.as_grey(samples) if is_colour else samples
    stored, margins = trimmed(whole)
    display = displayed(binned(unpadded(stored, dataset)), dataset)
    stated = _stated_spacings(dataset)
    preferred = preferred_spacing(dataset, whole)
    film = Radiograph(
        pixels=display.pixels,
        shape=(stored.shape[0], stored.shape[1]),
        spacing=preferred,
        view=projection.view(dataset),
        age_years=header.age_years(dataset),
        margins=margins,
        other_spacings=tuple(spacing for spacing in stated if spacing != preferred),
        curves=display.curves,
        corrections=display.corrections,
        doubts=(colour.IN_COLOUR,) if is_colour and colour.is_tinted(samples) else (),
        is_picture=is_colour or not _is_from_detector(dataset),
    )
    if is_colour and film.curves:
        # A window does not apply to colour. It is left over from the film that was captured.
        film = film.without_curve(0)
    # Zones are named by the patient's side, so the film must not be a mirror image.
    return film.mirrored() if projection.is_mirrored(dataset) else film


def unpadded(stored: Array, dataset: Dataset) -> Array:
    """The stored values, with the nearest real value in place of the header's padding values."""
    padding = header.numbers(dataset, "PixelPaddingValue")
    padding += header.numbers(dataset, "PixelPaddingRangeLimit")
    return without_padding(stored, min(padding), max(padding)) if padding else stored


def preferred_spacing(dataset: Dataset, stored: Array) -> Spacing | None:
    """The first of the header's spacings that gives these pixels the size of a film."""
    return next((each for each in _stated_spacings(dataset) if _fits_a_film(each, stored)), None)


def is_for_processing(dataset: Dataset) -> bool:
    """Whether the image is a detector's raw one, which is not meant to be looked at."""
    return (
        header.text(dataset, "SOPClassUID") == uid.DigitalXRayImageStorageForProcessing
        or header.text(dataset, "PresentationIntentType") == "FOR PROCESSING"
    )


def _check_kind(dataset: Dataset) -> None:
    if kind := header.other_kind(dataset):
        raise UnsuitableError(f"not a radiograph: {kind}")
    if is_for_processing(dataset):
        raise UnsuitableError("a raw 'for processing' image: send the 'for presentation' one")


def _is_from_detector(dataset: Dataset) -> bool:
    return header.text(dataset, "SOPClassUID") in header.RADIOGRAPH_CLASSES


def stored_samples(dataset: Dataset) -> Array:
    """The stored values, with a third axis if they are colours."""
    bits_stored = int(header.number(dataset, "BitsStored") or 0)
    samples = without_unused_bits(_decode(dataset), bits_stored)
    if header.text(dataset, "PhotometricInterpretation") == "PALETTE COLOR":
        return apply_color_lut(samples, dataset)
    return samples


def _decode(dataset: Dataset) -> Array:
    rows = header.number(dataset, "Rows")
    columns = header.number(dataset, "Columns")
    if rows is None or columns is None or "PixelData" not in dataset:
        raise UnreadableError("damaged DICOM file (its pixel data is missing or cut short)")
    check_size(int(rows), int(columns))
    if max(header.numbers(dataset, "NumberOfFrames"), default=1) > 1:
        raise UnsuitableError("a multi-frame image, not a single film")
    syntax = uid.UID(header.text(dataset.file_meta, "TransferSyntaxUID"))
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise UnreadableError(f"unsupported transfer syntax: {syntax.name}") from None
    try:
        plugin = plugin_for(syntax)
        stored, _ = decoder.as_array(dataset, index=0, decoding_plugin=plugin, **_AS_STORED)
    except Exception as error:
        one_line = " ".join(str(error).split())
        cause = clean(one_line.rpartition("plugins: ")[2])
        raise UnreadableError(f"the pixel data cannot be decoded: {cause}") from error
    return stored


def _stated_spacings(dataset: Dataset) -> list[Spacing]:
    """The header's spacings, the preferred one first. Devices write 0 for 'unknown'."""
    spacings = []
    for keyword in _SPACING_KEYWORDS:
        # Some devices write one value for square pixels.
        stated = header.numbers(dataset, keyword)
        if len(stated) in (1, 2) and min(stated) > 0:
            spacings.append(Spacing(x_mm=stated[-1], y_mm=stated[0], origin=keyword))
    return spacings


def _fits_a_film(spacing: Spacing, stored: Array) -> bool:
    smallest, largest = _PLAUSIBLE_FILM_MM
    rows, columns = stored.shape
    return all(smallest <= mm <= largest for mm in (rows * spacing.y_mm, columns * spacing.x_mm))
