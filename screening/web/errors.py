"""Failures as pages, or as JSON for a script. None is logged with what it says."""

import logging
from http import HTTPStatus
from typing import NoReturn

from flask import Flask, abort, jsonify, make_response, render_template, request
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from screening.errors import DatabaseUnavailableError, ScreeningError
from screening.web import context
from screening.web.access import MEGABYTE
from screening.web.rewording import reworded
from screening.web.wording import catalogue

log = logging.getLogger(__name__)


def handle_errors(app: Flask) -> None:
    """Gives every failure of an application its page."""
    app.register_error_handler(HTTPException, _http_error)
    app.register_error_handler(DatabaseUnavailableError, _database_error)
    app.register_error_handler(ScreeningError, _users_error)
    app.register_error_handler(Exception, _own_error)


def is_fetch() -> bool:
    """Whether one of our scripts made the request, and so wants no page in reply."""
    return "X-CSRF-Token" in request.headers


def refuse(status: HTTPStatus, key: str, **values: object) -> NoReturn:
    """Ends the request with an error page that says the sentence with this key."""
    abort(_failure(status, context.words()(key, **values)))


def as_sentence(error: ScreeningError) -> str:
    """An error's message, which is written for a terminal, as a sentence in the page's language."""
    words = context.words()
    message = reworded(error, words.language).rstrip(".。")
    return words("station.sentence", text=message[:1].upper() + message[1:])


def _failure(status: int, message: str) -> Response:
    if is_fetch():
        return make_response(jsonify(error=message), status)
    return make_response(render_template("error.html", status=status, message=message), status)


def _http_error(error: HTTPException) -> Response:
    status = error.code or HTTPStatus.BAD_REQUEST
    name = str(status) if str(status) in catalogue()["error"] else "400"
    limit_mb = (request.max_content_length or 0) // MEGABYTE
    response = _failure(status, context.words()(f"error.{name}", limit_mb=limit_mb))
    response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
    return response


def _database_error(error: DatabaseUnavailableError) -> Response:
    log.error("page failed", extra={"page": request.endpoint, "reason": str(error)})
    return _failure(HTTPStatus.SERVICE_UNAVAILABLE, context.words()("error.503"))


def _users_error(error: ScreeningError) -> Response:
    return _failure(HTTPStatus.UNPROCESSABLE_ENTITY, as_sentence(error))


def _own_error(error: Exception) -> Response:
    log.error("page failed", exc_info=error, extra={"page": request.endpoint})
    return _failure(HTTPStatus.INTERNAL_SERVER_ERROR, context.words()("error.500"))
