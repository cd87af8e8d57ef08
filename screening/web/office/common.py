"""What the office's pages share: who may use them, paging, dates and downloads."""

import io
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from http import HTTPStatus
from typing import Any, Generic, TypeVar

from flask import abort, request, send_file
from werkzeug import Response

from screening.dates import today
from screening.papers import Language
from screening.reports.documents.blocks import Document
from screening.reports.documents.pdf import as_pdf
from screening.reports.documents.wording import Wording
from screening.reports.tables import Report
from screening.reports.xlsx import write_xlsx
from screening.rules.accounts import Role
from screening.web import context
from screening.web.errors import refuse

T = TypeVar("T")
Choice = TypeVar("Choice", bound=StrEnum)
OFFICE = (Role.CLERK, Role.PHYSICIAN, Role.ADMIN)
"""Who runs the programme. A reader only reads, and so can stay blind to workers' histories."""
OVERSEERS = (Role.PHYSICIAN, Role.ADMIN)
"""Who may also see what the models said, and how the readers compare."""
PAGE_SIZE = 25
_LAST_START = 10**9
_PDF_TURN = threading.Lock()
"""ReportLab's fonts are shared by the whole process, and are not safe for threads."""


@dataclass(frozen=True)
class Page(Generic[T]):
    """A part of a list, and the `start` of the next part, which is None after the last."""

    rows: Sequence[T]
    next_start: int | None
    size: int = PAGE_SIZE


def page_start() -> int:
    """The number of the first row that the request asks for, from 0."""
    return min(max(request.args.get("start", 0, int), 0), _LAST_START)


def paged(fetch: Callable[[int, int], Sequence[T]]) -> Page[T]:
    """The page that the request asks for. `fetch` is given a start and a size."""
    start = page_start()
    rows = fetch(start, PAGE_SIZE + 1)
    return Page(rows[:PAGE_SIZE], start + PAGE_SIZE if len(rows) > PAGE_SIZE else None)


def found(thing: T | None) -> T:
    """The thing, or else the page that says that there is none."""
    if thing is None:
        abort(HTTPStatus.NOT_FOUND)
    return thing


def chosen(kind: type[Choice], field: str, default: Choice | None = None) -> Choice:
    """The choice that a field names. One that no form of ours offers is a bad request."""
    try:
        return kind(request.values.get(field) or default or "")
    except ValueError:
        abort(HTTPStatus.BAD_REQUEST)


def day_given(field: str) -> date:
    """The day in a form's field, or today if it is empty."""
    try:
        return date.fromisoformat(request.form.get(field) or today().isoformat())
    except ValueError:
        refuse(HTTPStatus.BAD_REQUEST, "office.bad_day")


def document_wording() -> Wording:
    """Speaks the language that the form asks a document to be in, or else the site's."""
    return Wording(chosen(Language, "language", context.settings().language))


def workbook(report: Report, name: str, action: str) -> Response:
    """A report as a download, which is audited as `action`. `name` must identify no one."""
    content = io.BytesIO()
    write_xlsx(report, content)
    context.record(action, format="xlsx")
    return _download(content.getvalue(), f"{name}-{today()}.xlsx")


def pdf(document: Document, name: str, action: str, **detail: Any) -> Response:
    """A document as a download, which is audited as `action`. `name` must identify no one."""
    with _PDF_TURN:
        content = as_pdf(document, context.settings().pdf_font)
    context.record(action, format="pdf", language=document.language, **detail)
    return _download(content, f"{name}-{today()}.pdf")


def _download(content: bytes, name: str) -> Response:
    return send_file(io.BytesIO(content), as_attachment=True, download_name=name)
