"""An XLSX file's cells, as the text that its user saw."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from screening.errors import ScreeningError
from screening.sheets.lines import MAX_BYTES, MAX_CELLS, MAX_MEGABYTES, UNSAVED_FORMULA, SheetLine

_NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_FORMULA_TAG = f"{_NAMESPACE}f"
_VALUE_TAG = f"{_NAMESPACE}v"
_MOST_PACKING = 100
"""A real workbook unpacks to 5 to 30 times its size."""
_ALWAYS_SMALL_BYTES = 5 * 2**20
_FIRST_ROUNDED_NUMBER = 10**15
"""A spreadsheet keeps 15 digits of a number, so a longer ID is no longer whole."""


@dataclass(frozen=True)
class Worksheet:
    """One sheet of a workbook."""

    title: str
    is_visible: bool
    lines: list[SheetLine]


def read_workbook(path: Path, content: bytes) -> list[Worksheet]:
    """Every sheet of a workbook. A formula gives the value that was saved with it."""
    from openpyxl import load_workbook  # It is slow to import, and most files are CSV.

    try:
        _check_unpacked_size(content)
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(
                io.BytesIO(content), read_only=True, data_only=True, keep_links=False
            )
            return [
                Worksheet(sheet.title, sheet.sheet_state == "visible", list(_lines(path, sheet)))
                for sheet in book.worksheets
            ]
    except Exception as error:
        raise ScreeningError(f"{path} cannot be read as an XLSX workbook: {error}") from error


def _check_unpacked_size(content: bytes) -> None:
    size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
    if size > MAX_BYTES:
        raise ValueError(f"unpacked, it is past the limit of {MAX_MEGABYTES} MB")
    if size > max(_MOST_PACKING * len(content), _ALWAYS_SMALL_BYTES):
        raise ValueError(f"unpacked, it is past the limit of {_MOST_PACKING} times its size")


def _lines(path: Path, sheet: Any) -> Iterator[SheetLine]:
    """openpyxl's own rows are padded out to their last cell, even if that is an empty one in XFD.

    So we walk the sheet ourselves, and have openpyxl parse only the cells that hold something.
    """
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.utils import coordinate_to_tuple
    from openpyxl.worksheet._reader import CELL_TAG, DATA_TAG, ROW_TAG, WorkSheetParser

    book = sheet.parent
    parser = WorkSheetParser(
        None,  # type: ignore[arg-type]
        sheet._shared_strings,
        data_only=True,
        epoch=book.epoch,
        date_formats=book._date_formats,
        timedelta_formats=book._timedelta_formats,
    )
    cells: dict[int, str] = {}
    row_number = column_number = 0
    for element in _finished_elements(sheet, {CELL_TAG, ROW_TAG}, last=DATA_TAG):
        if element.tag == CELL_TAG:
            reference = element.get("r")
            column_number = coordinate_to_tuple(reference)[1] if reference else column_number + 1
            if _is_unsaved_formula(element):
                cells[column_number - 1] = UNSAVED_FORMULA
            elif len(element) and (
                text := _text(ReadOnlyCell(sheet, **parser.parse_cell(element)))
            ):
                cells[column_number - 1] = text
            continue
        row_number = int(float(element.get("r", row_number + 1)))
        if cells:
            yield SheetLine(f"{path}, sheet {sheet.title}, row {row_number}", cells, max(cells) + 1)
        cells = {}
        column_number = 0


def _is_unsaved_formula(cell: Element) -> bool:
    """Whether a program wrote the cell's formula without working it out.

    A formula whose result is empty text is saved with that type, and an empty value.
    """
    if cell.find(_FORMULA_TAG) is None:
        return False
    saved = cell.findtext(_VALUE_TAG)
    is_empty_text = saved == "" and cell.get("t") == "str"
    return not (saved or is_empty_text or cell.get("t") == "inlineStr")


def _finished_elements(sheet: Any, tags: set[str], last: str) -> Iterator[Element]:
    """The sheet's XML elements with these tags. Each is let go once it has been seen."""
    ancestors: list[Element] = []
    count = 0
    with sheet._get_source() as source:
        for event, element in iterparse(source, ("start", "end")):
            if event == "start":
                ancestors.append(element)
                continue
            ancestors.pop()
            if element.tag == last:
                return
            if element.tag in tags:
                count += 1
                if count > MAX_CELLS:
                    raise ValueError(f"a sheet is past the limit of {MAX_CELLS:,} cells")
                yield element
                ancestors[-1].remove(element)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.date().isoformat()
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and value == int(value)):
        return str(value).strip()
    if value >= _FIRST_ROUNDED_NUMBER:
        return f"{value:E}"
    # The format 000000 shows leading zeros that the number does not hold.
    digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
    return str(int(value)).zfill(digits)
