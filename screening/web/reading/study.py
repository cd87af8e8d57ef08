"""One study's page, and what its reader does there.

The script stays on the page from one study to the next, since it holds the film that it fetched
ahead. So these routes answer with the next study's markup, and not with a redirect.
"""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from flask import Blueprint, abort, redirect, render_template, request
from werkzeug import Response

from screening.programme import dealing, screen_reading, viewing
from screening.programme.screen_reading import (
    NotDisplayedError,
    NotNormalError,
    Sight,
    StudyChangedError,
)
from screening.programme.signing import Signature
from screening.programme.viewing import StudyView, Version
from screening.reports.documents.parts import for_a_physician
from screening.rules.accounts import SIGNERS
from screening.rules.amendments import ReadingError
from screening.rules.verdict import ReadingState
from screening.store import drafts, studies
from screening.store.drafts import Fields
from screening.text import clean, person_name
from screening.web import context
from screening.web.access import allow
from screening.web.errors import refuse
from screening.web.reading import desk, fields
from screening.web.reading.worklist import shelf_to_read, url_of

blueprint = Blueprint("study", __name__, url_prefix="/studies/<int:study_id>")
Reply = Mapping[str, Any]


@blueprint.get("")
@allow(*SIGNERS, blind=True)
def show(study_id: int) -> str:
    """The film and the form."""
    return render_template("reading/study.html", **desk.page_values(study_id, shelf_to_read()))


@blueprint.post("/open")
@allow(*SIGNERS, blind=True)
def keep_open(study_id: int) -> Reply:
    """Keeps the study from other readers, and names the films to fetch ahead.

    An idle page only asks whether its session still lives.
    """
    _view(study_id)
    if "idle" in request.args:
        return {"ahead": []}
    database = context.database()
    reader = context.visitor()
    next_id = dealing.keep_open(context.settings(), database, reader, shelf_to_read(), study_id)
    with database.transaction() as connection:
        ahead = viewing.films_first_shown(connection, next_id) if next_id else []
    return {"ahead": [desk.film_url(film) for film in ahead]}


@blueprint.post("/close")
@allow(*SIGNERS, blind=True)
def close(study_id: int) -> Response:
    """Gives the study back, when its reader leaves the page."""
    dealing.close(context.database(), context.visitor(), study_id)
    return Response(status=HTTPStatus.NO_CONTENT)


@blueprint.post("/skip")
@allow(*SIGNERS, blind=True)
def skip(study_id: int) -> Reply:
    """Leaves the study to others, and goes on to the next."""
    view = _view(study_id)
    dealing.skip(context.database(), context.visitor(), study_id)
    return _go_on(context.words()("study.skipped", who=_whose(view)))


@blueprint.post("/draft")
@allow(*SIGNERS, blind=True)
def save_draft(study_id: int) -> Reply:
    """Keeps the form as it stands, and says what it comes to."""
    entered = fields.from_request(request.form)
    kept = {name: list(map(clean, values)) for name, values in entered.items()}
    kept[desk.VERSION_FIELD] = [clean(request.form.get(desk.VERSION_FIELD, ""))]
    view = _view(study_id)
    with context.database().writing() as connection:
        if entered == desk.signed_fields(view):
            drafts.discard(connection, context.account().id, study_id)
        else:
            drafts.save(connection, context.account().id, study_id, kept)
    return desk.summary(screen_reading.preview(view, context.visitor(), fields.as_cells(entered)))


@blueprint.post("/sign")
@allow(*SIGNERS, blind=True)
def sign(study_id: int) -> Reply:
    """Signs the form. A first reading leads on to the next study, and an amendment stays."""
    say = context.words()
    entered = fields.from_request(request.form)
    try:
        view, signature = _sign(study_id, entered)
    except StudyChangedError as error:
        changes = say.listed(say(f"changed.{part}") for part in error.parts)
        return _stay(study_id, say("study.changed", changes=changes), "warning", entered)
    except NotDisplayedError:
        refuse(HTTPStatus.CONFLICT, "study.not_displayed")
    except NotNormalError:
        refuse(HTTPStatus.CONFLICT, "study.not_normal")
    except ReadingError as error:
        return {"message": desk.refusal_in_words(error), "tone": "error", "part": error.part}
    message = _signed_in_words(view, signature)
    return _stay(study_id, message) if "stay" in request.form else _go_on(message)


