"""Sends films to the viewer.

A film is one response: the length of its description as four bytes, the description as JSON, a
small preview, and then every pixel. Pixels are little-endian 16-bit codes, row by row.
"""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from http import HTTPStatus
from typing import Any, cast

from flask import Blueprint, abort, current_app, request
from werkzeug import Response

from screening.errors import UnreadableError, UnsuitableError
from screening.imaging.disk import read_file
from screening.imaging.presentation import Presentation, present
from screening.programme import standard_films, viewing
from screening.programme.changes import changes_since_prior
from screening.rules.accounts import SIGNERS
from screening.store import films
from screening.store.files import FileStore
from screening.store.films import StoredFilm
from screening.web import context
from screening.web.access import allow
from screening.web.errors import refuse
from screening.web.reading.marks import layer_of
from screening.web.rewording import reworded

blueprint = Blueprint("films", __name__)
_DECODING = threading.BoundedSemaphore(2)
"""Decoding takes a core and several times a film's size in memory, so few run at once."""
_PIECE_BYTES = 1024 * 1024
_LENGTH_BYTES = 4


@blueprint.get("/films/<int:image_id>")
@allow(*SIGNERS, blind=True)
def pixels(image_id: int) -> Response:
    """A worker's film. Fetching it is audited, and so is putting it on the screen."""
    film = _stored(image_id)
    if film.is_deleted:
        refuse(HTTPStatus.GONE, "film.deleted")
    if viewing.is_quarantined(film):
        refuse(HTTPStatus.UNPROCESSABLE_ENTITY, "film.quarantined")
    screened = viewing.screened(film)
    with _decoding():
        shown = present(_files().read(film.digest), screened)
    context.record(
        "film_fetched", study=film.study_id, image=film.id, ahead="ahead" in request.args
    )
    notes = [f"rejected_{film.rejection}"] if film.rejection else []
    return _response(shown, notes, is_estimated=viewing.is_scale_estimated(screened))


@blueprint.post("/films/<int:image_id>/viewed")
@allow(*SIGNERS, blind=True)
def viewed(image_id: int) -> Response:
    """Audits that a film is on the screen, which one that was only fetched ahead is not."""
    film = _stored(image_id)
    context.record("film_viewed", study=film.study_id, image=film.id)
    return Response(status=HTTPStatus.NO_CONTENT)


@blueprint.get("/films/<int:image_id>/marks")
@allow(*SIGNERS)
def marks(image_id: int) -> dict[str, Any]:
    """What the models make of a film. The viewer asks for it when the layer is switched on."""
    film = _stored(image_id)
    database = context.database()
    with database.transaction() as connection:
        opacities = films.opacities(connection, film.result_id) if film.result_id else []
    changes = changes_since_prior(database, _files(), film.digest)
    return asdict(layer_of(film.findings, opacities, changes, context.words()))


@blueprint.get("/standard-films/<int:key>")
@allow(*SIGNERS, blind=True)
def standard(key: int) -> Response:
    """One of the site's standard radiographs."""
    paths = {
        each.key: each.path for each in standard_films.in_folder(context.settings().standard_films)
    }
    if key not in paths:
        abort(HTTPStatus.NOT_FOUND)
    with _decoding():
        shown = present(read_file(paths[key]))
    return _response(shown, [], is_estimated=False)


@contextmanager
def _decoding() -> Iterator[None]:
    """Waits for a turn to decode a film, and ends the request with the reason if that fails."""
    try:
        with _DECODING:
            yield
    except (UnreadableError, UnsuitableError) as error:
        reason = reworded(error, context.words().language)
        refuse(HTTPStatus.UNPROCESSABLE_ENTITY, "film.undecodable", reason=reason)


def _files() -> FileStore:
    """The image store. Opening one flushes its folder to the disk, so the application keeps it."""
    if "files" not in current_app.extensions:
        current_app.extensions["files"] = FileStore(context.settings(), context.database())
    return cast(FileStore, current_app.extensions["files"])


def _stored(image_id: int) -> StoredFilm:
    with context.database().transaction() as connection:
        return films.with_id(connection, image_id) or abort(HTTPStatus.NOT_FOUND)


def _response(film: Presentation, notes: Sequence[str], *, is_estimated: bool) -> Response:
    say = context.words()
    preview = film.preview()
    description = {
        "size": film.codes.shape[::-1],
        "preview_size": preview.shape[::-1],
        "greys": asdict(film.greys),
        "spacing_mm": (film.spacing.x_mm, film.spacing.y_mm) if film.spacing else None,
        "is_estimated": is_estimated,
        "corner": (film.margins.left, film.margins.top),
        "view": film.view,
        "notes": [say(f"film.{name}") for name in (*notes, *_notes(film))],
    }
    text = json.dumps(description).encode()
    arrays = [each.astype("<u2", copy=False).data.cast("B") for each in (preview, film.codes)]
    parts = [memoryview(len(text).to_bytes(_LENGTH_BYTES, "little") + text), *arrays]
    response = Response(_pieces(parts), mimetype="application/octet-stream")
    response.content_length = sum(map(len, parts))
    return response


def _notes(film: Presentation) -> list[str]:
    """The names of the sentences that say how the picture differs from the file's."""
    applies = {
        "mirrored": film.pose.is_mirrored,
        "turned": film.pose.quarter_turns > 0,
        "negative": film.pose.is_negative,
        "window_ignored": film.ignores_window,
        "raw": film.is_raw,
    }
    return [name for name, is_so in applies.items() if is_so]


def _pieces(parts: Sequence[memoryview]) -> Iterator[bytes]:
    for part in parts:
        for start in range(0, len(part), _PIECE_BYTES):
            yield bytes(part[start : start + _PIECE_BYTES])
