"""`screening user`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from screening.commands.common import JsonFlag, note, open_store
from screening.errors import ScreeningError
from screening.rules.accounts import Account, Role

if TYPE_CHECKING:
    from screening.store.database import Database

app = typer.Typer(help="Manage the accounts of the reading station.", no_args_is_help=True)
NameArgument = Annotated[str, typer.Argument(help="Case, spaces and punctuation do not matter.")]
StdinFlag = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password from standard input.")
]
BlindFlag = Annotated[
    bool, typer.Option("--blind", help="Never show the models' or other readers' opinions.")
]
_LONGEST_LINE_BYTES = 4096


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="The name to sign in with, which readings bear.")],
    role: Annotated[Role, typer.Option(case_sensitive=False, help="What the person may do.")],
    password_stdin: StdinFlag = False,
    blind: BlindFlag = False,
) -> None:
    """Add an account. From the first one on, only a physician's or a reader's account can sign."""
    from screening.programme import accounts

    _, database = open_store()
    password = _new_password(from_stdin=password_stdin)
    account = accounts.add(database, name, role, password, blind=blind)
    print(f"Added {account.name}, with the role {role}.")
    _note_readers_without_account(database)


@app.command("list")
def list_accounts(as_json: JsonFlag = False) -> None:
    """List the accounts, and the names on earlier readings that no account has."""
    from screening.programme.sessions import idle_limit
    from screening.store import accounts, sessions

    settings, database = open_store()
    with database.transaction() as connection:
        everyone = accounts.every(connection)
        session_counts = sessions.count_by_account(connection, idle_limit(settings))
    if as_json:
        print(json.dumps([_as_row(each, session_counts[each.id]) for each in everyone]))
        return
    for account in everyone:
        print(_as_line(account, session_counts[account.id]))
    if everyone:
        _note_readers_without_account(database)
    else:
        print("There is no account. Add one with `screening user add NAME --role admin`.")


def _as_line(account: Account, session_count: int) -> str:
    marks = {
        "disabled": account.disabled_at,
        "reads blind": account.blind,
        "signed in": session_count,
        f"formerly {' and '.join(account.former_names)}": account.former_names,
    }
    remarks = "".join(f"; {words}" for words, holds in marks.items() if holds)
    return f"{account.role:<9}  {account.name}{remarks}"


def _as_row(account: Account, session_count: int) -> dict[str, Any]:
    return {
        "name": account.name,
        "role": account.role,
        "disabled": account.disabled_at is not None,
        "blind": account.blind,
        "sessions": session_count,
        "former_names": account.former_names,
    }


@app.command()
def password(name: NameArgument, password_stdin: StdinFlag = False) -> None:
    """Give an account a new password, and end its sessions."""
    from screening.programme import accounts

    database, account = _open_account(name)
    accounts.set_password(database, account, _new_password(from_stdin=password_stdin))
    print(f"{account.name} has a new password, and is signed out.")


@app.command()
def disable(name: NameArgument) -> None:
    """Keep an account from signing in or signing, and end its sessions. Its readings stand."""
    from screening.programme import accounts

    database, account = _open_account(name)
    accounts.disable(database, account)
    print(f"{account.name} is disabled, and signed out.")


@app.command()
def enable(name: NameArgument) -> None:
    """Let a disabled account be used again."""
    from screening.programme import accounts

    database, account = _open_account(name)
    accounts.enable(database, account)
    print(f"{account.name} is enabled.")


@app.command("role")
def change_role(
    name: NameArgument,
    role: Annotated[Role, typer.Argument(case_sensitive=False)],
    blind: BlindFlag = False,
) -> None:
    """Set an account's role, and whether it always reads blind."""
    from screening.programme import accounts

    database, account = _open_account(name)
    accounts.set_role(database, account, role, blind=blind)
    print(f"{account.name} has the role {role}{', and reads blind' if blind else ''}.")


@app.command()
def sign_out(name: NameArgument) -> None:
    """End an account's sessions in every browser."""
    from screening.programme import accounts

    database, account = _open_account(name)
    accounts.revoke_sessions(database, account)
    print(f"{account.name} is signed out.")


@app.command()
def link(
    name: NameArgument,
    former_name: Annotated[str, typer.Argument(help="The reader's name on earlier readings.")],
) -> None:
    """Make the readings that were signed under another name this account's own.

    The person then cannot pass as their own second reader. It cannot be undone.
    """
    from screening.programme import accounts

    database, account = _open_account(name)
    read_twice = accounts.link_former_name(database, account, former_name)
    print(f"The readings by {former_name} now belong to {account.name}.")
    if read_twice:
        print("These studies were signed under two of the names, and count as read by two people.")
        print("Withdraw each reading, and sign it once:")
    for study in read_twice:
        print(study.accession_number or study.study_instance_uid)


def _open_account(name: str) -> "tuple[Database, Account]":
    from screening.programme.accounts import find

    _, database = open_store()
    with database.transaction() as connection:
        return database, find(connection, name)


def _new_password(*, from_stdin: bool) -> str:
    """The first line of standard input, or else what is typed twice at the terminal."""
    if from_stdin:
        try:
            return sys.stdin.buffer.readline(_LONGEST_LINE_BYTES).decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise ScreeningError("the password on standard input is not in UTF-8") from None
    if not sys.stdin.isatty():
        raise ScreeningError("there is no terminal to ask for the password: add --password-stdin")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))


def _note_readers_without_account(database: "Database") -> None:
    from screening.store.accounts import readers_without_account

    with database.transaction() as connection:
        names = readers_without_account(connection)
    if names:
        note(
            f"Earlier readings bear names that no account has: {', '.join(map(repr, names))}. "
            "For each who still reads, add an account of that name, "
            "or run `screening user link ACCOUNT NAME`."
        )
