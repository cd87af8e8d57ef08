"""Reads CSV and XLSX files as people and spreadsheets save them."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar

from screening.errors import ScreeningError
from screening.sheets import headings
from screening.sheets.delimited import SEPARATORS, decoded, read_delimited
from screening.sheets.headings import snake_case
from screening.sheets.lines import MAX_BYTES, MAX_CELLS, MAX_MEGABYTES, UNSAVED_FORMULA, SheetLine
from screening.sheets.workbooks import Worksheet, read_workbook

T = TypeVar("T")
_NONE: Mapping[str, str] = MappingProxyType({})
_TITLE_LINES = 50
_WORKBOOK_SIGNATURE = b"PK\x03\x04"
_OLD_WORKBOOK_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "1", "x", "是"), "yes"),
    **dict.fromkeys(("no", "n", "false", "0", "否"), "no"),
}


@dataclass(frozen=True)
class Row:
    """One line of a sheet, by column name in snake case. `place` names it in messages."""

    place: str
    cells: dict[str, str]
    overflows: bool = False

    def error(self, problem: str) -> ScreeningError:
        """An error that says where the problem is."""
        return ScreeningError(f"{self.place}: {problem}" if self.place else problem)

    def text(self, column: str) -> str:
        """The cell's text, which is empty if the sheet has no such column."""
        if self.overflows:
            raise self.error(
                "more cells than the header has columns: give every column a heading, "
                "and in CSV put quotes around a value that holds the separator"
            )
        text = self.cells.get(column, "")
        if text == UNSAVED_FORMULA:
            raise self.error(
                f"{column} is a formula with no saved value: "
                "open the workbook in a spreadsheet program, and save it"
            )
        return text

    def number(self, column: str) -> float | None:
        """The cell's number, written with a decimal point or a decimal comma."""
        raw = self.text(column)
        if not raw:
            return None
        try:
            value = float(raw.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} must be a number, not {raw!r}")
        return value

    def choice(self, column: str, names: Mapping[str, T]) -> T | None:
        """The value that the cell names, in upper or lower case. An empty cell gives None."""
        raw = self.text(column)
        if not raw:
            return None
        # A program that exports numbers may write 1 as 1.0.
        name = snake_case(re.sub(r"^(\d)[.,]0+$", r"\1", raw))
        if name not in names:
            choices = dict.fromkeys(str(value) for value in names.values() if value is not None)
            raise self.error(f"{column} is {raw!r}: use {', '.join(choices)}")
        return names[name]

    def yes(self, column: str) -> bool:
        """Whether the cell says yes. An empty cell means no."""
        return self.choice(column, _ANSWERS) == "yes"


@dataclass(frozen=True)
class Column:
    """A column of one sheet. `place` is that of its header, and `heading` is as the file has it."""

    place: str
    number: int
    heading: str
    name: str
    is_filled: bool

    def __str__(self) -> str:
        label = repr(self.heading) if self.heading else f"{self.number} (with no heading)"
        return f"{self.place}: column {label}"


@dataclass(frozen=True)
class UnreadSheet:
    """A sheet that holds something, but gave no rows. It `resembles` a list that was read."""

    title: str
    reason: str
    resembles: bool


@dataclass
class SheetContents:
    """A file's rows, with all that a caller needs to say what was left out."""

    path: Path
    rows: list[Row] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    unread_sheets: list[UnreadSheet] = field(default_factory=list)

    def unused_columns(self, known: Collection[str]) -> list[Column]:
        """The filled columns that are neither known to the caller nor ignored by the user."""
        accounted_for = {*known, headings.IGNORE}
        return [each for each in self.columns if each.is_filled and each.name not in accounted_for]

    def refuse_unread_lists(self) -> None:
        """Raises if a sheet that looks like more of the same list could not be read."""
        for sheet in self.unread_sheets:
            if sheet.resembles:
                raise ScreeningError(
                    f"{self.path}, sheet {sheet.title} {sheet.reason}: "
                    "correct its header, or hide the sheet if it is no part of the list"
                )


def read_rows(
    path: Path,
    required: Collection[str],
    aliases: Mapping[str, str] = _NONE,
    encoding: str = "utf-8",
    mapping: Mapping[str, str] = _NONE,
) -> list[Row]:
    """The rows of `read_table`, unless a sheet that resembles them could not be read."""
    table = read_table(path, required, aliases, encoding, mapping)
    table.refuse_unread_lists()
    return table.rows


def read_table(
    path: Path,
    required: Collection[str],
    aliases: Mapping[str, str] = _NONE,
    encoding: str = "utf-8",
    mapping: Mapping[str, str] = _NONE,
    *,
    content: bytes | None = None,
) -> SheetContents:
    """The rows below the line that names every required column, from every sheet that has one.

    `aliases` gives the column for other names, which are in snake case without its underscores.
    `mapping` is the user's own choice of a column for a heading, from `headings.parse_mapping`.
    With `content`, the file is not opened, and `path` only names it in messages.
    """
    content = _checked(path, _content(path) if content is None else content)
    reader = _TableReader(SheetContents(path), required, aliases, mapping)
    if content.startswith(_WORKBOOK_SIGNATURE):
        reader.read_sheets(read_workbook(path, content))
    else:
        reader.read_text(decoded(path, content, encoding))
    table = reader.table
    if not table.columns:
        raise ScreeningError(f"{path} {reader.lacks_header}")
    present = {headings.heading_key(column.heading) for column in table.columns}
    for heading in mapping:
        if headings.heading_key(heading) not in present:
            raise ScreeningError(f"{path} has no column with the heading {heading!r}")
    return table


