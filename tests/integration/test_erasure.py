"""Handing over one person's data, and erasing it."""

import io
import json
from contextlib import closing
from copy import deepcopy
from zipfile import ZipFile

import pytest
from pydicom import dcmread

from screening.archive.backup import back_up
from screening.archive.upkeep import recover
from screening.errors import DatabaseUnavailableError, ScreeningError
from screening.rules.identity import Identity
from screening.settings import Settings
from screening.store import audit, erasing, integrity, jobs, personal, tables
from screening.store.database import Database
from tests import films
from tests.findings import NOT_ASSESSED, finish, receive, screened
from tests.programme import execute

GONE = {"PatientID": "GONE41", "PatientName": "Arden^Tomas"}
TRACES = (b"GONE41", b"Arden", b"Tomas", b"555 0101", b"Pit Lane")
ERASE = "roster erase GONE41 --reason 'Mr Arden asked in writing' --yes"


@pytest.fixture
def misfiled(screening, intake, database, add, read, tmp_path):
    """Two workers. One film of the second was filed and read under the first, and is settled."""
    (tmp_path / "roster.csv").write_text(
        "worker_id,name,dust,phone,address\n"
        "GONE41,Tomas Arden,silica,555 0101,1 Pit Lane\nSTAYS42,Ben Reed,coal,,\n"
    )
    screening(f"roster import {tmp_path / 'roster.csv'}")
    film = films.wrap(films.speckle(1), AccessionNumber="B1", StudyDescription="GONE41", **GONE)
    receive(intake, film)
    job = finish(database, screened(profusion="2/2"))
    intake.files.keep_overlay(job.digest, "v1", b"picture")
    read("B1", "Reader 1", "2/2", note="filed as TOMAS ARDEN, GONE41")
    receive(intake, films.rejection_note(film))
    finish(database, NOT_ASSESSED)
    screening("roster settle B1 --worker STAYS42")
    add(screened(), AccessionNumber="A1", **GONE)
    read("A1", "Reader 1", "1/1", note="Arden coughs")
    screening("followup add GONE41 notified --note 'rang Mrs Arden'")
    read("A1", "Reader 2", "0/0")
    screening("reading withdraw A1 --reader 'Reader 2' --reason 'not of Arden'")
    screening("followup add STAYS42 notified --note 'took 555 0101 for his number'")
    return film


def traces_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {trace for trace in TRACES for path in files if trace in path.read_bytes()}


def test_an_export_has_the_persons_record_and_nothing_of_another(screening, misfiled, tmp_path):
    screening(f"roster export STAYS42 --output {tmp_path / 'out.zip'}")
    with ZipFile(tmp_path / "out.zip") as archive:
        assert archive.namelist() == ["record.json", "films/1.dcm"]
        record = json.loads(archive.read("record.json"))
        content = archive.read("films/1.dcm")
    film = dcmread(io.BytesIO(content))
    assert (film.PatientID, film.PixelData) == ("STAYS42", misfiled.PixelData)
    assert not any(trace in content for trace in TRACES)
    assert [(each["accession_number"], each["patient_name"]) for each in record["studies"]] == [
        ("B1", "")
    ]
    assert (len(record["readings"]), record["exposures"][0]["dust"]) == (1, "coal")
    actions = [entry["action"] for entry in record["audit"]]
    assert actions.count("reading_signed") == 1
    assert {"received", "identity_settled", "person_exported"} <= set(actions)
    own = json.loads(screening("roster export GONE41"))
    assert (own["workers"][0]["phone"], own["readings"][0]["note"]) == ("555 0101", "Arden coughs")
    assert (len(own["followups"]), len(own["withdrawals"])) == (1, 1)


def test_erasure_leaves_no_byte_and_takes_nothing_of_another(
    settings, database, intake, screening, misfiled, add, tmp_path
):
    backup = tmp_path / "backup"
    back_up(settings, database, backup)
    assert traces_in(backup) == set(TRACES)
    screening(ERASE)
    assert traces_in(settings.home) == set()
    assert not back_up(settings, database, backup).lost
    assert traces_in(backup) == set()
    with closing(Database(Settings(home=backup))) as copy:
        integrity.verify(copy)
    assert recover(intake, 0) == 0
    [entry] = [each for each in audit.entries(database) if each["action"] == "erased"]
    assert json.loads(entry["detail"])["reason"] == "Mr [erased] asked in writing"

    kept = json.loads(screening("roster export STAYS42"))
    assert (kept["studies"][0]["outcome"], len(kept["readings"])) == ("referral", 1)
    digest = kept["images"][0]["digest"]
    assert dcmread(io.BytesIO(intake.files.read(digest))).PixelData == misfiled.PixelData
    assert intake.files.overlay(digest, "v1").read_bytes() == b"picture"

    add(screened(), PatientID="NEXT")
    actions = [entry["action"] for entry in json.loads(screening("roster export NEXT"))["audit"]]
    assert actions == ["received", "result"]
    integrity.verify(database)
    with pytest.raises(DatabaseUnavailableError, match="append-only"):
        execute(database, "DELETE FROM readings")


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_erasure_waits_for_a_reason_a_confirmation_and_a_clear_case(
    settings, database, intake, screening
):
    film = films.wrap(films.speckle(), AccessionNumber="A1", **GONE)
    receive(intake, film)
    with pytest.raises(ScreeningError, match="reason"):
        screening("roster erase GONE41 --reason ' ' --yes")
    with pytest.raises(ScreeningError, match="not confirmed"):
        screening("roster erase GONE41 --reason asked")
    jobs.claim(database, "worker:test:2", 1)
    with pytest.raises(ScreeningError, match="being screened"):
        screening(ERASE)
    jobs.release(database, ["worker:test:2"])
    other = deepcopy(film)
    other.update({"PatientID": "W2", "PatientName": "Reed^Ben", "AccessionNumber": "A2"})
    receive(intake, other)
    with pytest.raises(ScreeningError, match="settle them first"):
        screening(ERASE)
    assert b"GONE41" in traces_in(settings.home)
    receive(intake, films.rejection_note(film))
    screening(ERASE)
    assert traces_in(settings.home) == set()
    assert [row["patient_id"] for row in screening("worklist --format json")] == ["W2"]


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_an_interrupted_erasure_is_finished_by_running_it_again(
    settings, screening, add, monkeypatch
):
    def fail(_database):
        raise DatabaseUnavailableError("database error: disk is full")

    add(screened(), **GONE)
    with monkeypatch.context() as patch:
        patch.setattr(erasing, "finish", fail)
        with pytest.raises(ScreeningError, match="may still hold traces"):
            screening(ERASE)
    assert traces_in(settings.home)
    with pytest.raises(ScreeningError, match="no film has that ID"):
        screening(ERASE)
    assert traces_in(settings.home) == set()


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_every_table_is_erased_or_known_to_name_no_patient(database):
    impersonal = {"reading_rules", "commitments", "heartbeats", "activations", "audit_log"}
    with database.transaction() as connection:
        erased = personal.row_ids(connection, None, Identity("1", "", "", None), [])
    # Erasure empties the sessions' messages, which are all that could name a worker in these.
    of_staff = {"accounts", "account_names", "sessions", "sign_in_failures"}
    going_with_their_study = {
        key.parent.table.name
        for table in tables.metadata.tables.values()
        for key in table.foreign_keys
        if key.references(tables.studies) and key.ondelete == "CASCADE"
    }
    remaining = tables.metadata.tables.keys() - impersonal - of_staff - going_with_their_study
    assert erased.keys() == remaining
