"""The worklist's columns in each format."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import TextIO

from pydantic_core import to_jsonable_python

from screening.analysis.findings import CLASSES, Findings, Pneumoconiosis
from screening.reports.pages import write_page
from screening.reports.tables import Report
from screening.reports.worklist import Worklist, WorklistRow
from screening.sheets.forms import READERS_COLUMNS
from screening.standards.reading import Profusion, Zone
from screening.text import person_name

TITLE = "Screening worklist"
ROWS_WITH_PICTURES = 300
"""At about 70 KB a picture, more would make the page slow to open."""

_Cells = Mapping[str, object]
_OF_ROW = [field.name for field in fields(WorklistRow) if field.name != "findings"]
_OF_FINDINGS = [field.name for field in fields(Findings) if field.name not in _OF_ROW]
_DUST = ("stage", "rule", "profusion", "shape", "large_opacity", "score")
_ZONES = {zone: f"zone_{zone}" for zone in Zone}
_CSV = (
    *("priority", "patient_id", "patient_name", "reason", "status", "accession_number"),
    *("study_date", "received_at", "days_waiting", "study_instance_uid", "origin", "models"),
    *("triage", "abnormal", *CLASSES, *_DUST, *_ZONES.values()),
    *("overdue", "state", "worker_id", "employer", "dust", "dust_years", "last_reading", "outcome"),
)
_SEEN = ("reason", "ai_stage", "ai_ilo", "ai_zones", "last_reading")
_XLSX = (
    *("priority", "patient_id", "patient_name", "accession_number", "study_date"),
    *("employer", "dust", "dust_years", "days_waiting", *_SEEN, *READERS_COLUMNS),
    *("models", "study_instance_uid", "digest", "last_image"),
)


def as_report(worklist: Worklist, form: str) -> Report:
    """The worklist with the columns of one format.

    In a workbook the models' columns begin with `ai_`, so that none is ever taken for a reader's.
    """
    layouts: dict[str, tuple[tuple[str, ...], Callable[[WorklistRow], _Cells]]] = {
        "json": ((*_OF_ROW, *_OF_FINDINGS), _nested),
        "csv": (_CSV, _flat),
        "xlsx": (_XLSX, _for_reader),
        "pdf": (("priority", "worker", "study", *_SEEN, "models"), _brief),
        "table": (("priority", "worker", "study", "why", "suggested"), _brief),
    }
    columns, cells = layouts[form]
    return Report(TITLE, columns, map(cells, worklist), notes(worklist), READERS_COLUMNS)


def write_html(worklist: Worklist, stream: TextIO) -> None:
    """Writes the worklist as one page, with each film's overlay beside that of the prior film."""
    values = {"worklist": worklist, "notes": notes(worklist), "with_pictures": ROWS_WITH_PICTURES}
    write_page("worklist.html", stream, **values, who=who, data_uri=_data_uri)


def notes(worklist: Worklist) -> list[str]:
    """The lines that stand above or below the rows."""
    order = "to be read blind, the oldest first" if worklist.is_blind else "the gravest first"
    more = " For the rest, add --limit 0." if len(worklist) < worklist.total else ""
    moment = f"{worklist.made_at.astimezone():%Y-%m-%d %H:%M %Z}"
    lines = [f"{len(worklist)} of {worklist.total} studies, {order}, at {moment}.{more}"]
    if worklist.rechecks and not worklist.is_blind:
        advice = "see `screening worklist --state recheck`"
        lines.append(f"{worklist.rechecks} signed as clear have since been flagged: {advice}.")
    return lines


def who(row: WorklistRow) -> str:
    """The patient's name or, for a file that identifies no one, where it came from."""
    if row.patient_name or row.patient_id:
        return person_name(row.patient_name)
    return f"from {row.origin}"


def _nested(row: WorklistRow) -> _Cells:
    """The row's cells, with its findings in the form that `scan --json` prints."""
    found = to_jsonable_python(row.findings) or {}
    cells = {name: getattr(row, name) for name in _OF_ROW}
    return cells | {name: found.get(name) for name in _OF_FINDINGS}


def _flat(row: WorklistRow) -> _Cells:
    cells = vars(row).copy()
    triage = row.findings.triage if row.findings else None
    if triage:
        cells.update(triage.probabilities, triage=triage.label, abnormal=triage.abnormal)
    dust = _dust(row)
    if dust:
        cells.update(vars(dust))
        cells.update((_ZONES[zone], found.profusion) for zone, found in dust.zones.items())
    return cells


def _for_reader(row: WorklistRow) -> dict[str, object]:
    cells = vars(row) | {"patient_name": who(row)}
    dust = _dust(row)
    if dust:
        grades = {zone: found.profusion for zone, found in dust.zones.items()}
        affected = [f"{zone} {grade}" for zone, grade in grades.items() if grade != Profusion.P0_0]
        stage = dust.stage or "no stage"
        cells["ai_stage"] = f"{stage} ({dust.rule})" if dust.rule else stage
        cells["ai_ilo"] = _ilo(dust)
        cells["ai_zones"] = ", ".join(affected)
    return cells


def _brief(row: WorklistRow) -> _Cells:
    years = None if row.dust_years is None else f"{row.dust_years} y"
    person = _joined(" ", row.patient_id, who(row))
    waiting = f"waiting {row.days_waiting} d"
    cells = _for_reader(row)
    cells["worker"] = _joined(", ", person, row.employer, _joined(" ", years, row.dust))
    cells["study"] = _joined(", ", row.study_date, row.accession_number, waiting)
    cells["why"] = _joined("; last read: ", row.reason, row.last_reading)
    dust = _dust(row)
    if dust:
        cells["suggested"] = f"{_ilo(dust)}, stage {dust.stage}" if dust.stage else _ilo(dust)
    return cells


def _dust(row: WorklistRow) -> Pneumoconiosis | None:
    return row.findings.pneumoconiosis if row.findings else None


def _ilo(dust: Pneumoconiosis) -> str:
    return _joined(" ", dust.profusion, dust.shape, dust.large_opacity)


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))


def _data_uri(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