@blueprint.post("/withdraw")
@allow(*SIGNERS, blind=True)
def withdraw(study_id: int) -> Reply:
    """Takes back the reader's own reading."""
    reason = request.form.get("reason", "")
    with context.database().writing() as connection:
        view = desk.view_of(connection, study_id)
        if view.own is None:
            refuse(HTTPStatus.CONFLICT, "study.nothing_to_withdraw")
        if not clean(reason):
            refuse(HTTPStatus.UNPROCESSABLE_ENTITY, "study.needs_reason")
        screen_reading.withdraw(connection, view, context.visitor(), reason, to_pacs=_to_pacs())
    return _stay(study_id, context.words()("study.withdrawn", who=_whose(view)))


@blueprint.get("/pacs")
@allow(*SIGNERS)
def in_pacs(study_id: int) -> Response:
    """Leads to the PACS's viewer. It may hold the models' results, so it is not for the blind."""
    template = context.settings().pacs_viewer_url
    with context.database().transaction() as connection:
        study = studies.with_ids(connection, [study_id]).get(study_id)
    if template is None or study is None:
        abort(HTTPStatus.NOT_FOUND)
    context.record("pacs_viewer_opened", study=study_id)
    target = template.format(
        study_instance_uid=quote(study.study_instance_uid, safe=""),
        accession_number=quote(study.accession_number, safe=""),
        patient_id=quote(study.patient_id, safe=""),
    )
    return redirect(target)


def _view(study_id: int) -> StudyView:
    with context.database().snapshot() as connection:
        return desk.view_of(connection, study_id)


def _sign(study_id: int, entered: Fields) -> tuple[StudyView, Signature]:
    """The study as it stands once it is signed, and what the signing did."""
    cells = fields.as_cells(entered)
    sight = Sight(
        version=Version.parse(request.form.get(desk.VERSION_FIELD, "")),
        displayed=request.form.getlist("displayed", type=int),
        elsewhere="elsewhere" in request.form,
    )
    reader = context.visitor()
    with context.database().writing() as connection:
        view = desk.view_of(connection, study_id)
        signed = screen_reading.as_normal(cells) if "normal" in request.form else cells
        signature = screen_reading.sign(connection, view, reader, signed, sight, to_pacs=_to_pacs())
    return _view(study_id), signature


def _signed_in_words(view: StudyView, signature: Signature) -> str:
    """What was signed. Only a reader who is not blind is told what became of the study."""
    say = context.words()
    reading = for_a_physician(view.own, say) if view.own else ""
    sentences = [say("study.signed", who=_whose(view), reading=reading)]
    briefing = view.briefing
    if briefing:
        applies = {
            "disputed": briefing.state == ReadingState.DISPUTED,
            "second_due": briefing.state == ReadingState.READ_ONCE and not briefing.is_signed,
            "ended_referral": signature.ended_referral,
            "referral_stays": signature.leaves_referral_open,
        }
        sentences += [say(f"study.{name}") for name, is_so in applies.items() if is_so]
    return " ".join(sentences)


def _go_on(message: str) -> Reply:
    """Leads to the next study, or to the worklist if there is none."""
    shelf = shelf_to_read()
    study_id = dealing.take_next(context.settings(), context.database(), context.visitor(), shelf)
    if study_id is None:
        context.tell(f"{message} {context.words()('worklist.nothing_next')}")
        return {"url": url_of(None, shelf)}
    return _stay(study_id, message)


def _stay(study_id: int, message: str, tone: str = "done", entered: Fields | None = None) -> Reply:
    shelf = shelf_to_read()
    html = render_template("reading/desk.html", **desk.page_values(study_id, shelf, entered))
    return {"url": url_of(study_id, shelf), "html": html, "message": message, "tone": tone}


def _whose(view: StudyView) -> str:
    subject = view.subject
    return f"{subject.patient_id} {person_name(subject.name)}".strip() or subject.accession_number


def _to_pacs() -> bool:
    return bool(context.settings().send_results_to)
