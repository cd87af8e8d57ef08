"""The worklist, and the way from it to the next study."""

from http import HTTPStatus

from flask import Blueprint, abort, redirect, render_template, request, url_for
from werkzeug import Response

from screening.programme import dealing, sessions
from screening.programme.dealing import Shelf
from screening.reports.worklist_page import Query, worklist_page
from screening.rules.accounts import SIGNERS
from screening.rules.priority import Priority
from screening.store import roster
from screening.store.worklist_pages import MOST_MATCHES
from screening.text import clean
from screening.web import context
from screening.web.access import MenuEntry, allow
from screening.web.errors import is_fetch, refuse

blueprint = Blueprint("worklist", __name__)
_DAYS = (1, 7, 30, 365)
_HIGHEST_PAGE = 10**6


@blueprint.route("/worklist", methods=["GET", "POST"])
@allow(*SIGNERS, blind=True, menu=MenuEntry(10, "worklist.title"))
def show() -> str:
    """The page, or its rows alone for the script that keeps them live."""
    query = _query()
    reader = context.visitor()
    values = {
        "query": query,
        "page": worklist_page(context.settings(), context.database(), reader, query),
        "dealt_from": query.shelf if query.shelf in dealing.TO_READ else Shelf.OPEN,
        "most_matches": MOST_MATCHES,
    }
    if is_fetch():
        return render_template("reading/rows.html", **values)
    with context.database().transaction() as connection:
        employers = list(filter(None, roster.employers(connection)))
    shelves = dealing.shelves_of(reader)
    return render_template(
        "reading/worklist.html", shelves=shelves, employers=employers, days=_DAYS, **values
    )


@blueprint.post("/worklist/next")
@allow(*SIGNERS, blind=True)
def read_next() -> Response:
    """Opens the first study of the list that no one else has open."""
    shelf = shelf_to_read()
    study_id = dealing.take_next(context.settings(), context.database(), context.visitor(), shelf)
    if study_id is None:
        context.tell(context.words()("worklist.nothing_next"), "warning")
    return redirect(url_of(study_id, shelf), HTTPStatus.SEE_OTHER)


@blueprint.post("/worklist/blind")
@allow(*SIGNERS, blind=True)
def go_blind() -> Response:
    """Makes the rest of this session blind."""
    sessions.go_blind(context.database(), context.visitor().session)
    return redirect(url_for(".show"), HTTPStatus.SEE_OTHER)


def url_of(study_id: int | None, shelf: Shelf) -> str:
    """The page of a study that was dealt from a list, or with no study that list's own."""
    named = None if shelf == Shelf.OPEN else shelf
    if study_id is None:
        return url_for("worklist.show", list=named)
    return url_for("study.show", study_id=study_id, list=named)


def shelf_to_read() -> Shelf:
    """The list from which this request's reader is dealt the next study."""
    shelf = _shelf()
    return shelf if shelf in dealing.TO_READ else Shelf.OPEN


def _shelf() -> Shelf:
    try:
        shelf = Shelf(request.values.get("list") or Shelf.OPEN)
    except ValueError:
        abort(HTTPStatus.BAD_REQUEST)
    if shelf not in dealing.shelves_of(context.visitor()):
        refuse(HTTPStatus.FORBIDDEN, "error.blind")
    return shelf


def _query() -> Query:
    """What is asked for. A search and an employer come in the body alone, and never in a URL."""
    page = min(max(request.values.get("page", 1, type=int), 1), _HIGHEST_PAGE)
    search = clean(request.form.get("search", ""))
    if search:
        return Query(Shelf.ALL, search=search, page=page)
    days = request.values.get("days", type=int)
    return Query(
        shelf=_shelf(),
        priority=request.values.get("priority", type=Priority),
        employer=clean(request.form.get("employer", "")) or None,
        days=days if days in _DAYS else None,
        page=page,
    )
