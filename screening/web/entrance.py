"""Signing in and out, the first page, and the choice of language."""

import re
from datetime import timedelta
from http import HTTPStatus

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from screening.papers import Language
from screening.programme import sessions
from screening.programme.sessions import TooSoonError, WrongPasswordError
from screening.rules.accounts import Role
from screening.store import accounts
from screening.web import context
from screening.web.access import allow, menu_of, public
from screening.web.security import give_token

blueprint = Blueprint("entrance", __name__)
_OWN_PATH = re.compile(r"/(?!/)[\w\-./?=&%+,:]*", re.ASCII)
_LANGUAGE_KEPT_FOR = timedelta(days=365)


@blueprint.get("/")
@allow(*Role, blind=True)
def home() -> ResponseReturnValue:
    """Leads to the first page in the account's menu."""
    endpoints = [endpoint for endpoint, _ in menu_of(context.visitor())]
    return redirect(url_for(next(iter(endpoints), "own_account.show_own")))


@blueprint.get("/sign-in")
@public
def sign_in_form() -> ResponseReturnValue:
    """Asks for a name and a password."""
    if context.signed_in():
        return redirect(_next_page())
    return _form()


@blueprint.post("/sign-in")
@public
def sign_in() -> ResponseReturnValue:
    """Starts a session, and leads to the page that was wanted."""
    name = request.form.get("name", "")
    password = request.form.get("password", "")
    database = context.database()
    try:
        token = sessions.sign_in(context.settings(), database, name, password, context.address())
    except TooSoonError as error:
        context.tell(context.words()("entrance.too_soon", seconds=error.seconds), "error")
        return _form(), HTTPStatus.TOO_MANY_REQUESTS, {"Retry-After": str(error.seconds)}
    except WrongPasswordError:
        context.tell(context.words()("entrance.wrong"), "error")
        return _form(), HTTPStatus.UNPROCESSABLE_ENTITY
    _end_session()
    give_token(token)
    return redirect(_next_page(), HTTPStatus.SEE_OTHER)


@blueprint.post("/sign-out")
@public
def sign_out() -> ResponseReturnValue:
    """Ends this browser's session."""
    _end_session()
    give_token(sessions.new_token())
    return redirect(url_for(".sign_in_form"), HTTPStatus.SEE_OTHER)


@blueprint.post("/language/<any(en, zh):language>")
@public
def choose_language(language: str) -> ResponseReturnValue:
    """Keeps a language for this browser, and shows the same page in it."""
    response = redirect(_next_page(), HTTPStatus.SEE_OTHER)
    response.set_cookie(
        context.LANGUAGE_COOKIE,
        Language(language),
        max_age=_LANGUAGE_KEPT_FOR,
        secure=request.is_secure,
        httponly=True,
        samesite="Lax",
    )
    return response


def _end_session() -> None:
    visitor = context.signed_in()
    if visitor:
        sessions.sign_out(context.database(), visitor.session)


def _form() -> str:
    with context.database().transaction() as connection:
        has_accounts = accounts.any_exist(connection)
    return render_template("sign_in.html", has_accounts=has_accounts, next_page=_next_page())


def _next_page() -> str:
    """The page that the request names in `next`, if that is one of ours."""
    wanted = request.values.get("next", "")
    return wanted if _OWN_PATH.fullmatch(wanted) else url_for(".home")
