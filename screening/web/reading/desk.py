"""Puts together what the study's page shows: the films, the briefing and the form."""

from http import HTTPStatus
from typing import Any

from flask import abort, url_for
from sqlalchemy import Connection

from screening.analysis.findings import LABELS
from screening.programme import dealing, screen_reading, standard_films, viewing
from screening.programme.dealing import Shelf
from screening.programme.screen_reading import Preview
from screening.programme.viewing import FilmEntry, StudyView, Version
from screening.reports.documents.parts import for_a_physician
from screening.rules.amendments import ReadingError
from screening.rules.readings import NO_OTHER_DISEASE
from screening.sheets import forms, ticks
from screening.standards.contradictions import Fault
from screening.standards.gbz70 import Stage
from screening.standards.reading import Profusion, Shape
from screening.standards.symbols import Abnormality, Defect, Symbol
from screening.store import drafts
from screening.store.drafts import Draft, Fields
from screening.store.tables import now
from screening.store.worklist import Clock
from screening.web import context
from screening.web.reading import fields
from screening.web.rewording import reworded
from screening.web.wording import catalogue

VERSION_FIELD = "version"
_CHOICES = {
    "abnormalities": list(Abnormality),
    "defects": list(Defect),
    "findings": [label for label in LABELS if label != NO_OTHER_DISEASE],
    "plaques": forms.PLAQUES,
    "pleura_sites": ticks.PLEURA_SITES,
    "profusions": list(Profusion),
    "reading_types": ticks.READING_TYPES,
    "shapes": list(Shape),
    "stages": list(Stage),
    "symbols": list(Symbol),
}


def view_of(connection: Connection, study_id: int) -> StudyView:
    """The study as this request's reader may see it."""
    clock = Clock(now(), context.settings().overdue_days)
    view = viewing.view_of(connection, context.visitor(), study_id, clock)
    return view or abort(HTTPStatus.NOT_FOUND)


def page_values(study_id: int, shelf: Shelf, entered: Fields | None = None) -> dict[str, Any]:
    """What the templates need. The form shows `entered`, a draft, or the reader's own reading."""
    reader = context.visitor()
    with context.database().snapshot() as connection:
        view = view_of(connection, study_id)
        draft = _draft(connection, view)
        open_by = dealing.open_elsewhere(connection, reader).get(study_id, [])
    if entered is None:
        entered = draft.fields if draft else signed_fields(view)
    return {
        "view": view,
        "shelf": shelf,
        "draft": draft,
        "open_by": open_by,
        "entered": entered,
        "summary": summary(screen_reading.preview(view, reader, fields.as_cells(entered))),
        "choices": _CHOICES,
        "viewer": _for_viewer(view),
        "has_pacs_link": bool(context.settings().pacs_viewer_url) and not reader.is_blind,
        "for_a_physician": for_a_physician,
    }


def signed_fields(view: StudyView) -> Fields:
    """The form as its reader last signed it. Nothing else ever fills it in beforehand."""
    return fields.from_opinion(view.own.reading.opinion) if view.own else {}


def film_url(film: FilmEntry) -> str:
    """Where a film's pixels are."""
    return url_for("films.pixels", image_id=film.id, edition=film.edition)


def summary(preview: Preview) -> dict[str, str]:
    """What a form comes to, in the words that stand under it."""
    say = context.words()
    grades = preview.grades
    refusal = preview.refusal
    words = dict.fromkeys(("grades", "stage", "outcome", "problem"), "")
    if refusal and refusal.fault != Fault.NOTHING_CLASSIFIED:
        words["problem"] = refusal_in_words(refusal)
    elif preview.needs_reason and not refusal:
        words["problem"] = say("record.needs_reason")
    if grades is None or not (grades.profusion or grades.is_unreadable):
        return words | {"grades": say("record.empty")}
    if grades.is_unreadable:
        words["grades"] = say("ilo.unreadable")
    else:
        ilo = " ".join(filter(None, (grades.profusion, grades.shape, grades.large_opacity)))
        words["grades"] = say("readings.profusion", grades=ilo)
        words["stage"] = _stage_in_words(grades.stage, preview.clause)
    if preview.refers:
        words["outcome"] = say("record.refers")
    return words


def refusal_in_words(error: ReadingError) -> str:
    """Why a form cannot be signed, by the names that its parts have on the screen."""
    say = context.words()
    return say(f"fault.{error.fault}", reason=reworded(error, say.language))


def _stage_in_words(stage: Stage | None, clause: str | None) -> str:
    say = context.words()
    if stage is None:
        return say("record.no_stage")
    words = say("record.stage", stage=say(f"stage.{stage}"))
    return f"{words} ({clause})" if clause else words


def _draft(connection: Connection, view: StudyView) -> Draft | None:
    """The reader's draft, unless they have signed or withdrawn a reading since they began it."""
    draft = drafts.find(connection, context.account().id, view.id)
    if draft is None:
        return None
    [version] = draft.fields[VERSION_FIELD]
    return draft if Version.parse(version).own_reading == view.version.own_reading else None


def _for_viewer(view: StudyView) -> dict[str, Any]:
    """What the viewer's script needs."""
    say = context.words()
    briefing = view.briefing

    def described(film: FilmEntry, name: str) -> dict[str, Any]:
        return {
            "id": film.id,
            "name": name,
            "url": film_url(film),
            "viewedUrl": url_for("films.viewed", image_id=film.id),
            "marksUrl": url_for("films.marks", image_id=film.id) if briefing else None,
        }

    own = []
    for number, film in enumerate(view.films, start=1):
        name = say.day(film.taken_on)
        if len(view.films) > 1:
            name = say("film.one_of", day=name, number=number, count=len(view.films))
        own.append(described(film, name))
    standards = standard_films.in_folder(context.settings().standard_films)
    return {
        "films": own,
        "firstId": briefing.leading_film_id if briefing else None,
        "priors": [
            described(film, say("film.prior", day=say.day(film.taken_on))) for film in view.priors
        ],
        "standards": [
            {
                "name": say("film.standard", name=each.name),
                "url": url_for("films.standard", key=each.key),
            }
            for each in standards
        ],
        "words": {name: words[say.language] for name, words in catalogue()["viewer"].items()},
    }
