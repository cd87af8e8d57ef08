"""What a page has at hand: the installation, the signed-in account and its language."""

from typing import Any, Literal, cast

from flask import current_app, g, request

from screening.papers import Language
from screening.programme.sessions import SignedIn
from screening.rules.accounts import Account
from screening.settings import Settings
from screening.store import audit, sessions
from screening.store.database import Database
from screening.store.sessions import Message
from screening.text import clean
from screening.web.access import access_to
from screening.web.wording import StationWording

LANGUAGE_COOKIE = "screening_language"


def settings() -> Settings:
    """The installation's settings."""
    return cast(Settings, current_app.extensions["settings"])


def database() -> Database:
    """The installation's database."""
    return cast(Database, current_app.extensions["database"])


def signed_in() -> SignedIn | None:
    """The request's session and account, if it has them."""
    return cast(SignedIn | None, g.get("signed_in"))


def visitor() -> SignedIn:
    """The request's session and account. Every route that is not public has them."""
    return cast(SignedIn, g.signed_in)


def account() -> Account:
    """The account that is signed in."""
    return visitor().account


def address() -> str:
    """The browser's network address, or the one that a declared proxy gives for it."""
    return clean(request.remote_addr or "")


def may(endpoint: str) -> bool:
    """Whether the signed-in account may call a route, and so should be shown a link to it."""
    return access_to(endpoint).admits(visitor())


def words() -> StationWording:
    """Speaks the language that was chosen in this browser, or else the site's."""
    try:
        return StationWording(Language(request.cookies.get(LANGUAGE_COOKIE, "")))
    except ValueError:
        return StationWording(settings().language)


def record(action: str, **detail: Any) -> None:
    """Audits something that changes nothing, such as a film viewed or a download.

    It takes the writers' turn, so call it outside any transaction.
    """
    with database().writing() as connection:
        audit.record(connection, audit.local_user(), action, **detail)


def tell(text: str, tone: Literal["done", "warning", "error"] = "done") -> None:
    """Shows a sentence at the top of the next page: this request's, or the one after a redirect."""
    waiting_messages().append(Message(tone, text))


def waiting_messages() -> list[Message]:
    """The messages that no page has shown yet."""
    caller = signed_in()
    stored = caller.session.messages if caller else ()
    return cast(list[Message], g.setdefault("messages", list(stored)))


def take_messages() -> list[Message]:
    """The waiting messages, for the page that shows them."""
    messages = waiting_messages()
    g.messages = []
    return messages


def keep_messages() -> None:
    """Stores the messages that still wait with the session, if they have changed."""
    caller = signed_in()
    if caller and waiting_messages() != list(caller.session.messages):
        with database().writing() as connection:
            sessions.set_messages(connection, caller.session.id, waiting_messages())
