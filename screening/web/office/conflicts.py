"""The studies whose person is in doubt, and the page on which someone says whose one is."""

import hashlib
from functools import partial
from http import HTTPStatus

from flask import Blueprint, redirect, render_template, request, url_for
from sqlalchemy import Connection
from werkzeug import Response
from werkzeug.exceptions import BadRequest

from screening.programme import people
from screening.programme.conflicts import settle_as
from screening.programme.lookup import Person, find_person
from screening.store import people as stored_people
from screening.store import roster, studies
from screening.store.studies import Study
from screening.web import context
from screening.web.access import MenuEntry, allow
from screening.web.errors import refuse
from screening.web.office.common import OFFICE, found, paged

blueprint = Blueprint("conflicts", __name__, url_prefix="/conflicts")
_MOST_DIGITS = 18


@blueprint.get("")
@allow(*OFFICE, menu=MenuEntry(40, "conflicts.title"))
def show() -> str:
    """Lists the studies in doubt, or those whose ID is not on the roster."""
    is_unlisted = "unlisted" in request.args
    choose = stored_people.unlisted if is_unlisted else stored_people.in_doubt
    with context.database().snapshot() as connection:
        page = paged(partial(choose, connection))
        return render_template(
            "office/conflicts.html",
            is_unlisted=is_unlisted,
            page=page,
            studies=studies.with_ids(connection, page.rows),
            origins=stored_people.origins(connection, page.rows),
        )


@blueprint.route("/<int:study_id>", methods=["GET", "POST"])
@allow(*OFFICE)
def study(study_id: int) -> str:
    """Shows a study's header beside the people whose it may be. A POST searches for more."""
    with context.database().snapshot() as connection:
        doubted = found(people.study_numbered(connection, study_id))
        near = roster.resembling(connection, [doubted.patient_id]) if doubted.patient_id else []
        matches = people.search(connection, request.form.get("text", ""))
        owner = people.person_of(connection, doubted)
        origin = stored_people.origins(connection, [study_id])[study_id]
    is_listed = any(worker.identity.person == doubted.identity.person for worker in near)
    return render_template(
        "office/settle.html",
        study=doubted,
        origin=origin,
        owner=owner,
        matches=matches,
        workers=list(dict.fromkeys([*matches.workers, *near])),
        others=[each for each in matches.unlisted if _names_its_person(each)],
        offers_header=bool(doubted.patient_id) and not is_listed,
        link=_digest_of_link(doubted),
    )


@blueprint.post("/<int:study_id>/settle")
@allow(*OFFICE)
def settle(study_id: int) -> Response:
    """Says whose a study is, unless that has changed since the page showed it."""
    with context.database().writing() as connection:
        doubted = found(people.study_numbered(connection, study_id))
        if request.form.get("link") != _digest_of_link(doubted):
            refuse(HTTPStatus.CONFLICT, "settle.changed")
        is_referred = settle_as(connection, doubted, _person_chosen(connection, doubted))
    say = context.words()
    context.tell(say("settle.done"))
    if is_referred:
        context.tell(say("settle.now_referred"), "warning")
    is_unlisted = doubted.worker_id is None and doubted.conflict is None
    target = url_for("conflicts.show", unlisted=1 if is_unlisted else None)
    return redirect(target, HTTPStatus.SEE_OTHER)


def _names_its_person(other: Study) -> bool:
    """Whether a study can stand for a person. One that was settled as another's would mislead."""
    return other.person is not None and other.person == other.identity.person


def _person_chosen(connection: Connection, doubted: Study) -> Person | None:
    match request.form.get("whose", "").split(":"):
        case ["nobody"]:
            return None
        case ["header"]:
            return find_person(connection, doubted.patient_id, doubted.issuer)
        case ["worker", number] if _is_row_number(number):
            return found(people.worker_numbered(connection, int(number)))
        case ["study", number] if _is_row_number(number):
            other = found(people.study_numbered(connection, int(number)))
            return found(people.person_of(connection, other))
        case _:
            raise BadRequest


def _is_row_number(text: str) -> bool:
    return text.isdecimal() and len(text) <= _MOST_DIGITS


def _digest_of_link(doubted: Study) -> str:
    """It changes if someone else settles the study, or if a further film or a correction comes."""
    known = (doubted.identity, doubted.person, doubted.conflict, doubted.last_image_id)
    return hashlib.sha256(repr(known).encode()).hexdigest()
