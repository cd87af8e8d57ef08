"""Accounts on the command line, whose names may sign, and what backups and erasure do to them."""

import json
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import func, insert, select
from typer.testing import CliRunner

from screening.archive.backup import back_up
from screening.commands import user
from screening.errors import ScreeningError
from screening.programme import accounts, sessions
from screening.rules.accounts import Role
from screening.settings import Settings
from screening.store import audit, copying, drafts, integrity, tables
from screening.store.database import Database, migrate
from tests.browser import PASSWORD
from tests.findings import screened
from tests.programme import drop_triggers, execute

on_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def count(database, table):
    with database.transaction() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def add_draft(database, account, study_id, note):
    own = {"account_id": account.id, "study_id": study_id}
    with database.writing() as connection:
        drafts.save(connection, account.id, study_id, {"note": [note]})
        hold = {"kind": "open", "expires_at": tables.now() + timedelta(minutes=1)}
        connection.execute(insert(tables.holds), own | hold)


@on_sqlite
def test_managing_accounts_by_command(screening, settings, database, cheap_hashes, monkeypatch):
    monkeypatch.setenv("SCREENING_HOME", str(settings.home))

    def with_stdin(stdin, *words):
        return CliRunner().invoke(user.app, words, input=stdin, catch_exceptions=False).output

    assert "There is no account" in screening("user list")
    adding = ("add", " \uff24r  Li", "--role", "Reader", "--blind")
    with pytest.raises(ScreeningError, match="add --password-stdin"):
        with_stdin(PASSWORD, *adding)
    with pytest.raises(ScreeningError, match="not in UTF-8"):
        with_stdin(PASSWORD.encode("utf-16"), *adding, "--password-stdin")
    assert (
        with_stdin(PASSWORD, *adding, "--password-stdin") == "Added Dr Li, with the role reader.\n"
    )
    with_stdin(" spaces count \n", "password", "drli", "--password-stdin")
    sessions.sign_in(settings, database, "Dr Li", " spaces count ", "127.0.0.1")
    assert screening("user list") == "reader     Dr Li; reads blind; signed in\n"
    screening("user role 'dr li' clerk")
    screening("user disable 'dr li'")
    assert screening("user list --json") == [
        {
            "name": "Dr Li",
            "role": "clerk",
            "disabled": True,
            "blind": False,
            "sessions": 0,
            "former_names": [],
        }
    ]
    with pytest.raises(ScreeningError, match="no account named 'Li'"):
        screening("user disable Li")
    entries = audit.entries(database)
    assert [row["action"] for row in entries if "account" in json.loads(row["detail"])] == [
        "account_added",
        "password_changed",
        "role_changed",
        "account_disabled",
    ]


@on_sqlite
def test_bad_names_and_passwords_are_refused(database, account_of):
    account_of("physician")
    for name, password, reason in [
        ("dr.\u3000CHEN", PASSWORD, "taken by the account 'Dr Chen'"),
        ("...", PASSWORD, "needs a letter"),
        ("Li\x00", PASSWORD, "printable"),
        ("Li\u202e", PASSWORD, "printable"),
        ("L" * 65, PASSWORD, "at most 64"),
        ("Li", "seven77", "8 to 256"),
        ("Li", PASSWORD * 20, "8 to 256"),
        ("Li", "abababab", "repeats"),
        ("Dr Zhang San", "dr zhang san", "the account's name"),
    ]:
        with pytest.raises(ScreeningError, match=reason):
            accounts.add(database, name, Role.READER, password)
    with pytest.raises(ScreeningError, match="can read blind"):
        accounts.add(database, "Kim", Role.CLERK, PASSWORD, blind=True)
    assert count(database, tables.accounts) == 1


def test_once_there_are_accounts_a_reader_must_have_one(
    screening, database, add, account_of, tmp_path
):
    add(screened(), AccessionNumber="A1")
    screening("reading add A1 --reader Locum --profusion 0/0")
    for role in Role:
        account_of(role)
    screening("user disable 'Dr Li'")
    for name, reason in {
        "Chen": "no account named 'Chen'",
        "Locum": "no account named 'Locum'",
        "Kim Clerk": "has the role clerk",
        "Ada Admin": "has the role admin",
        "Dr Li": "is disabled",
    }.items():
        with pytest.raises(ScreeningError, match=reason):
            screening(f"reading add A1 --reader '{name}' --profusion 1/1")
    sheet = tmp_path / "readings.csv"
    sheet.write_text("accession_number,reader,profusion\nA1,Chen,1/1\nA1,dr chen,0/1\n")
    with pytest.raises(ScreeningError, match="mend the rows"):
        screening(f"reading import {sheet}")
    screening("reading withdraw A1 --reader Locum --reason 'the wrong film'")
    signed = screening("reading export --format json")
    assert [row["reader"] for row in signed] == ["Locum", "Dr Chen"]


