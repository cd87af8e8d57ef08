"""Finding a person, and their timeline, follow-up and documents.

A link names a person by the number of their row on the roster, or by that of one of their studies.
"""

import hashlib
import json
from http import HTTPStatus

from flask import Blueprint, abort, redirect, render_template, request, url_for
from sqlalchemy import Connection
from werkzeug import Response

from screening.dates import today
from screening.errors import DatabaseUnavailableError, ScreeningError
from screening.papers import Standard
from screening.programme import followup, people
from screening.programme.letters import letter_for
from screening.programme.lookup import Person
from screening.programme.signed_studies import final_study
from screening.programme.timeline import timeline
from screening.reports.documents.classification import classification_document
from screening.reports.documents.letter import letter_document
from screening.rules.followup import Event, Progress, events_open_to
from screening.store.tables import now
from screening.store.worklist import Clock
from screening.web import context
from screening.web.access import MenuEntry, allow
from screening.web.errors import as_sentence
from screening.web.office.common import (
    OFFICE,
    OVERSEERS,
    chosen,
    day_given,
    document_wording,
    found,
    pdf,
)

blueprint = Blueprint("people", __name__, url_prefix="/people")
_PERSON = "/<any(worker, study):by>/<int:number>"


@blueprint.get("")
@allow(*OFFICE, menu=MenuEntry(30, "people.title"))
def search_form() -> str:
    """Asks whom to find."""
    return render_template("office/search.html", matches=None)


@blueprint.post("")
@allow(*OFFICE)
def search() -> str:
    """Lists the people who match. It is a POST, so that no URL holds a name or an ID."""
    with context.database().snapshot() as connection:
        matches = people.search(connection, request.form.get("text", ""))
    return render_template("office/search.html", matches=matches)


@blueprint.get(_PERSON)
@allow(*OFFICE)
def show(by: str, number: int) -> str:
    """Shows where a person stands, and all that has happened."""
    return _page(by, number)


@blueprint.post(f"{_PERSON}/follow-up")
@allow(*OFFICE)
def add_event(by: str, number: int) -> Response | tuple[str, int]:
    """Records a follow-up event, unless the findings have changed since the page showed them."""
    event = chosen(Event, "event")
    if event not in events_open_to(context.account().role):
        abort(HTTPStatus.FORBIDDEN)
    day = day_given("on")
    try:
        with context.database().writing() as connection:
            person = _person(connection, by, number)
            done_by = request.form.get("by", "")
            note = request.form.get("note", "")
            before, after = followup.record(
                connection, person, event, on=day, by=done_by, note=note
            )
            if request.form.get("findings") != _digest_of_findings(before):
                raise ScreeningError(context.words()("person.findings_changed"))
    except ScreeningError as error:
        return _refused(by, number, error)
    has_ended = bool(before.referrals) and not after.referrals
    context.tell(context.words()("person.referral_ended" if has_ended else "person.recorded"))
    return redirect(url_for("people.show", by=by, number=number), HTTPStatus.SEE_OTHER)


@blueprint.post(f"{_PERSON}/letter")
@allow(*OFFICE)
def letter(by: str, number: int) -> Response | tuple[str, int]:
    """Gives the letter that tells a person their result."""
    settings = context.settings()
    try:
        with context.database().snapshot() as connection:
            who = _person(connection, by, number).identity
            facts = letter_for(connection, who.patient_id, who.issuer, settings.recall_months)
    except ScreeningError as error:
        return _refused(by, number, error)
    signer = request.form.get("signer", "")
    document = letter_document(facts, document_wording(), settings.site_name, today(), signer)
    study_id = facts.reported[-1].study.id
    return pdf(document, f"letter-{study_id}", "letter_exported", study=study_id)


@blueprint.post("/classification/<int:study_id>")
@allow(*OFFICE)
def classification(study_id: int) -> Response:
    """Gives a signed study's classification, by the ILO's form or by GBZ 70."""
    say = document_wording()
    standard = chosen(Standard, "standard", say.language.usual_standard)
    with context.database().snapshot() as connection:
        read = final_study(connection, found(people.study_numbered(connection, study_id)))
    document = classification_document(read, standard, say, context.settings().site_name)
    return pdf(document, f"{standard}-{study_id}", "classification_exported", study=study_id)


def _person(connection: Connection, by: str, number: int) -> Person:
    """The person whom a link names. A study that is no one's leads to the page that settles it."""
    if by == "worker":
        return found(people.worker_numbered(connection, number))
    person = people.person_of(connection, found(people.study_numbered(connection, number)))
    if person is None:
        abort(redirect(url_for("conflicts.study", study_id=number), HTTPStatus.SEE_OTHER))
    return person


def _page(by: str, number: int, problem: str | None = None) -> str:
    settings = context.settings()
    role = context.account().role
    with context.database().snapshot() as connection:
        person = _person(connection, by, number)
        story = timeline(connection, person, settings, Clock(now(), settings.overdue_days))
    context.record("person_viewed", **{by: number})
    return render_template(
        "office/person.html",
        link={"by": by, "number": number},
        story=story,
        today=today(),
        events=events_open_to(role),
        findings=_digest_of_findings(story.progress),
        sees_opinions=role in OVERSEERS,
        problem=problem,
    )


def _refused(by: str, number: int, error: ScreeningError) -> tuple[str, int]:
    if isinstance(error, DatabaseUnavailableError):
        raise error
    return _page(by, number, as_sentence(error)), HTTPStatus.UNPROCESSABLE_ENTITY


def _digest_of_findings(progress: Progress) -> str:
    """An event answers every open finding, so it must not be recorded for one that no one saw."""
    return hashlib.sha256(json.dumps(progress.open_findings).encode()).hexdigest()
