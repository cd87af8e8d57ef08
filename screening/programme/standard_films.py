"""The site's own copies of the ILO's standard radiographs, which are under copyright."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from screening.imaging.disk import find_files
from screening.text import clean

_KEY_BYTES = 6
_SUFFIXES = ("", ".dcm", ".dicom", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


@dataclass(frozen=True)
class StandardFilm:
    """A file in the folder. A URL names it by its `key`, and so can name no other file."""

    key: int
    name: str
    path: Path


def in_folder(folder: Path | None) -> list[StandardFilm]:
    """The films in a folder and the folders within it, by name."""
    if folder is None or not folder.is_dir():
        return []
    found = []
    for path in filter(_looks_like_a_film, find_files([folder])):
        relative = path.relative_to(folder)
        digest = hashlib.blake2s(os.fsencode(relative), digest_size=_KEY_BYTES).digest()
        name = relative.with_suffix("") if path.suffix.lower() in _SUFFIXES else relative
        found.append(StandardFilm(int.from_bytes(digest), clean(str(name)), path))
    return found


def _looks_like_a_film(path: Path) -> bool:
    """A DICOM file may have no suffix, or be named by its UID."""
    has_suffix = path.suffix.lower() in _SUFFIXES or path.suffix[1:].isdecimal()
    return has_suffix and path.name != "DICOMDIR"
