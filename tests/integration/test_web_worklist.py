"""The station's worklist, and how it deals out studies."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import chain
from threading import Barrier

import pytest
from sqlalchemy import update

from screening.programme import accounts
from screening.reports import worklist_page
from screening.store.tables import holds, now, studies
from tests.desks import Desk, listed_ids, read_next, study_in
from tests.findings import FAILED, screened
from tests.programme import set_dust

URGENT = screened("tuberculosis", urgent=True)
ROUTINE = screened()


def add_each(add, *findings):
    for number, each in enumerate(findings, start=1):
        add(each, PatientID=f"W{number}", AccessionNumber=f"A{number}")


def backdate(database, study_id, days):
    with database.writing() as connection:
        change = update(studies).values(received_at=now() - timedelta(days=days))
        connection.execute(change.where(studies.c.id == study_id))


def test_the_pages_follow_the_command_lines_order(add, database, listed, client_as, monkeypatch):
    monkeypatch.setattr(worklist_page, "PAGE_ROWS", 3)
    kinds = [ROUTINE, screened(flagged=True), FAILED, screened(profusion="1/1"), URGENT]
    add_each(add, *kinds, *kinds, None)
    for study_id in range(6, 12):
        backdate(database, study_id, 40 + study_id)
    client = client_as("reader")
    expected = [int(row.patient_id[1:]) for row in listed()]
    pages = [listed_ids(client.get(f"/worklist?page={number}")) for number in (1, 2, 3, 4, 99)]
    assert list(chain(*pages[:4])) == expected
    assert pages[4] == pages[3]
    newest = [listed_ids(client.get(f"/worklist?list=all&page={n}")) for n in (1, 2, 3, 4)]
    assert list(chain(*newest)) == list(range(11, 0, -1))
    review = [int(row.patient_id[1:]) for row in listed(priorities=["review"])]
    assert listed_ids(client.get("/worklist?priority=review&page=2")) == review[3:6]
    assert listed_ids(client.get("/worklist?days=7&priority=urgent")) == [5]


def test_search_and_employer_go_by_post(add, settings, database, client_as):
    add(ROUTINE, PatientID="0041", PatientName="Zhang^San=张^三", AccessionNumber="A1")
    add(ROUTINE, PatientID="00411", PatientName="<b>O'Neil^100%", AccessionNumber="A2")
    set_dust(settings, database, "00411", "coal")
    client = client_as("reader")
    for text, expected in {
        "0041": [1],
        "004": [2, 1],
        "A2": [2],
        "san zhang": [1],
        "张三": [1],
        "%": [2],
        "_": [],
        "o'neil\0": [2],
    }.items():
        assert listed_ids(client.post("/worklist", data={"search": text})) == expected, text
    assert listed_ids(client.post("/worklist", data={"employer": "Mill"})) == [2]
    unfiltered = client.get("/worklist?search=0041&employer=Mill")
    assert listed_ids(unfiltered) == [1, 2]
    assert "<b>O" not in unfiltered.text


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_nonsense_in_a_filter_breaks_nothing(add, client_as):
    add(ROUTINE)
    client = client_as("reader")
    for query in ("page=-1", "page=x", f"page={10**30}", f"days={10**30}", "priority=x"):
        assert listed_ids(client.get(f"/worklist?{query}")) == [1]
    assert client.get("/worklist?list=x").status_code == 400


def test_readers_who_ask_at_once_get_the_gravest_studies_and_never_the_same(add, client_as):
    add_each(add, ROUTINE, URGENT, ROUTINE, URGENT, URGENT, ROUTINE)
    clients = [client_as("reader", f"Reader {number}") for number in range(5)]
    together = Barrier(len(clients))

    def ask(client):
        together.wait()
        return read_next(client)

    with ThreadPoolExecutor(len(clients)) as pool:
        dealt = list(pool.map(ask, clients))
    assert sorted(dealt) == [1, 2, 3, 4, 5]
    assert [read_next(client) for client in clients] == dealt


def test_a_study_is_free_again_when_it_is_closed_skipped_or_forgotten(add, database, client_as):
    add_each(add, URGENT)
    first, second = client_as("reader"), client_as("physician")
    assert read_next(first) == 1
    assert read_next(second) is None
    assert "Open on the screen of Dr Li" in second.get("/worklist").text
    Desk(first, 1).post("close")
    assert read_next(second) == 1
    with database.writing() as connection:
        connection.execute(update(holds).values(expires_at=now()))
    assert read_next(first) == 1
    assert Desk(first, 1).post("skip").json == {"url": "/worklist"}
    assert read_next(first) is None
    assert read_next(second) == 1


def test_a_study_that_is_fetched_ahead_yields_only_if_it_is_graver(add, client_as):
    add_each(add, URGENT, URGENT, URGENT, ROUTINE)
    first, second, third = (client_as("reader", name) for name in ("Dr A", "Dr B", "Dr C"))
    desk = Desk(first, read_next(first))
    assert desk.post("open").json["ahead"] == ["/films/2?edition=2"]
    assert read_next(second) == 3
    assert read_next(third) == 2
    assert study_in(desk.sign(normal="").json["url"]) == 4


def test_no_one_is_dealt_their_own_reading_again(
    add, read, screening, database, account_of, client_as
):
    add_each(add, URGENT, ROUTINE)
    screening("worklist", double_reading="true")
    read("A1", "L. Li", "0/0")
    accounts.link_former_name(database, account_of("reader"), "L. Li")
    reader = client_as("reader")
    assert read_next(reader) == 2
    assert Desk(reader, 2).sign(normal="").json == {"url": "/worklist"}
    assert listed_ids(reader.get("/worklist")) == []
    assert listed_ids(reader.get("/worklist?list=mine")) == [2, 1]
    assert read_next(client_as("physician"), "second") == 1
    Desk(reader, 1).post("withdraw", reason="the wrong study")
    assert listed_ids(reader.get("/worklist")) == [1]
