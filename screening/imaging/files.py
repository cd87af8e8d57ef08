"""Reads DICOM and picture files by their content, whatever their names."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pydicom import Dataset

from screening.errors import ScreeningError, UnreadableError
from screening.imaging.dicom import from_dataset
from screening.imaging.disk import read_file
from screening.imaging.header import read_dataset
from screening.imaging.pictures import from_picture
from screening.imaging.radiograph import Radiograph
from screening.imaging.signatures import is_picture

T = TypeVar("T")


def read_film(path: Path) -> Radiograph:
    """The film in a file. Raises `UnreadableError` or `UnsuitableError` with the reason."""
    return decode_film(read_file(path))


def decode_film(content: bytes) -> Radiograph:
    """The film in a file's content. Raises as `read_film` does."""
    return decode(content, from_picture, from_dataset)


def decode(
    content: bytes, of_picture: Callable[[bytes], T], of_dataset: Callable[[Dataset], T]
) -> T:
    """What one of two functions makes of a file's content, by whether it is a picture or DICOM."""
    if not content:
        raise UnreadableError("the file is empty")
    if is_picture(content):
        return of_picture(content)
    dataset = read_dataset(content, pixels=True)
    try:
        return of_dataset(dataset)
    except (ScreeningError, MemoryError):
        raise
    except Exception as error:
        # pydicom parses an element when it is first used, and damage can raise almost anything.
        raise UnreadableError(
            f"damaged DICOM file ({type(error).__name__} in its header)"
        ) from error


def try_film(path: Path) -> Radiograph | ScreeningError:
    """The film in a file, or the reason why there is none."""
    try:
        return read_film(path)
    except ScreeningError as error:
        return error
