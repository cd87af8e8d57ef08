"""The tick boxes of the ILO's form, as the cells of a sheet."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import replace
from enum import StrEnum
from typing import TypeVar

from screening.sheets.headings import snake_case
from screening.sheets.rows import Row
from screening.standards.classification import Classification
from screening.standards.pleura import CHEST_WALL, Pleura, Side, Site
from screening.standards.reading import Zone
from screening.standards.symbols import Abnormality, Defect, Symbol

Box = TypeVar("Box", bound=StrEnum)

LISTS: Mapping[str, type[StrEnum]] = {
    "defects": Defect,
    "affected_zones": Zone,
    "angle_obliteration": Side,
    "symbols": Symbol,
    "abnormalities": Abnormality,
}
"""The columns that list ticked boxes, each with its boxes."""
PLEURA_SITES = {
    **dict.fromkeys(("plaques_right", "plaques_left"), tuple(Site)),
    **dict.fromkeys(("thickening_right", "thickening_left"), CHEST_WALL),
}
"""The columns that describe one side's pleura, each with the sites that it may name."""
COLUMNS = (
    *("defects", "affected_zones", *PLEURA_SITES, "angle_obliteration"),
    *("symbols", "abnormalities", "see_physician", "reading_type"),
)
READING_TYPES = ("A", "B", "F")
_SEPARATOR = r"[+,;/\u3001\n]"
_OTHER_NAMES = {"right": "r", "left": "l", "artefacts": "artifacts"}
_UNTICKED = re.compile(r"\bno +([a-z_]+)", re.IGNORECASE)


def with_ticks(grades: Classification, row: Row) -> Classification:
    """The grades, together with the boxes that the row ticks."""
    return replace(
        grades,
        defects=_ticked(row, "defects", Defect),
        affected_zones=_ticked(row, "affected_zones", Zone),
        plaques_right=_pleura(row, "plaques_right"),
        plaques_left=_pleura(row, "plaques_left"),
        thickening_right=_pleura(row, "thickening_right"),
        thickening_left=_pleura(row, "thickening_left"),
        angle_obliteration=_ticked(row, "angle_obliteration", Side),
        symbols=_ticked(row, "symbols", Symbol),
        abnormalities=_ticked(row, "abnormalities", Abnormality),
        see_physician=row.yes("see_physician"),
        reading_type=row.choice("reading_type", {each.lower(): each for each in READING_TYPES}),
    )


def unticked(row: Row, column: str) -> frozenset[str]:
    """The boxes that a cell takes back, as `no tb` does."""
    words = " ".join(_UNTICKED.findall(row.text(column)))
    return _boxes(row, column, words, LISTS[column])


def as_cells(classification: Classification) -> dict[str, str]:
    """A cell for each column, such that `with_ticks` gives the same boxes back."""
    cells = dict.fromkeys(COLUMNS, "")
    for column, boxes in LISTS.items():
        cells[column] = " ".join(box for box in boxes if box in getattr(classification, column))
    for column in PLEURA_SITES:
        cells[column] = _pleura_as_cell(getattr(classification, column))
    cells["see_physician"] = "yes" if classification.see_physician else ""
    cells["reading_type"] = classification.reading_type or ""
    return cells


def _ticked(row: Row, column: str, boxes: type[Box]) -> frozenset[Box]:
    text = row.text(column)
    if boxes in (Symbol, Abnormality):
        text = _UNTICKED.sub("", text)
    return _boxes(row, column, text, boxes)


def _boxes(row: Row, column: str, text: str, boxes: type[Box]) -> frozenset[Box]:
    """The boxes that a text names. A name of two words may be written with a space."""
    by_name = {box.lower(): box for box in boxes}
    found = set()
    for part in _parts(text):
        for word in _words(part, by_name):
            name = _OTHER_NAMES.get(word, word)
            if name not in by_name:
                raise row.error(f"{column} is {row.text(column)!r}: use any of {', '.join(boxes)}")
            found.add(by_name[name])
    return frozenset(found)


def _parts(text: str) -> list[str]:
    parts = re.split(_SEPARATOR, unicodedata.normalize("NFKC", text).casefold())
    return [part.strip() for part in parts if part.strip()]


def _words(part: str, names: Collection[str]) -> list[str]:
    joined = "_".join(part.replace("-", " ").split())
    return [joined] if joined in names else part.split()


def _pleura(row: Row, column: str) -> Pleura:
    """Reads a cell such as `in_profile calcified + diaphragm + extent 2 + width b`."""
    allowed = PLEURA_SITES[column]
    sites = set()
    calcified = set()
    extents = []
    widths = []
    for part in map(snake_case, _parts(row.text(column))):
        site = part.removesuffix("_calcified")
        if site in allowed:
            sites.add(Site(site))
            if site != part:
                calcified.add(Site(site))
        elif re.fullmatch("extent_?[123]", part):
            extents.append(int(part[-1]))
        elif re.fullmatch("width_?[abc]", part):
            widths.append(part[-1])
        else:
            raise row.error(
                f"{column} is {row.text(column)!r}: join by + any of {', '.join(allowed)}, each"
                " with `calcified` after it if it is, and then extent 1 to 3 and width a to c"
            )
    if len(extents) > 1 or len(widths) > 1:
        raise row.error(f"{column} can have only one extent and one width")
    if extents and sites.isdisjoint(CHEST_WALL):
        raise row.error(f"{column} has an extent, which needs the site in_profile or face_on")
    if widths and Site.IN_PROFILE not in sites:
        raise row.error(f"{column} has a width, which needs the site in_profile")
    extent = max(extents, default=None)
    return Pleura(frozenset(sites), frozenset(calcified), extent, max(widths, default=None))


def _pleura_as_cell(pleura: Pleura) -> str:
    sites = (site for site in Site if site in pleura.sites)
    parts = [f"{site} calcified" if site in pleura.calcified else str(site) for site in sites]
    if pleura.extent:
        parts.append(f"extent {pleura.extent}")
    if pleura.width:
        parts.append(f"width {pleura.width}")
    return " + ".join(parts)
