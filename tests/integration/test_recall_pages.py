"""The recalls that SQL narrows down a page at a time are those of the whole list."""

import os
import random
from contextlib import suppress
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy.event import listen

from screening.dates import months_after, today
from screening.errors import ScreeningError
from screening.programme import followup
from screening.programme.conflicts import settle
from screening.programme.lookup import find_person
from screening.programme.recall_pages import _last_film_due_by, recall_page
from screening.programme.recalls import recalls
from screening.rules.followup import Event
from screening.rules.recalls import RecallKind
from screening.store import recalls as stored_recalls
from screening.store.recalls import Stretch
from tests.findings import NOT_ASSESSED, screened
from tests.programme import set_dust

PROGRAMMES = int(os.environ.get("SCREENING_TEST_PROGRAMMES", "1"))
READINGS = [{"profusion": "0/0"}, {"profusion": "1/1"}, {"profusion": "2/2"}, {"quality": "4"}]


def record(database, patient_id, event, day=None):
    with database.writing() as connection:
        person = find_person(connection, patient_id, None)
        followup.record(connection, person, Event(event), on=day or today(), by="N", note="why")


def all_pages(connection, settings, kind, on, employers):
    start = 0
    while start is not None:
        page = recall_page(connection, settings, kind, on, Stretch(start, 2, employers))
        yield from (row.recall for row in page.rows)
        start = page.next_start


@pytest.mark.parametrize("seed", range(PROGRAMMES))
def test_the_pages_of_each_kind_hold_just_the_whole_lists_rows(settings, database, add, read, seed):
    rng = random.Random(seed)
    listed = [f"W{number}" for number in range(10)]
    people = [*listed[1:], "U1", "U2", ""]
    for worker in listed[:7]:
        set_dust(settings, database, worker, rng.choice(["coal", "silica", ""]))
    for number in range(30):
        day = today() - timedelta(rng.choice([0, 330, 400, 700, 900]))
        patient_id = rng.choice(people)
        findings = NOT_ASSESSED if rng.random() < 0.2 else screened()
        elements = {"PatientID": patient_id, "StudyDate": f"{day:%Y%m%d}"}
        add(findings, AccessionNumber=f"A{number}", **elements)
        for reader in rng.sample("RS", rng.choice([0, 1, 1, 2])):
            with suppress(ScreeningError):
                read(f"A{rng.randint(max(number - 2, 0), number)}", reader, **rng.choice(READINGS))
        with suppress(ScreeningError):
            record(database, rng.choice(people), rng.choice(list(Event)), day)
        if rng.random() < 0.1:
            with database.writing() as connection:
                settle(connection, f"A{rng.randint(0, number)}", rng.choice([None, "W1"]), None)
    for worker in listed[7:]:
        set_dust(settings, database, worker, "coal")
    kinds_seen = set()
    with database.snapshot() as connection:
        for days, employers in [(0, []), (0, ["Mill"]), (40, []), (340, []), (700, [])]:
            on = today() + timedelta(days)
            whole = recalls(connection, settings, on, 60, employers)
            paged = [
                row
                for kind in RecallKind
                for row in all_pages(connection, settings, kind, on, employers)
            ]
            assert sorted(paged, key=repr) == sorted(whole, key=repr)
            kinds_seen.update(row.kind for row in whole)
    assert seed or kinds_seen == set(RecallKind)


def test_sql_passes_over_an_ended_referral_until_it_is_owed_afresh(database, add, read):
    def candidates():
        with database.snapshot() as connection:
            return len(stored_recalls.referred(connection, Stretch(0, 9)))

    add(screened(), PatientID="W1", AccessionNumber="A", StudyDate="20200101")
    read("A", "R", "1/1")
    counts = [candidates()]
    for event in ("notified", "diagnosed", "referred", "cleared"):
        record(database, "W1", event)
        counts.append(candidates())
    read("A", "S", "1/1", symbols="ca")
    assert [*counts, candidates()] == [1, 1, 0, 1, 0, 1]


def test_whoever_has_not_been_told_comes_before_older_referrals(settings, database, add, read):
    for year in ("2020", "2021", "2022"):
        add(screened(), PatientID=year, AccessionNumber=year, StudyDate=f"{year}0101")
        read(year, "R", "1/1")
    record(database, "2020", "notified")
    with database.snapshot() as connection:
        rows = all_pages(connection, settings, RecallKind.REFERRAL, today(), [])
        assert [row.worker_id for row in rows] == ["2021", "2022", "2020"]


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
@pytest.mark.parametrize("narrow", [stored_recalls.referred, stored_recalls.to_retake])
def test_sqlite_reads_partial_indexes_and_finds_other_films_by_their_person(database, narrow):
    statements = []
    with database.snapshot() as connection:
        listen(connection, "before_cursor_execute", lambda *call: statements.append(call[2:4]))
        narrow(connection, Stretch(0, 9))
        [(statement, values)] = statements
        plan = str(connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values).all())
    assert "INDEX ix_studies_called" in plan
    assert "SEARCH other USING INDEX ix_studies_person" in plan


@given(st.dates(date(2000, 1, 1), date(2100, 1, 1)), st.integers(1, 120))
def test_the_last_film_that_is_due_by_a_day_is_the_very_last(day, months):
    taken_on = _last_film_due_by(day, months)
    assert months_after(taken_on, months) <= day < months_after(taken_on + timedelta(1), months)
