"""Accounts and their names. An account is never deleted, since readings bear its name."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, exists, insert, intersect, select, true, update

from screening.rules.accounts import Account, Role, name_key
from screening.store.tables import account_names, accounts, now, readings, withdrawals


def any_exist(connection: Connection) -> bool:
    """Whether there is an account, disabled or not."""
    return bool(connection.scalar(select(exists().select_from(accounts))))


def every(connection: Connection) -> list[Account]:
    """All the accounts, in the order of their names."""
    return sorted(_where(connection, true()), key=lambda account: name_key(account.name))


def with_id(connection: Connection, account_id: int) -> Account | None:
    """The account with this number, if there is one."""
    return next(iter(_where(connection, accounts.c.id == account_id)), None)


def named(connection: Connection, name: str) -> Account | None:
    """The account that has this name or had it formerly, however the name is written."""
    owner = select(account_names.c.account_id).where(account_names.c.key == name_key(name))
    return next(iter(_where(connection, accounts.c.id.in_(owner))), None)


def password_hash(connection: Connection, account_id: int) -> str:
    """The Argon2 hash of an account's password."""
    query = select(accounts.c.password_hash).where(accounts.c.id == account_id)
    return str(connection.scalar(query))


def readers(connection: Connection) -> list[str]:
    """Every name that a reading bears, in each of its spellings."""
    return sorted(connection.scalars(select(readings.c.reader).distinct()))


def readers_without_account(connection: Connection) -> list[str]:
    """The names on readings that are no account's, one spelling of each."""
    known = set(connection.scalars(select(account_names.c.key)))
    by_key = {name_key(reader): reader for reader in reversed(readers(connection))}
    return [reader for key, reader in sorted(by_key.items()) if key not in known]


def studies_signed_by_both(
    connection: Connection, some_names: Collection[str], other_names: Collection[str]
) -> Sequence[int]:
    """The studies with a standing reading under one of some names, and under one of the others."""
    is_withdrawn = exists().where(withdrawals.c.reading_id == readings.c.id)
    standing = select(readings.c.study_id).where(~is_withdrawn)
    both = intersect(
        standing.where(readings.c.reader.in_(some_names)),
        standing.where(readings.c.reader.in_(other_names)),
    )
    return connection.scalars(both).all()


def add(
    connection: Connection, name: str, role: Role, hashed_password: str, *, blind: bool
) -> Account:
    """Stores a new account."""
    created_at = now()
    row = {
        "name": name,
        "role": role,
        "password_hash": hashed_password,
        "created_at": created_at,
        "blind": blind,
    }
    account_id = connection.execute(insert(accounts).returning(accounts.c.id), row).scalar_one()
    add_name(connection, account_id, name)
    return Account(account_id, name, role, created_at, blind=blind)


def add_name(connection: Connection, account_id: int, name: str) -> None:
    """Makes a name this account's, so that no other can have it."""
    row = {"account_id": account_id, "name": name, "key": name_key(name)}
    connection.execute(insert(account_names), row)


def change(
    connection: Connection, account_id: int, **columns: str | bool | datetime | None
) -> None:
    """Sets an account's `role`, `blind`, `password_hash` or `disabled_at`."""
    connection.execute(update(accounts).where(accounts.c.id == account_id).values(columns))


def _where(connection: Connection, condition: ColumnElement[bool]) -> list[Account]:
    query = (
        select(accounts, account_names.c.name.label("any_name"))
        .join(account_names)
        .where(condition)
        .order_by(account_names.c.id)
    )
    rows = {}
    former_names = defaultdict[int, list[str]](list)
    for row in connection.execute(query):
        rows[row.id] = row
        if row.any_name != row.name:
            former_names[row.id].append(row.any_name)
    return [
        Account(
            row.id,
            row.name,
            Role(row.role),
            row.created_at,
            row.disabled_at,
            row.blind,
            tuple(former_names[row.id]),
        )
        for row in rows.values()
    ]
