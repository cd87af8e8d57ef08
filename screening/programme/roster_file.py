"""Reads a roster as an employer or a clinic keeps it: a row for each worker and period."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from screening.dates import today
from screening.errors import ScreeningError
from screening.programme.roster_columns import ALIASES, COLUMNS, SOURCES
from screening.rules.exposure import Period
from screening.rules.identity import Details, Identity, difference
from screening.sheets.dates import DayOrder, day_order, parse_span
from screening.sheets.headings import parse_mapping
from screening.sheets.rows import Column, Row, read_table
from screening.text import clean

_DATES = (*SOURCES["birth_date"], *SOURCES["exposure_start"], *SOURCES["exposure_end"])
_NO_DATE = ("", "-", "n/a", "present", "current", "ongoing", "now", "至今")
_DETAILS = [column for column in COLUMNS if column not in ("worker_id", "issuer")]
_SEXES = {
    **dict.fromkeys(("m", "male", "man", "男", "男性"), "M"),
    **dict.fromkeys(("f", "female", "woman", "女", "女性"), "F"),
}
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_YOUNGEST_YEARS = 5
_EARLIEST_BIRTH = date(1900, 1, 1)
WorkerKey = tuple[str, str]


@dataclass
class Listed:
    """One worker's rows, taken together."""

    row: Row
    identity: Identity
    periods: list[Period]
    details: Details


@dataclass(frozen=True)
class BadRow:
    """A row that keeps its worker out of the import. `key` is the worker's ID and issuer."""

    key: WorkerKey
    row: Row
    problem: str

    @classmethod
    def of(cls, key: WorkerKey, row: Row, error: ScreeningError) -> "BadRow":
        """The bad row for an error that `Row.error` made."""
        return cls(key, row, str(error).removeprefix(f"{row.place}: "))

    def __str__(self) -> str:
        return str(self.row.error(self.problem))


@dataclass
class RosterFile:
    """A file's workers, by ID and issuer.

    A worker with a bad row is left out whole, since half a history would mislead. `unread` names
    the filled columns and sheets that were not used. `rows` has every row, with its worker's key.
    """

    workers: dict[WorkerKey, Listed] = field(default_factory=dict)
    rows: list[tuple[WorkerKey, Row]] = field(default_factory=list)
    bad_rows: list[BadRow] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    missing_columns: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    @property
    def problems(self) -> list[str]:
        """Each bad row's place and problem."""
        return [str(each) for each in self.bad_rows]


def read_roster(
    path: Path,
    *,
    issuer: str,
    order: DayOrder | None,
    encoding: str,
    columns: Sequence[str] = (),
    content: bytes | None = None,
) -> RosterFile:
    """Reads a roster file, or the `content` of one that was uploaded under that name.

    `issuer` applies to the rows that name none. `columns` are the user's own, as HEADING=COLUMN.
    """
    mapping = parse_mapping(columns, COLUMNS)
    table = read_table(path, ["worker_id"], ALIASES, encoding, mapping, content=content)
    table.refuse_unread_lists()
    rows = table.rows
    if not rows:
        raise ScreeningError(f"{path} lists no workers")
    order = order or day_order(row.cells.get(column, "") for row in rows for column in _DATES)
    present = {column.name for column in table.columns}
    roster = RosterFile(
        columns=table.columns,
        missing_columns=[fact for fact, names in SOURCES.items() if present.isdisjoint(names)],
        unread=[
            *map(str, table.unused_columns(COLUMNS)),
            *(f"sheet {sheet.title}, which {sheet.reason}" for sheet in table.unread_sheets),
        ],
    )
    for row in rows:
        key = (clean(row.cells.get("worker_id", "")), clean(row.cells.get("issuer", "") or issuer))
        roster.rows.append((key, row))
        try:
            _add(roster, row, key, order)
        except ScreeningError as error:
            roster.bad_rows.append(BadRow.of(key, row, error))
    spoilt = {each.key for each in roster.bad_rows}
    roster.workers = {key: listed for key, listed in roster.workers.items() if key not in spoilt}
    return roster


def merged(old: Identity, new: Identity) -> Identity:
    """The new identity, with the old name and birth date where it has none."""
    best_birth = max(new, old, key=lambda each: len(each.born))
    return replace(best_birth, name=new.name or old.name)


