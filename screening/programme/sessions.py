"""Signs people in to the reading station and out again."""

import math
import secrets
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection

from screening.errors import ScreeningError
from screening.programme.accounts import is_password, name_digest
from screening.rules.accounts import Account, Attempt, name_key, wait_before
from screening.settings import Settings
from screening.store import accounts, audit, sessions
from screening.store.database import Database
from screening.store.sessions import Session
from screening.store.tables import now

_MARK_USED_EVERY = timedelta(seconds=30)


class WrongPasswordError(ScreeningError):
    """The name is unknown, the account is disabled or the password is wrong. None is told."""

    def __init__(self) -> None:
        super().__init__("the name or the password is wrong")


class TooSoonError(ScreeningError):
    """After several failures, the next attempt must wait. This one was not looked at."""

    def __init__(self, wait: timedelta) -> None:
        self.seconds = math.ceil(wait.total_seconds())
        super().__init__(f"too many failed attempts: try again in {self.seconds} s")


@dataclass(frozen=True)
class SignedIn:
    """A live session with its account."""

    session: Session
    account: Account

    @property
    def is_blind(self) -> bool:
        """Whether no priority, finding or other reading may reach this browser."""
        return self.account.blind or self.session.blind


def new_token() -> str:
    """A secret for one browser."""
    return secrets.token_urlsafe()


def idle_limit(settings: Settings) -> timedelta:
    """How long a session lasts without use."""
    return timedelta(minutes=settings.web_idle_minutes)


def prove(
    settings: Settings, database: Database, name: str, password: str, address: str
) -> tuple[Account, str]:
    """The account whose name and password these are, and its password's hash.

    A failure is audited, and slows the next attempt.
    """
    with database.writing() as connection:
        attempt = Attempt(now(), name_digest(name), address)
        sessions.sweep(connection, idle_limit(settings))
        wait = wait_before(attempt, sessions.failures(connection))
        if wait:
            raise TooSoonError(wait)
        # It counts as failed until it has passed, so that attempts made at once are slowed too.
        sessions.add_failure(connection, attempt)
        account, hashed = _credentials(connection, name)
    is_right = is_password(hashed, password)
    with database.writing() as connection:
        if is_right and account and hashed:
            sessions.forgive(connection, attempt.name_digest, address)
            return account, hashed
        whose = account.name if account else None
        audit.record(connection, "station", "sign_in_failed", account=whose, address=address)
    raise WrongPasswordError


def sign_in(settings: Settings, database: Database, name: str, password: str, address: str) -> str:
    """Starts a session for whoever gives an account's password, and gives its token."""
    account, hashed = prove(settings, database, name, password, address)
    token = new_token()
    with database.writing() as connection, audit.acting_as(account.name):
        # The account may have been disabled, or its password changed, during the check.
        if _credentials(connection, name)[1] != hashed:
            raise WrongPasswordError
        sessions.start(connection, account.id, token)
        audit.record(connection, audit.local_user(), "signed_in", address=address)
    return token


def resume(settings: Settings, database: Database, token: str, *, is_use: bool) -> SignedIn | None:
    """Whoever has this token. With `is_use`, the request keeps the session from going idle."""
    with database.transaction() as connection:
        session = sessions.with_token(connection, token, idle_limit(settings))
        account = accounts.with_id(connection, session.account_id) if session else None
    if session is None or account is None:
        return None
    if is_use and now() - session.used_at > _MARK_USED_EVERY:
        with database.writing() as connection:
            sessions.mark_used(connection, session.id)
    return SignedIn(session, account)


def go_blind(database: Database, session: Session) -> None:
    """Makes the rest of a session blind. Only signing in again ends that."""
    with database.writing() as connection:
        sessions.make_blind(connection, session.id)
        audit.record(connection, audit.local_user(), "blind_reading_started")


def sign_out(database: Database, session: Session) -> None:
    """Ends a session at its holder's wish."""
    with database.writing() as connection:
        sessions.end(connection, session.id)
        audit.record(connection, audit.local_user(), "signed_out")


def _credentials(connection: Connection, name: str) -> tuple[Account | None, str | None]:
    """The account of this name, and its password's hash if it may sign in."""
    account = accounts.named(connection, name)
    if account is None or name_key(name) != name_key(account.name):
        return None, None
    if account.disabled_at:
        return account, None
    return account, accounts.password_hash(connection, account.id)
