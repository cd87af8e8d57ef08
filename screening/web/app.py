"""Puts the reading station together as a WSGI application."""

import tempfile
from typing import IO, Any

from flask import Flask, Request, request
from jinja2 import StrictUndefined
from werkzeug.routing import IntegerConverter

from screening.settings import Settings
from screening.store.database import Database
from screening.text import person_name
from screening.web import accounts, context, entrance, office, reading
from screening.web.access import FORM_BYTES, menu_of
from screening.web.errors import handle_errors
from screening.web.rewording import reworded
from screening.web.security import csrf_token, protect

_MOST_FORM_PARTS = 5000
_UPLOAD_IN_MEMORY = 64 * 1024


class _Request(Request):
    """Keeps an upload on the data folder's disk, in a file with no name that nothing outlives."""

    def _get_file_stream(self, *_args: Any, **_options: Any) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(_UPLOAD_IN_MEMORY, dir=str(context.settings().home))


class _RowNumber(IntegerConverter):
    """A number in a URL. One too large for the database is no row's."""

    regex = r"[0-9]{1,18}"


def create_app(settings: Settings, database: Database) -> Flask:
    """The station for one installation."""
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    app = Flask(__package__)
    app.request_class = _Request
    app.url_map.converters["int"] = _RowNumber
    app.config.update(
        MAX_CONTENT_LENGTH=FORM_BYTES,
        MAX_FORM_PARTS=_MOST_FORM_PARTS,
        PROVIDE_AUTOMATIC_OPTIONS=False,
    )
    app.extensions.update(settings=settings, database=database)
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters["person_name"] = person_name
    app.jinja_env.filters["reworded"] = lambda text: reworded(text, context.words().language)
    app.jinja_env.globals.update(
        csrf_token=csrf_token,
        may=context.may,
        site_name=settings.site_name,
        take_messages=context.take_messages,
    )
    app.context_processor(_page_values)
    protect(app, settings)
    handle_errors(app)
    own = (entrance.blueprint, accounts.blueprint, accounts.own_blueprint)
    for blueprint in (*own, *reading.BLUEPRINTS, *office.BLUEPRINTS):
        app.register_blueprint(blueprint)
    return app


def _page_values() -> dict[str, Any]:
    """What every template is given. `here` is where a change of language leads back to."""
    visitor = context.signed_in()
    return {
        "t": context.words(),
        "account": visitor.account if visitor else None,
        "is_blind": bool(visitor and visitor.is_blind),
        "menu": menu_of(visitor) if visitor else [],
        "here": request.full_path.removesuffix("?") if request.method == "GET" else "/",
    }