def _add(roster: RosterFile, row: Row, key: WorkerKey, order: DayOrder | None) -> None:
    birth = _span(row, "birth_date", order)
    identity = Identity(*key, _name(row), *_birth(row, birth))
    _check_id(row, file_has_details=roster.missing_columns != list(SOURCES))
    details = _details(row)
    start = _span(row, "exposure_start", order)
    end = _span(row, "exposure_end", order)
    period = Period(
        employer=_words(row, "employer"),
        job=_words(row, "job"),
        dust=_words(row, "dust"),
        started_on=start[0] if start else None,
        ended_on=end[1] if end else None,
    )
    _check_dates(row, birth[0] if birth else None, period)
    listed = roster.workers.setdefault(key, Listed(row, identity, [], details))
    doubt = difference(listed.identity, identity)
    if doubt:
        raise row.error(f"the same worker ID as in {listed.row.place}, but {doubt}")
    listed.identity = merged(identity, listed.identity)
    listed.details = listed.details.updated_by(details)
    if any(vars(period).values()):
        listed.periods.append(period)


def _check_id(row: Row, *, file_has_details: bool) -> None:
    worker_id = clean(row.text("worker_id"))
    if not worker_id:
        raise row.error("the worker ID is empty")
    has_more = row.text("issuer") or any(map(row.text, _DETAILS))
    if file_has_details and not has_more:
        advice = "fill it in, or remove it if it is a total or a remark"
        raise row.error(f"the row has nothing but a worker ID: {advice}")
    if _ROUNDED.fullmatch(worker_id):
        advice = "format the column as text, and enter the IDs again"
        raise row.error(f"a spreadsheet has rounded the worker ID: {advice}")


def _check_dates(row: Row, born: date | None, period: Period) -> None:
    start = period.started_on
    if start and period.ended_on and period.ended_on < start:
        raise row.error("the exposure ends before it starts")
    if born and not _EARLIEST_BIRTH <= born <= today():
        raise row.error(f"the birth date is before {_EARLIEST_BIRTH.year} or in the future")
    if start and born and start.year < born.year + _YOUNGEST_YEARS:
        raise row.error("the exposure starts before the worker was born, or in infancy")


def _words(row: Row, column: str) -> str:
    return clean(" ".join(unicodedata.normalize("NFKC", row.text(column)).split()))


def _name(row: Row) -> str:
    """The whole name. Beside a family name, a column that is headed 'name' may hold the rest."""
    whole, given, middle, family = (_words(row, column) for column in SOURCES["name"])
    if whole and (given or family.casefold() in whole.casefold().split() or not family):
        return whole
    given = given or whole
    if family and unicodedata.east_asian_width(family[0]) == "W":
        return given if whole.startswith(family) else family + middle + given
    return " ".join(filter(None, (given, middle, family)))


def _birth(row: Row, span: tuple[date, date] | None) -> tuple[date | None, str]:
    """The birth date, or else the month or the year of birth."""
    if span is None:
        return None, ""
    first, last = span
    if first.month != last.month:
        return None, f"{first:%Y}"
    # A spreadsheet stores a month as its first day.
    if first != last or (first.day == 1 and not row.text("birth_date")):
        return None, f"{first:%Y-%m}"
    return first, ""


def _details(row: Row) -> Details:
    for column in ("national_id", "phone", "mobile"):
        if _ROUNDED.fullmatch(row.text(column)):
            advice = "format the column as text, and enter the numbers again"
            raise row.error(f"a spreadsheet has rounded the {column}: {advice}")
    sex = _words(row, "sex")
    phones = dict.fromkeys(_words(row, column) for column in ("mobile", "phone"))
    return Details(
        sex=_SEXES.get(sex.casefold(), sex),
        phone=", ".join(filter(None, phones)),
        address=_words(row, "address"),
        national_id=_words(row, "national_id"),
        smoking=_words(row, "smoking"),
    )


def _span(row: Row, fact: str, order: DayOrder | None) -> tuple[date, date] | None:
    """The first and last day that the best of a date's columns names."""
    for column in SOURCES[fact]:
        if row.text(column).casefold() in _NO_DATE:
            continue
        try:
            return parse_span(row.text(column), order)
        except ValueError as error:
            raise row.error(f"{column} is {row.text(column)!r}: {error}") from None
    return None
