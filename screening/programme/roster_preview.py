"""A roster's import in two steps: what it would do, and then just that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from screening.errors import ScreeningError
from screening.programme.roster import RosterReport, import_roster
from screening.programme.roster_columns import ALIASES, COLUMNS
from screening.programme.roster_file import BadRow, RosterFile, read_roster
from screening.sheets.dates import DayOrder
from screening.sheets.headings import IGNORE, name_columns
from screening.sheets.lines import SheetLine
from screening.sheets.rows import likely_headings
from screening.store.database import Database

_MOST_HEADINGS = 200
_ROWS_FOR_EXAMPLES = 200
_BY_ANOTHER_ROW = "another row of this worker is bad"


@dataclass(frozen=True)
class Choices:
    """How to read a file, as the options of `roster import` say it. `columns` are by heading."""

    issuer: str = ""
    order: DayOrder | None = None
    encoding: str = "utf-8"
    columns: Mapping[str, str] = field(default_factory=dict)
    replace: bool = False


@dataclass(frozen=True)
class Heading:
    """A heading of the file, the column that it is read as, if any, and one of its cells."""

    text: str
    column: str
    example: str = ""


@dataclass(frozen=True)
class Plan:
    """A file that could be read, and what importing it would do."""

    file: RosterFile
    report: RosterReport


@dataclass(frozen=True)
class Preview:
    """An uploaded file as it is read with some choices. It has a `plan`, or else a `refusal`."""

    name: str
    content: bytes = field(repr=False)
    choices: Choices
    headings: Sequence[Heading]
    plan: Plan | None = None
    refusal: str | None = None


def preview(database: Database, name: str, content: bytes, choices: Choices) -> Preview:
    """Reads a file, and stores nothing."""
    try:
        file = read_roster(
            Path(name),
            issuer=choices.issuer,
            order=choices.order,
            encoding=choices.encoding,
            columns=[f"{heading}={column}" for heading, column in choices.columns.items()],
            content=content,
        )
    except ScreeningError as error:
        headings = _guessed_headings(name, content, choices)
        return Preview(name, content, choices, headings, refusal=str(error))
    report = import_roster(database, file, replace=choices.replace, dry_run=True)
    return Preview(name, content, choices, _headings_of(file), Plan(file, report))


def import_as_planned(database: Database, plan: Plan, *, replace: bool) -> RosterReport | None:
    """Imports a file. If the roster has changed so that the plan no longer holds, gives None."""
    if import_roster(database, plan.file, replace=replace, dry_run=True) != plan.report:
        return None
    return import_roster(database, plan.file, replace=replace, dry_run=False)


def rows_left_out(plan: Plan) -> Iterator[BadRow]:
    """Every row of each worker who has a bad one, so that none is missing once they are mended."""
    by_place = {each.row.place: each for each in plan.report.bad_rows}
    spoilt = {each.key for each in plan.report.bad_rows}
    for key, row in plan.file.rows:
        if key in spoilt:
            yield by_place.get(row.place, BadRow(key, row, _BY_ANOTHER_ROW))


def _headings_of(file: RosterFile) -> list[Heading]:
    """Each heading once, though several sheets may have it."""
    rows = [row for _, row in file.rows[:_ROWS_FOR_EXAMPLES]]
    headings: dict[str, Heading] = {}
    for column in file.columns:
        if column.heading:
            cells = (row.cells.get(column.name) for row in rows)
            heading = Heading(column.heading, _if_known(column.name), next(filter(None, cells), ""))
            headings.setdefault(column.heading, heading)
    return list(headings.values())[:_MOST_HEADINGS]


def _guessed_headings(name: str, content: bytes, choices: Choices) -> list[Heading]:
    """The headings of a file that was refused, since saying what they mean may be the cure."""
    try:
        found = likely_headings(Path(name), content, choices.encoding)
    except ScreeningError:
        return []
    texts = list(dict.fromkeys(found))[:_MOST_HEADINGS]
    line = SheetLine(name, dict(enumerate(texts)), len(texts))
    columns = name_columns(line, ALIASES, choices.columns)
    return [Heading(text, _if_known(columns[place])) for place, text in enumerate(texts)]


def _if_known(column: str) -> str:
    return column if column in (*COLUMNS, IGNORE) else ""