def likely_headings(path: Path, content: bytes, encoding: str) -> list[str]:
    """The cells of a file's likeliest header, for a user to say what they mean.

    That is the first of the fullest lines near the top.
    """
    tops: list[SheetLine] = []
    if _checked(path, content).startswith(_WORKBOOK_SIGNATURE):
        for sheet in read_workbook(path, content):
            tops += sheet.lines[:_TITLE_LINES] if sheet.is_visible else []
    else:
        text = decoded(path, content, encoding)
        for separator in SEPARATORS:
            with suppress(ScreeningError):
                tops += islice(read_delimited(path, text, separator), _TITLE_LINES)
    return max((list(line.cells.values()) for line in tops), key=len, default=[])


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            # It may be a pipe, whose size is not known beforehand.
            megabytes = iter(partial(file.read, 2**20), b"")
            return b"".join(islice(megabytes, MAX_MEGABYTES + 1))
    except OSError as error:
        raise ScreeningError(f"cannot read {path}: {error.strerror}") from error


def _checked(path: Path, content: bytes) -> bytes:
    if len(content) > MAX_BYTES:
        raise ScreeningError(f"{path} is past the limit of {MAX_MEGABYTES} MB")
    if content.startswith(_OLD_WORKBOOK_SIGNATURE):
        raise ScreeningError(
            f"{path} is an old or encrypted workbook: save it as .xlsx with no password"
        )
    return content


@dataclass
class _TableReader:
    """Fills a table from the lines of a file."""

    table: SheetContents
    required: Collection[str]
    aliases: Mapping[str, str]
    mapping: Mapping[str, str]
    cell_count: int = 0

    @property
    def lacks_header(self) -> str:
        return f"needs a header line with the columns: {', '.join(self.required)}"

    def read_text(self, text: str) -> None:
        """Reads CSV with the first separator that gives a header."""
        faults = []
        for separator in SEPARATORS:
            lines = read_delimited(self.table.path, text, separator)
            try:
                header = self._find_header(lines)
            except ScreeningError as fault:
                # It may only mean that this is the wrong separator.
                faults.append(fault)
                continue
            if header:
                self._add_rows(header, lines)
                return
        if faults:
            raise faults[0]

    def read_sheets(self, sheets: Sequence[Worksheet]) -> None:
        unread = []
        for sheet in sheets:
            lines = iter(sheet.lines)
            header = self._find_header(lines) if sheet.is_visible else None
            if header:
                self._add_rows(header, lines)
            elif sheet.lines:
                unread.append(sheet)
        for sheet in unread:
            reason = self.lacks_header if sheet.is_visible else "is hidden"
            resembles = sheet.is_visible and self._resembles_the_list(sheet)
            self.table.unread_sheets.append(UnreadSheet(sheet.title, reason, resembles))

    def _names(self, line: SheetLine) -> dict[int, str]:
        return headings.name_columns(line, self.aliases, self.mapping)

    def _find_header(self, lines: Iterator[SheetLine]) -> SheetLine | None:
        for line in islice(lines, _TITLE_LINES):
            if set(self.required) <= set(self._names(line).values()):
                return line
        return None

    def _add_rows(self, header: SheetLine, lines: Iterator[SheetLine]) -> None:
        names = self._names(header)
        headings.check_distinct(header, names.values())
        wanted = {at: name for at, name in names.items() if name not in ("", headings.IGNORE)}
        filled: set[int] = set()
        for line in lines:
            if line.cells == header.cells:
                continue
            self.cell_count += len(wanted)
            if self.cell_count > MAX_CELLS:
                raise ScreeningError(f"{self.table.path} is past the limit of {MAX_CELLS:,} cells")
            filled.update(line.cells)
            cells = {name: line.cells.get(position, "") for position, name in wanted.items()}
            self.table.rows.append(Row(line.place, cells, max(line.cells) >= header.width))
        for position in sorted({*names, *filled}):
            heading = header.cells.get(position, "")
            name = names.get(position, "")
            column = Column(header.place, position + 1, heading, name, position in filled)
            self.table.columns.append(column)

    def _resembles_the_list(self, sheet: Worksheet) -> bool:
        """Whether the sheet shares two columns with the list, or has rows of about its width.

        A sheet of notes or totals does neither.
        """
        names = {column.name for column in self.table.columns} - {""}
        top = sheet.lines[:_TITLE_LINES]
        if any(len(names & set(self._names(line).values())) >= 2 for line in top):
            return True
        least_width = max(len(names) * 2 / 3, 2)
        return sum(len(line.cells) >= least_width for line in top) >= 2
