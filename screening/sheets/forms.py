"""A classification as the cells of a sheet, and back.

Training manifests and readers' sheets share the columns of the grades. Readers' sheets have the
columns of `ticks` too.
"""

import re
import unicodedata
from pathlib import Path

from screening.errors import ScreeningError
from screening.sheets import ticks
from screening.sheets.headings import snake_case
from screening.sheets.rows import Row, read_table
from screening.standards.classification import UNREADABLE, Classification
from screening.standards.gbz70 import Stage
from screening.standards.reading import (
    SMALL_OPACITY_LIMITS_MM,
    Asbestos,
    Profusion,
    Zone,
    ZoneGrade,
)

ZONE_COLUMNS = {zone.lower(): zone for zone in Zone}
COLUMNS: tuple[str, ...] = ("quality", "profusion", "shape", *ZONE_COLUMNS)
COLUMNS += ("large_opacity", "largest_mm", "aggregation", "plaques", "stage")
OPINION_COLUMNS = (*COLUMNS, "finding", "note", *ticks.COLUMNS)
READERS_COLUMNS = ("reader", *OPINION_COLUMNS)
"""The columns that a reader fills in."""
PLAQUES = {
    "yes": "plaque",
    "heart_or_diaphragm": "plaque_on_heart_or_diaphragm",
    "over_half_chest_wall": "plaques_over_half_chest_wall",
    "shaggy_heart": "shaggy_heart",
}
FORMULA_SIGNS = frozenset("=+-@")
"""A spreadsheet runs a CSV cell that begins with one of these, unless an apostrophe comes first."""
_STAGES = {name: stage for stage in Stage for name in (stage.lower(), str(stage.number))}
_QUALITIES = {str(grade): grade for grade in range(1, UNREADABLE + 1)}
_LARGE = {"a": "A", "b": "B", "c": "C", "0": None, "o": None, "none": None, "no": None}


def read_classification(row: Row) -> Classification | None:
    """The grades in a row, or None if it has none. They may contradict each other."""
    if not any(row.text(column) for column in COLUMNS):
        return None
    found = read_grades(row)
    if found.largest_mm and not found.large_opacity:
        raise row.error("largest_mm needs large_opacity A, B or C beside it")
    return found


def read_grades(row: Row) -> Classification:
    """Whatever grades a row has, however few."""
    graded = {column: zone for column, zone in ZONE_COLUMNS.items() if row.text(column)}
    profusion = row.text("profusion")
    return Classification(
        profusion=_profusion(row, "profusion", profusion) if profusion else None,
        shape=_shape(row),
        zones={zone: _zone_grade(row, column) for column, zone in graded.items()},
        large_opacity=row.choice("large_opacity", _LARGE),
        largest_mm=_axes(row),
        aggregation=row.yes("aggregation"),
        plaques=_plaques(row),
        stage=row.choice("stage", _STAGES),
        quality=row.choice("quality", _QUALITIES),
    )


def as_cells(classification: Classification) -> dict[str, str]:
    """A cell for each column, such that `read_grades` gives the classification back."""
    cells = dict.fromkeys(COLUMNS, "")
    for column in ("quality", "profusion", "shape", "large_opacity", "stage"):
        cells[column] = str(getattr(classification, column) or "")
    for zone, grade in classification.zones.items():
        spread = f" {grade.spread * 100:g}%" if grade.spread < 1 else ""
        cells[zone.lower()] = f"{grade.profusion}{spread}"
    if classification.largest_mm:
        long_mm, short_mm = classification.largest_mm
        cells["largest_mm"] = f"{long_mm:g}x{short_mm:g}"
    if classification.aggregation:
        cells["aggregation"] = "yes"
    signs = vars(classification.plaques)
    cells["plaques"] = " + ".join(word for word, sign in PLAQUES.items() if signs[sign])
    return cells


def read_whole(row: Row) -> Classification:
    """A row's grades and its ticked boxes."""
    return ticks.with_ticks(read_grades(row), row)


def whole_as_cells(classification: Classification) -> dict[str, str]:
    """A cell for each column, such that `read_whole` gives the classification back."""
    return as_cells(classification) | ticks.as_cells(classification)


def is_filled(row: Row) -> bool:
    """Whether a reader has written anything but a name in a row."""
    return any(row.cells.get(column) for column in OPINION_COLUMNS)


def holds_readings(path: Path) -> bool:
    """Whether a file is a worklist that a reader has written in."""
    try:
        return any(map(is_filled, read_table(path, ["profusion", "ai_stage"]).rows))
    except ScreeningError:
        return False


def unguarded(cell: str) -> str:
    """A CSV cell without the apostrophe that we put before a formula's sign."""
    return cell[1:] if cell[:1] == "'" and cell[1:2] in FORMULA_SIGNS else cell


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace(" ", "").lstrip("'")


def _profusion(row: Row, column: str, text: str) -> Profusion:
    try:
        return Profusion(_plain(text))
    except ValueError:
        # 1/2 and 2/1 both become dates, and which was which depends on the computer's country.
        hint = (
            "A spreadsheet may have made a date of it: format the column as text, and type it again"
        )
        raise row.error(
            f"{column} is {text!r}, which is not one of {' '.join(Profusion)}. {hint}"
        ) from None


def _zone_grade(row: Row, column: str) -> ZoneGrade:
    partial = re.fullmatch(r"(\S+) +(\d\d?(?:\.\d+)?|100) ?%", row.text(column))
    if partial:
        return ZoneGrade(_profusion(row, column, partial[1]), float(partial[2]) / 100)
    return ZoneGrade(_profusion(row, column, row.text(column)))


def _shape(row: Row) -> str | None:
    text = row.text("shape")
    if not text:
        return None
    letters = re.fullmatch(r"([p-u])/?([p-u])?", _plain(text))
    if not letters:
        raise row.error(f"shape is {text!r}: give one or two of p, q, r, s, t and u, such as q/p")
    return f"{letters[1]}/{letters[2] or letters[1]}"


def _axes(row: Row) -> tuple[float, float] | None:
    text = row.text("largest_mm")
    if not text:
        return None
    number = r"(\d{1,3}(?:\.\d+)?)"
    axes = re.fullmatch(rf"{number}[x*\u00d7]{number}(?:mm)?", _plain(text).replace(",", "."))
    if axes:
        short_mm, long_mm = sorted(map(float, axes.groups()))
        if long_mm > SMALL_OPACITY_LIMITS_MM[-1]:
            return long_mm, short_mm
    raise row.error(f"largest_mm is {text!r}: give both axes, one over 10 mm, such as 25x15")


def _plaques(row: Row) -> Asbestos:
    text = row.text("plaques")
    words = {snake_case(word) for word in re.split(r"[+,;]", text)} - {"", "no", "none"}
    if words - set(PLAQUES):
        raise row.error(f"plaques is {text!r}: use no, or any of {', '.join(PLAQUES)} joined by +")
    return Asbestos(**{PLAQUES[word]: True for word in words})
