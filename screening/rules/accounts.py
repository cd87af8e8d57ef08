"""Accounts: their roles, what tells their names apart, and how failures slow a sign-in."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from screening.rules.readings import reader_key

FAILURES_COUNT_FOR = timedelta(hours=1)
_LONGEST_WAIT_SECONDS = 300
_FREE_FAILURES_OF_NAME_AT_ADDRESS = 3
_FREE_FAILURES_OF_NAME = 10
_FREE_FAILURES_AT_ADDRESS = 30


class Role(StrEnum):
    """What an account's holder does in the programme."""

    ADMIN = "admin"
    PHYSICIAN = "physician"
    READER = "reader"
    CLERK = "clerk"


SIGNERS = (Role.PHYSICIAN, Role.READER)
"""The roles that may sign a reading."""


@dataclass(frozen=True)
class Account:
    """One person. A `blind` one always reads without the models' or other readers' opinions.

    `former_names` are those under which they signed before there were accounts.
    """

    id: int
    name: str
    role: Role
    created_at: datetime
    disabled_at: datetime | None = None
    blind: bool = False
    former_names: tuple[str, ...] = ()

    @property
    def may_sign(self) -> bool:
        """Whether this account may sign a reading now."""
        return self.role in SIGNERS and self.disabled_at is None

    def is_named(self, name: str) -> bool:
        """Whether a reading that bears this name is this person's."""
        return name_key(name) in map(name_key, (self.name, *self.former_names))


@dataclass(frozen=True)
class Attempt:
    """An attempt to sign in. The name is kept as a digest, since it may be a misplaced password."""

    at: datetime
    name_digest: str
    address: str


def name_key(name: str) -> str:
    """What tells accounts apart. Case, width, spaces and punctuation do not."""
    return reader_key(unicodedata.normalize("NFKC", name))


def wait_before(attempt: Attempt, failures: Sequence[Attempt]) -> timedelta:
    """How much longer an attempt must wait, after the recent failures.

    Failures are counted by name, by address and by both. So guesses from many machines are slowed,
    and so are guesses at many names, while a few slips on one machine delay no one else.
    """
    of_name = [each for each in failures if each.name_digest == attempt.name_digest]
    at_address = [each for each in failures if each.address == attempt.address]
    of_both = [each for each in of_name if each.address == attempt.address]
    return max(
        _wait(attempt.at, of_both, _FREE_FAILURES_OF_NAME_AT_ADDRESS),
        _wait(attempt.at, of_name, _FREE_FAILURES_OF_NAME),
        _wait(attempt.at, at_address, _FREE_FAILURES_AT_ADDRESS),
    )


def _wait(present: datetime, failures: Sequence[Attempt], free: int) -> timedelta:
    """What is left of a wait that doubles with each failure beyond the free ones."""
    excess = len(failures) - free
    if excess <= 0:
        return timedelta(0)
    whole = timedelta(seconds=min(2**excess, _LONGEST_WAIT_SECONDS))
    waited = present - max(each.at for each in failures)
    return max(whole - waited, timedelta(0))
