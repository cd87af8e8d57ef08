"""Whom to call back, and what has been done about it."""

from flask import Blueprint, render_template, request
from sqlalchemy import Connection
from werkzeug import Response

from screening.dates import today
from screening.programme import followup
from screening.programme.lookup import find_employers
from screening.programme.recall_pages import recall_page
from screening.programme.recalls import recalls
from screening.reports.lists import followup_report, recalls_report
from screening.rules.recalls import DUE_WITHIN_DAYS, RecallKind
from screening.store import followups, roster
from screening.store.recalls import Stretch
from screening.web import context
from screening.web.access import MenuEntry, allow
from screening.web.office.common import OFFICE, PAGE_SIZE, Page, chosen, page_start, paged, workbook

blueprint = Blueprint("recalls", __name__, url_prefix="/recalls")


@blueprint.get("")
@allow(*OFFICE, menu=MenuEntry(20, "recalls.title"))
def show() -> str:
    """Lists the recalls of one kind."""
    kind = chosen(RecallKind, "kind", RecallKind.REFERRAL)
    with context.database().snapshot() as connection:
        stretch = Stretch(page_start(), PAGE_SIZE, _employers_asked_for(connection))
        found = recall_page(connection, context.settings(), kind, today(), stretch)
        employers = roster.employers(connection)
    page = Page(found.rows, found.next_start)
    return render_template(
        "office/recalls.html", kinds=RecallKind, kind=kind, page=page, employers=employers
    )


@blueprint.post("/download")
@allow(*OFFICE)
def download() -> Response:
    """Gives the recalls of every kind as a workbook."""
    with context.database().snapshot() as connection:
        employers = _employers_asked_for(connection)
        rows = recalls(connection, context.settings(), today(), DUE_WITHIN_DAYS, employers)
    return workbook(recalls_report(rows, today()), "recalls", "recalls_exported")


@blueprint.get("/follow-up")
@allow(*OFFICE)
def events() -> str:
    """Lists the follow-up events, the last one recorded first."""
    with context.database().snapshot() as connection:
        page = paged(lambda start, size: followups.newest(connection, start, size))
        workers = roster.with_ids(connection, [each.worker_id or 0 for each in page.rows])
    return render_template("office/followup.html", kinds=RecallKind, page=page, workers=workers)


@blueprint.post("/follow-up/download")
@allow(*OFFICE)
def download_events() -> Response:
    """Gives every follow-up event as a workbook."""
    with context.database().snapshot() as connection:
        rows = followup.listed(connection, None)
    return workbook(followup_report(rows), "follow-up", "followup_exported")


def _employers_asked_for(connection: Connection) -> list[str]:
    name = request.values.get("employer")
    return find_employers(connection, name) if name else []
