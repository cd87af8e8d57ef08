"""Adds and changes accounts, and says under which name a reader signs."""

import hashlib
import threading
import unicodedata
from collections.abc import Iterable
from enum import Enum

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from sqlalchemy import Connection

from screening.errors import ScreeningError
from screening.rules.accounts import SIGNERS, Account, Role, name_key
from screening.store import accounts, audit, sessions, studies
from screening.store.database import Database
from screening.store.studies import Study
from screening.store.tables import now

SHORTEST_PASSWORD = 8
LONGEST_PASSWORD = 256
LONGEST_NAME = 64
HASHER = PasswordHasher()
_FEWEST_DIFFERENT_CHARACTERS = 4
_NAME_DIGEST_DIGITS = 4
# Each hash takes 64 MB and a whole core, and anyone who can reach the station can ask for one.
_hashing = threading.Semaphore(1)


class Refusal(Enum):
    """Why an account cannot be added or changed."""

    BAD_NAME = f"a name needs a letter or a digit, and at most {LONGEST_NAME} printable characters"
    NAME_TAKEN = "that name is taken by the account {name!r}"
    UNKNOWN = "there is no account named {name!r}: see `screening user list`"
    NO_READINGS = "no reading bears the name {name!r}"
    CANNOT_BE_BLIND = "only a physician or a reader can read blind"
    PASSWORD_LENGTH = f"a password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters"
    PASSWORD_GUESSABLE = "that password is the account's name, or repeats a few characters"
    PASSWORDS_DIFFER = "the two passwords differ"


class AccountError(ScreeningError):
    """A refusal, which the station can also put into another language."""

    def __init__(self, refusal: Refusal, name: str = "") -> None:
        super().__init__(refusal.value.format(name=name))
        self.refusal = refusal
        self.name = name


def find(connection: Connection, name: str) -> Account:
    """The account with this name. An unknown name is refused."""
    account = accounts.named(connection, name)
    if account is None:
        raise AccountError(Refusal.UNKNOWN, name)
    return account


def add(
    database: Database, name: str, role: Role, password: str, *, blind: bool = False
) -> Account:
    """Adds an account. Earlier readings that bear its name become its own."""
    name = _tidy_name(name)
    _refuse_blind_role(role, blind=blind)
    hashed = _hash_new_password(password, name)
    with database.writing() as connection:
        _refuse_if_taken(connection, name)
        account = accounts.add(connection, name, role, hashed, blind=blind)
        _audit(connection, "account_added", account, role=role, blind=blind)
    return account


def link_former_name(database: Database, account: Account, name: str) -> list[Study]:
    """Makes the readings that were signed under another name this account's own.

    It gives the studies that the person has signed under both this name and another.
    """
    with database.writing() as connection:
        _refuse_if_taken(connection, name)
        readers = accounts.readers(connection)
        spellings = [reader for reader in readers if name_key(reader) == name_key(name)]
        if not spellings:
            raise AccountError(Refusal.NO_READINGS, name)
        accounts.add_name(connection, account.id, spellings[0])
        _audit(connection, "account_name_linked", account, former_name=spellings[0])
        own_names = list(filter(account.is_named, readers))
        read_twice = accounts.studies_signed_by_both(connection, own_names, spellings)
        return list(studies.with_ids(connection, read_twice).values())


def set_password(database: Database, account: Account, password: str) -> None:
    """Gives an account a new password. That ends its sessions, and any wait to sign in."""
    hashed = _hash_new_password(password, account.name)
    with database.writing() as connection:
        accounts.change(connection, account.id, password_hash=hashed)
        sessions.end_all_of(connection, account.id)
        sessions.forgive(connection, name_digest(account.name))
        _audit(connection, "password_changed", account)


def set_role(database: Database, account: Account, role: Role, *, blind: bool) -> None:
    """Gives an account another role, which holds from its next request."""
    _refuse_blind_role(role, blind=blind)
    with database.writing() as connection:
        accounts.change(connection, account.id, role=role, blind=blind)
        _audit(connection, "role_changed", account, role=role, blind=blind)


def disable(database: Database, account: Account) -> None:
    """Ends an account's sessions, and keeps it from signing in or signing. Its readings stand."""
    with database.writing() as connection:
        accounts.change(connection, account.id, disabled_at=now())
        sessions.end_all_of(connection, account.id)
        _audit(connection, "account_disabled", account)


def enable(database: Database, account: Account) -> None:
    """Lets a disabled account be used again."""
    with database.writing() as connection:
        accounts.change(connection, account.id, disabled_at=None)
        _audit(connection, "account_enabled", account)


def revoke_sessions(database: Database, account: Account) -> None:
    """Signs an account out of every browser."""
    with database.writing() as connection:
        sessions.end_all_of(connection, account.id)
        _audit(connection, "sessions_revoked", account)


def signing_name(connection: Connection, reader: str, earlier_readers: Iterable[str]) -> str:
    """The name under which a reader signs a study that `earlier_readers` have signed.

    Any name will do until there is an account. From then on it must name one that may sign.
    """
    account = accounts.named(connection, reader)
    if account is None and not accounts.any_exist(connection):
        return reader
    if account is None:
        raise AccountError(Refusal.UNKNOWN, reader)
    if account.disabled_at:
        raise ScreeningError(f"the account {account.name!r} is disabled, and cannot sign")
    if not account.may_sign:
        raise ScreeningError(
            f"the account {account.name!r} has the role {account.role}: "
            "only a physician or a reader can sign"
        )
    return name_on_study(account, earlier_readers)


def name_on_study(account: Account, earlier_readers: Iterable[str]) -> str:
    """An account's name, or the former name under which it has already signed this study.

    Its next reading then amends that one, and cannot pass for a second reader's.
    """
    return next(filter(account.is_named, earlier_readers), account.name)


def name_digest(name: str) -> str:
    """What failed sign-ins are counted by. It is too short to give away what was typed."""
    return hashlib.sha256(name_key(name).encode()).hexdigest()[:_NAME_DIGEST_DIGITS]


def is_password(hashed: str | None, password: str) -> bool:
    """Whether a password has this hash. With no hash it is not, and takes as long to say so."""
    typed = _normal_password(password)
    with _hashing:
        if hashed is None:
            HASHER.hash(typed)
            return False
        try:
            return HASHER.verify(hashed, typed)
        except (VerificationError, InvalidHashError):
            return False


def _normal_password(password: str) -> bytes:
    """A password as it is hashed. An input method may type its letters in full width."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


def _hash_new_password(password: str, name: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise AccountError(Refusal.PASSWORD_LENGTH)
    if len(set(password)) < _FEWEST_DIFFERENT_CHARACTERS or name_key(password) == name_key(name):
        raise AccountError(Refusal.PASSWORD_GUESSABLE)
    with _hashing:
        return HASHER.hash(_normal_password(password))


def _tidy_name(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFKC", name).split())
    if not (name_key(name) and name.isprintable() and len(name) <= LONGEST_NAME):
        raise AccountError(Refusal.BAD_NAME)
    return name


def _refuse_blind_role(role: Role, *, blind: bool) -> None:
    if blind and role not in SIGNERS:
        raise AccountError(Refusal.CANNOT_BE_BLIND)


def _refuse_if_taken(connection: Connection, name: str) -> None:
    owner = accounts.named(connection, name)
    if owner:
        raise AccountError(Refusal.NAME_TAKEN, owner.name)


def _audit(connection: Connection, action: str, account: Account, **detail: object) -> None:
    audit.record(connection, audit.local_user(), action, account=account.name, **detail)
