"""The pages on which an admin manages accounts, and anyone changes their own password."""

from collections.abc import Callable
from http import HTTPStatus

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from screening.programme import accounts, sessions
from screening.programme.accounts import AccountError, Refusal
from screening.programme.sessions import TooSoonError, WrongPasswordError
from screening.rules.accounts import Account, Role
from screening.store import accounts as stored_accounts
from screening.store.sessions import count_by_account
from screening.web import context
from screening.web.access import MenuEntry, allow
from screening.web.errors import refuse

blueprint = Blueprint("accounts", __name__)
own_blueprint = Blueprint("own_account", __name__)
_LIMITS = {
    "shortest": accounts.SHORTEST_PASSWORD,
    "longest": accounts.LONGEST_PASSWORD,
    "longest_name": accounts.LONGEST_NAME,
}


@blueprint.get("/accounts")
@allow(Role.ADMIN, menu=MenuEntry(90, "account.all"))
def index() -> str:
    """Lists the accounts, beside the form for a new one."""
    idle_limit = sessions.idle_limit(context.settings())
    with context.database().transaction() as connection:
        return render_template(
            "accounts.html",
            accounts=stored_accounts.every(connection),
            session_counts=count_by_account(connection, idle_limit),
            strays=stored_accounts.readers_without_account(connection),
            roles=Role,
            limits=_LIMITS,
        )


@blueprint.post("/accounts")
@allow(Role.ADMIN)
def add() -> ResponseReturnValue:
    """Adds an account."""
    name = request.form["name"]
    blind = "blind" in request.form
    try:
        account = accounts.add(context.database(), name, _role(), _new_password(), blind=blind)
    except AccountError as error:
        return _refused(error, index)
    return _done("account.added", account)


@blueprint.get("/accounts/<int:account_id>")
@allow(Role.ADMIN)
def show(account_id: int) -> str:
    """Shows one account, with the forms that change it."""
    shown = _account(account_id)
    with context.database().transaction() as connection:
        strays = stored_accounts.readers_without_account(connection)
    return render_template("account.html", shown=shown, strays=strays, roles=Role, limits=_LIMITS)


@blueprint.post("/accounts/<int:account_id>/role")
@allow(Role.ADMIN)
def set_role(account_id: int) -> ResponseReturnValue:
    """Sets another account's role."""
    account = _other_account(account_id)
    try:
        accounts.set_role(context.database(), account, _role(), blind="blind" in request.form)
    except AccountError as error:
        return _refused(error, lambda: show(account_id))
    return _done("account.role_set", account)


@blueprint.post("/accounts/<int:account_id>/password")
@allow(Role.ADMIN)
def set_password(account_id: int) -> ResponseReturnValue:
    """Gives another account a new password."""
    account = _other_account(account_id)
    try:
        accounts.set_password(context.database(), account, _new_password())
    except AccountError as error:
        return _refused(error, lambda: show(account_id))
    return _done("account.password_set", account)


@blueprint.post("/accounts/<int:account_id>/disable")
@allow(Role.ADMIN)
def disable(account_id: int) -> ResponseReturnValue:
    """Disables another account."""
    account = _other_account(account_id)
    accounts.disable(context.database(), account)
    return _done("account.was_disabled", account)


@blueprint.post("/accounts/<int:account_id>/enable")
@allow(Role.ADMIN)
def enable(account_id: int) -> ResponseReturnValue:
    """Lets a disabled account be used again."""
    account = _other_account(account_id)
    accounts.enable(context.database(), account)
    return _done("account.was_enabled", account)


@blueprint.post("/accounts/<int:account_id>/sign-out")
@allow(Role.ADMIN)
def sign_out(account_id: int) -> ResponseReturnValue:
    """Ends another account's sessions."""
    account = _other_account(account_id)
    accounts.revoke_sessions(context.database(), account)
    return _done("account.was_signed_out", account)


@blueprint.post("/accounts/<int:account_id>/link")
@allow(Role.ADMIN)
def link(account_id: int) -> ResponseReturnValue:
    """Makes the readings that were signed under another name an account's own."""
    account = _account(account_id)
    try:
        read_twice = accounts.link_former_name(context.database(), account, request.form["name"])
    except AccountError as error:
        return _refused(error, lambda: show(account_id))
    if read_twice:
        words = context.words()
        names = [each.accession_number or each.study_instance_uid for each in read_twice]
        context.tell(words("account.read_twice", studies=words.listed(names)), "warning")
    return _done("account.linked", account)


@own_blueprint.get("/account")
@allow(*Role, blind=True)
def show_own() -> str:
    """Shows the signed-in account, with the form for a new password."""
    return render_template("own_account.html", limits=_LIMITS)


@own_blueprint.post("/account")
@allow(*Role, blind=True)
def set_own_password() -> ResponseReturnValue:
    """Changes the signed-in account's password. That ends this session too."""
    account = context.account()
    database = context.database()
    current = request.form["current"]
    try:
        new = _new_password()
        sessions.prove(context.settings(), database, account.name, current, context.address())
        accounts.set_password(database, account, new)
    except AccountError as error:
        return _refused(error, show_own)
    except TooSoonError as error:
        context.tell(context.words()("entrance.too_soon", seconds=error.seconds), "error")
        return show_own(), HTTPStatus.TOO_MANY_REQUESTS
    except WrongPasswordError:
        context.tell(context.words()("account.wrong_current"), "error")
        return show_own(), HTTPStatus.UNPROCESSABLE_ENTITY
    return redirect(url_for("entrance.sign_in_form", changed=1), HTTPStatus.SEE_OTHER)


def _account(account_id: int) -> Account:
    with context.database().transaction() as connection:
        return stored_accounts.with_id(connection, account_id) or abort(HTTPStatus.NOT_FOUND)


def _other_account(account_id: int) -> Account:
    """An account that is not the admin's own. That way, one admin always remains."""
    if account_id == context.account().id:
        refuse(HTTPStatus.CONFLICT, "account.not_own")
    return _account(account_id)


def _role() -> Role:
    return request.form.get("role", type=Role) or abort(HTTPStatus.BAD_REQUEST)


def _new_password() -> str:
    if request.form["password"] != request.form["repeated"]:
        raise AccountError(Refusal.PASSWORDS_DIFFER)
    return request.form["password"]


def _refused(error: AccountError, page: Callable[[], str]) -> ResponseReturnValue:
    """Shows the form's page again, under the reason for the refusal."""
    key = f"account_refusal.{error.refusal.name.lower()}"
    context.tell(context.words()(key, name=error.name, **_LIMITS), "error")
    return page(), HTTPStatus.UNPROCESSABLE_ENTITY


def _done(key: str, account: Account) -> ResponseReturnValue:
    context.tell(context.words()(key, name=account.name))
    return redirect(url_for("accounts.index"), HTTPStatus.SEE_OTHER)
