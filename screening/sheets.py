"""Reads CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from screening.errors import ScreeningError


@dataclass(frozen=True)
class Row:
    """One line of a sheet, by column name in snake case."""

    source: Path
    line: int
    cells: dict[str, str]

    def error(self, problem: str) -> ScreeningError:
        """An error that says where the problem is."""
        return ScreeningError(f"{self.source}, line {self.line}: {problem}")

    def text(self, column: str) -> str:
        """Empty if the cell is, or if the sheet has no such column."""
        return self.cells.get(column, "")

    def number(self, column: str) -> float | None:
        """With a decimal point or a decimal comma."""
        if not (raw := self.text(column)):
            return None
        try:
            value = float(raw.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} must be a number, not {raw!r}")
        return value


def snake_case(name: str) -> str:
    """'Lung Mask' and 'lung-mask' as 'lung_mask'."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def read_rows(path: Path, required: Collection[str]) -> list[Row]:
    """The rows below the first line that names every required column, whichever separator that line uses."""
    try:
        content = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ScreeningError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ScreeningError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise ScreeningError(f"{path}, line {reader.line_num}: {error}") from error
        for index, (_, cells) in enumerate(lines):
            columns = [snake_case(cell) for cell in cells]
            if set(required) <= set(columns):
                return [_row(path, line, columns, cells) for line, cells in lines[index + 1 :] if any(cells)]
    raise ScreeningError(f"{path} needs a header line with the columns: {', '.join(required)}")


def _row(path: Path, line: int, columns: list[str], cells: list[str]) -> Row:
    row = Row(path, line, dict(zip(columns, cells, strict=False)))
    if any(cells[len(columns) :]):
        raise row.error("more cells than the header has columns: put quotes around a value that holds the separator")
    return row
