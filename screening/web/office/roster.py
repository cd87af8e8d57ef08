"""Uploading a roster, which is previewed before it is imported; and employers' attendance lists."""

import threading
from http import HTTPStatus
from typing import cast, get_args

from flask import Blueprint, abort, current_app, redirect, render_template, request, url_for
from werkzeug import Response

from screening.dates import today
from screening.programme import roster_preview
from screening.programme.attendance import attendance_list
from screening.programme.roster import RosterReport
from screening.programme.roster_columns import COLUMNS
from screening.programme.roster_preview import Choices, Plan, Preview
from screening.reports.documents.attendance import attendance_document
from screening.reports.tables import Report
from screening.sheets.dates import DayOrder
from screening.sheets.headings import IGNORE
from screening.store import roster
from screening.store.studies import count_conflicts
from screening.text import clean, users_words
from screening.web import context
from screening.web.access import MenuEntry, allow
from screening.web.errors import refuse
from screening.web.office.common import OFFICE, document_wording, paged, pdf, workbook
from screening.web.office.previews import KEPT_MINUTES, Previews
from screening.web.rewording import reworded

blueprint = Blueprint("roster", __name__, url_prefix="/roster")
blueprint.record_once(lambda setup: setup.app.extensions.update(previews=Previews()))
LIMIT_MB = 10
_ENCODINGS = ("utf-8", "gb18030", "big5", "cp1252", "utf-16")
_MOST_BAD_ROWS_SHOWN = 100
_IMPORT_TURN = threading.Lock()
"""One import must not change the roster between another's last check and its writing."""


@blueprint.get("")
@allow(*OFFICE, menu=MenuEntry(50, "roster.title"))
def show() -> str:
    """Asks for a roster, and lists the employers on the stored one."""
    with context.database().transaction() as connection:
        headcounts = list(roster.headcounts(connection).items())
    return render_template(
        "office/roster.html",
        total=sum(count for _, count in headcounts),
        page=paged(lambda start, size: headcounts[start : start + size]),
        limit_mb=LIMIT_MB,
        waiting=_previews().of(context.account().id),
    )


@blueprint.post("/attendance")
@allow(*OFFICE)
def attendance() -> Response:
    """Gives an employer's attendance list."""
    settings = context.settings()
    employer = request.form.get("employer", "")
    with context.database().snapshot() as connection:
        listed = attendance_list(connection, employer, today(), settings.recall_months)
    document = attendance_document(listed, document_wording(), settings.site_name, "")
    return pdf(document, "attendance", "attendance_exported")


@blueprint.post("/upload")
@allow(*OFFICE, upload_mb=lambda _: LIMIT_MB)
def upload() -> Response:
    """Reads a file, and leads to its preview."""
    file = request.files.get("roster")
    if file is None or not file.filename:
        refuse(HTTPStatus.UNPROCESSABLE_ENTITY, "roster.no_file")
    return _to_preview(clean(file.filename), file.read(), Choices())


@blueprint.get("/preview")
@allow(*OFFICE)
def preview() -> Response | str:
    """Shows how the waiting file is read, and what importing it would do."""
    waiting = _previews().of(context.account().id)
    if waiting is None:
        context.tell(context.words()("preview.gone"), "warning")
        return _see("roster.show")
    plan = waiting.preview.plan
    changes = plan.report.changes if plan else []
    return render_template(
        "office/preview.html",
        token=waiting.token,
        preview=waiting.preview,
        page=paged(lambda start, size: changes[start : start + size]),
        columns=COLUMNS,
        encodings=_ENCODINGS,
        kept_minutes=KEPT_MINUTES,
        most_bad_rows=_MOST_BAD_ROWS_SHOWN,
    )


@blueprint.post("/preview")
@allow(*OFFICE)
def read_again() -> Response:
    """Reads the waiting file with other choices."""
    seen = _preview_seen()
    return _to_preview(seen.name, seen.content, _choices(seen))


@blueprint.post("/preview/bad-rows")
@allow(*OFFICE)
def bad_rows() -> Response:
    """Gives the rows that are left out as a workbook, which can be mended and uploaded."""
    plan = _plan_of(_preview_seen())
    language = context.words().language
    known = [column.name for column in plan.file.columns if column.name in COLUMNS]
    rows = [
        {
            **each.row.cells,
            "place": reworded(each.row.place, language),
            "problem": reworded(each.problem, language),
        }
        for each in roster_preview.rows_left_out(plan)
    ]
    report = Report("Rows left out", [*dict.fromkeys(known), "problem", "place"], rows)
    return workbook(report, "bad-rows", "bad_rows_exported")


@blueprint.post("/preview/discard")
@allow(*OFFICE)
def discard() -> Response:
    """Forgets the waiting file."""
    _previews().take(context.account().id, request.form.get("token", ""))
    return _see("roster.show")


@blueprint.post("/preview/import")
@allow(*OFFICE)
def confirm() -> Response:
    """Imports what was previewed. If that would now do something else, it is previewed again."""
    with _IMPORT_TURN:
        seen = _preview_seen()
        replace = seen.choices.replace
        done = roster_preview.import_as_planned(context.database(), _plan_of(seen), replace=replace)
        if done is None:
            context.tell(context.words()("preview.outdated"), "warning")
            return _to_preview(seen.name, seen.content, seen.choices)
        _previews().take(context.account().id, request.form["token"])
    _tell_of(done)
    return _see("roster.show")


def _previews() -> Previews:
    return cast(Previews, current_app.extensions["previews"])


def _see(endpoint: str) -> Response:
    return redirect(url_for(endpoint), HTTPStatus.SEE_OTHER)


def _to_preview(name: str, content: bytes, choices: Choices) -> Response:
    read = roster_preview.preview(context.database(), name, content, choices)
    _previews().keep(context.account().id, read)
    return _see("roster.preview")


def _preview_seen() -> Preview:
    """The waiting preview, provided that the form was on its page."""
    waiting = _previews().of(context.account().id)
    if waiting is None or waiting.token != request.form.get("token"):
        refuse(HTTPStatus.CONFLICT, "preview.gone")
    return waiting.preview


def _plan_of(seen: Preview) -> Plan:
    if seen.plan is None:
        abort(HTTPStatus.BAD_REQUEST)
    return seen.plan


def _choices(seen: Preview) -> Choices:
    """The form's choices. A heading that was left as it was keeps the meaning that it had."""
    form = request.form
    encoding = form.get("encoding", "")
    order = form.get("order") or None
    if encoding not in _ENCODINGS or order not in (None, *get_args(DayOrder)):
        abort(HTTPStatus.BAD_REQUEST)
    columns = {}
    for place, heading in enumerate(seen.headings):
        column = form.get(f"column-{place}", heading.column)
        if column != heading.column or heading.text in seen.choices.columns:
            columns[heading.text] = column if column in COLUMNS else IGNORE
    return Choices(
        issuer=users_words(form.get("issuer", ""), "the issuer"),
        order=cast(DayOrder | None, order),
        encoding=encoding,
        columns=columns if encoding == seen.choices.encoding else {},
        replace="replace" in form,
    )


def _tell_of(done: RosterReport) -> None:
    say = context.words()
    counts = {name: done.counts[name] for name in ("added", "updated", "unchanged")}
    context.tell(say("roster.imported", **counts))
    with context.database().transaction() as connection:
        in_doubt = count_conflicts(connection)
    warnings = {
        "roster.left_out": len(done.bad_rows),
        "roster.now_referred": len(done.referred),
        "roster.in_doubt": in_doubt,
    }
    for key, count in warnings.items():
        if count:
            context.tell(say(key, count=count), "warning")
