"""Uploading films."""

from collections import Counter
from http import HTTPStatus

from flask import Blueprint, render_template, request

from screening.archive.discs import Fate, Taken
from screening.archive.intake import Intake
from screening.archive.uploads import take_upload
from screening.text import clean
from screening.web import context
from screening.web.access import MenuEntry, allow
from screening.web.office.common import OFFICE

blueprint = Blueprint("uploads", __name__, url_prefix="/uploads")
MOST_FILES = 2000
_WORST_FIRST = (Fate.REFUSED, Fate.SKIPPED, Fate.DUPLICATE, Fate.STORED)


@blueprint.get("")
@allow(*OFFICE, menu=MenuEntry(60, "uploads.title"))
def form() -> str:
    """Asks for films."""
    return _page([])


@blueprint.post("")
@allow(*OFFICE, upload_mb=lambda settings: settings.web_upload_mb)
def take() -> str | tuple[str, int]:
    """Takes in each file as `ingest` does, and says what became of it."""
    files = [file for file in request.files.getlist("films") if file.filename]
    if not 0 < len(files) <= MOST_FILES:
        context.tell(context.words()("uploads.how_many", most=MOST_FILES), "error")
        return _page([]), HTTPStatus.UNPROCESSABLE_ENTITY
    intake = Intake(context.settings(), context.database())
    is_prior = "priors" in request.form
    taken = []
    for file in files:
        taken += take_upload(intake, clean(file.filename or ""), file.stream, is_prior=is_prior)
    return _page(taken)


def _page(taken: list[Taken]) -> str:
    tally = Counter(each.fate for each in taken)
    return render_template(
        "office/films.html",
        taken=sorted(taken, key=lambda each: _WORST_FIRST.index(each.fate)),
        tally={fate: tally[fate] for fate in Fate},
        limit_mb=context.settings().web_upload_mb,
        most_files=MOST_FILES,
    )
