"""Writes the worklist. In each format, text from a DICOM header stays text."""

import base64
import csv
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from screening.analysis.findings import CLASSES
from screening.notices import NOT_A_DEVICE, STAGE_UNVALIDATED
from screening.reports.pages import write_page
from screening.reports.worklist import Row, Worklist
from screening.standards.reading import Zone

OVERLAYS_IN_PAGE = 500
"""The first rows get pictures. At about 70 KB each, more would make the page slow to open."""
_FILE_COLUMNS = 160
_OWN_COLUMNS = (
    *("priority", "patient_id", "patient_name", "reason", "status", "accession_number", "study_date"),
    *("received_at", "days_waiting", "study_instance_uid", "origin", "models"),
)
_DUST_COLUMNS = ("stage", "rule", "profusion", "shape", "large_opacity", "score")
_ZONE_COLUMNS = tuple(f"zone_{zone}" for zone in Zone)
CSV_COLUMNS = (*_OWN_COLUMNS, "triage", "abnormal", *CLASSES, *_DUST_COLUMNS, *_ZONE_COLUMNS)


def person_name(name: str) -> str:
    """DICOM's `Zhang^San=张^三` as `Zhang San (张 三)`."""
    if name.isascii() and "^" not in name:
        return name
    forms = [spaced for form in name.split("=") if (spaced := " ".join(form.replace("^", " ").split()))]
    return " ".join([*forms[:1], *(f"({form})" for form in forms[1:])])


def who(row: Row) -> str:
    """The patient's name or, for a file that identifies no one, where it came from."""
    return person_name(row.patient_name) if row.patient_name or row.patient_id else f"from {row.origin}"


def write_table(worklist: Worklist, stream: TextIO) -> None:
    """For a terminal. Cells wrap, and are never cut."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    colours = {"urgent": "bold red", "high": "bold yellow", "review": "cyan", "routine": ""}
    console = Console(file=stream, width=None if stream.isatty() else _FILE_COLUMNS, highlight=False)
    patient, why = Column("Patient and study", overflow="fold", ratio=2), Column("Why", overflow="fold", ratio=3)
    table = Table("Priority", patient, "Stage", "ILO", why, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), expand=True)
    table.show_edge = table.pad_edge = False
    for row in worklist:
        dust = row.pneumoconiosis or {}
        cells = (
            "  ".join(filter(None, (row.patient_id, who(row), row.study_date, row.accession_number))),
            dust.get("stage") or "-",
            " ".join(filter(None, (dust.get("profusion"), dust.get("large_opacity")))) or "-",
            row.reason,
        )
        table.add_row(Text(row.priority, colours[row.priority]), *map(Text, cells))
    console.print(table)
    more = " For the rest, add --limit 0." if len(worklist) < worklist.total else ""
    console.print(f"\n{len(worklist)} of {worklist.total} studies.{more}\n{NOT_A_DEVICE}\n{STAGE_UNVALIDATED}")


def write_json(worklist: Worklist, stream: TextIO) -> None:
    """An array, with a row on each line."""
    stream.write("[")
    for index, row in enumerate(worklist):
        stream.write((",\n" if index else "\n") + json.dumps(vars(row), ensure_ascii=False))
    stream.write("\n]\n")


def write_csv(worklist: Worklist, stream: TextIO) -> None:
    """Flat, for a spreadsheet."""
    writer = csv.DictWriter(stream, CSV_COLUMNS)
    writer.writeheader()
    for row in worklist:
        cells = {name: _inert(getattr(row, name)) for name in _OWN_COLUMNS}
        if triage := row.triage:
            cells |= {"triage": triage["label"], "abnormal": triage["abnormal"], **triage["probabilities"]}
        if dust := row.pneumoconiosis:
            cells |= {name: dust[name] for name in _DUST_COLUMNS}
            cells |= {f"zone_{zone}": found["profusion"] for zone, found in dust["zones"].items()}
        writer.writerow(cells)


def _inert(cell: Any) -> Any:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell


def write_html(worklist: Worklist, stream: TextIO) -> None:
    """With each film's overlay."""
    write_page("worklist.html", stream, worklist=worklist, overlays=OVERLAYS_IN_PAGE, who=who, data_uri=_data_uri)


def _data_uri(jpeg: Path) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.read_bytes()).decode()}"


WRITERS: dict[str, Callable[[Worklist, TextIO], None]] = {
    "table": write_table,
    "json": write_json,
    "csv": write_csv,
    "html": write_html,
}