def test_a_linked_name_cannot_be_its_own_second_reader(screening, database, add, read, account_of):
    for accession in ("A1", "A2"):
        add(screened(), AccessionNumber=accession)
        read(accession, "Chen", "0/0")
    read("A2", "dr chen", "0/0")
    account_of("physician")
    assert "no account has: 'Chen'." in screening("user list")
    with pytest.raises(ScreeningError, match="no reading bears the name"):
        screening("user link 'Dr Chen' Chan")
    assert screening("user link 'Dr Chen' CHEN").endswith("sign it once:\nA2\n")
    assert screening("user list") == "physician  Dr Chen; formerly Chen\n"
    with pytest.raises(ScreeningError, match="taken by the account 'Dr Chen'"):
        accounts.add(database, "Chen", Role.READER, PASSWORD)

    amended = screening("reading add A1 --reader 'Dr Chen' --profusion 0/1")
    assert amended.startswith("Amended")
    assert "The study has one reading." in amended
    assert "not signed" in screening("reading withdraw A2 --reader 'Dr Chen' --reason twice")
    integrity.verify(database)


def test_a_backup_and_a_move_keep_accounts_and_drafts_but_no_session(
    settings, database, add, account_of, postgres, tmp_path
):
    add(screened())
    add_draft(database, account_of("reader"), 1, "so far")
    token = sessions.sign_in(settings, database, "Dr Li", PASSWORD, "127.0.0.1")
    back_up(settings, database, tmp_path / "backup")
    with (
        closing(Database(Settings(home=tmp_path / "backup"))) as restored,
        closing(Database(Settings(database_url=postgres.new_database()))) as moved,
    ):
        assert sessions.resume(settings, restored, token, is_use=False) is None
        copying.move(restored, moved)
        assert sessions.sign_in(settings, moved, "Dr Li", PASSWORD, "127.0.0.1")
        assert accounts.add(moved, "Dr Wu", Role.READER, PASSWORD).id == 2
        assert [count(moved, table) for table in (tables.drafts, tables.holds)] == [1, 0]


@on_sqlite
def test_the_upgrade_to_accounts_derives_each_study_again_and_hides_no_edit(
    screening, database, add, read, tmp_path
):
    add(screened(), AccessionNumber="A1")
    read("A1", "Chen", "2/2", note="as signed")
    home = tmp_path / "older"
    with closing(Database(Settings(home=home))) as older:
        with older.writing() as target, database.snapshot() as source:
            migrate(target, "0003")
            copying.copy_rows(source, target)
        execute(older, "UPDATE studies SET reason = 'by older rules'")
        drop_triggers(older, "readings")
        execute(older, "UPDATE readings SET note = 'edited'")
    assert f"revision {tables.REVISION}" in screening("db upgrade", home=home)
    assert "by older rules" not in screening("worklist --state all", home=home)
    with pytest.raises(ScreeningError, match="reading 1 was edited"):
        screening("audit verify", home=home)


def test_erasure_reaches_drafts_and_waiting_messages(
    screening, database, add, account_of, client_as
):
    add(screened(), PatientID="GONE41", PatientName="Arden^Tomas")
    add(screened(), PatientID="STAYS42", PatientName="Reed^Ben")
    for study_id in (1, 2):
        add_draft(database, account_of("reader"), study_id, "compare with Tomas Arden")
    admin = client_as("admin")
    admin.post(f"/accounts/{account_of('reader').id}/sign-out")
    screening("roster erase GONE41 --reason asked --yes")
    with database.transaction() as connection:
        [draft] = connection.execute(select(tables.drafts)).all()
    assert (draft.study_id, count(database, tables.holds)) == (2, 1)
    assert draft.fields == {"note": ["compare with [erased]"]}
    assert "is signed out" not in admin.get("/accounts").text
