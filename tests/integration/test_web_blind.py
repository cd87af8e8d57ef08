"""Nothing that the models or another reader have found reaches a blind reader's browser."""

import re
from dataclasses import replace

import pytest
from sqlalchemy import update

from screening.imaging.header import OWN_MODEL_NAME
from screening.programme import accounts
from screening.programme.dealing import Shelf
from screening.rules.priority import as_record, concern
from screening.store import verdicts
from screening.store.tables import results
from tests.desks import Desk, listed_ids, read_next
from tests.findings import screened
from tests.programme import drop_triggers

GRAVE = replace(
    screened("tuberculosis", urgent=True, profusion="2/3", large="B"),
    corrections=("in doubt: the heart lay on the right, so left and right may be exchanged",),
)
OPACITIES = [[12.345, 20, 30, 30, None, "RU"]]
TELLTALES = (
    *("Urgent", "urgent", "Routine", "TB pattern", "large opacity:", "profusion 2/3", "12.345"),
    *("in doubt", "nothing flagged", "Dr Chen", "a telling note", "(cancer)", "3/2 u/u"),
    *("Disputed", "disagree", "Read once", "Refer the worker"),
)


def rewrite_findings(database, by_image):
    """Changes what the models found, and nothing else."""
    with database.writing() as connection:
        for image_id, findings in by_image.items():
            raised = concern(findings)
            change = update(results).where(results.c.image_id == image_id)
            connection.execute(
                change.values(
                    findings=as_record(findings, "v1"),
                    rank=int(raised.rank),
                    why=raised.why,
                    opacities=OPACITIES if findings == GRAVE else [],
                )
            )
        verdicts.refresh(connection, [1, 2, 3])


def every_response(app, client):
    """The answer to each GET that the station has, and to each POST that changes no study."""
    urls = [f"/worklist?list={shelf}" for shelf in Shelf]
    urls += ["/worklist?priority=urgent", "/worklist?priority=routine&days=1"]
    for rule in app.url_map.iter_rules():
        if "GET" in rule.methods and rule.endpoint != "static":
            urls += [re.sub("<.*?>", str(number), rule.rule) for number in range(1, 6)]
    found = {url: client.get(url) for url in dict.fromkeys(urls)}
    found["search"] = client.post("/worklist", data={"search": "W"})
    found["rows"] = client.fetch("/worklist", method="POST")
    found["next"] = client.post("/worklist/next")
    for study_id in (1, 2, 3):
        desk = Desk(client, study_id)
        found[f"open {study_id}"] = desk.post("open")
        found[f"draft {study_id}"] = desk.post("draft")
        found[f"stale {study_id}"] = desk.sign(normal="", version="")
        desk.post("close")
    return {
        name: f"{each.status} {each.location} {each.data.decode(errors='replace')}"
        for name, each in found.items()
    }


def telltales_in(responses):
    return {word for word in TELLTALES for text in responses if word in text}


@pytest.fixture
def programme(add, database, screening, account_of, read):
    """Three studies under double reading. The last has two films, and the second is read once."""
    for number in (1, 2, 3, 3):
        study = {"StudyInstanceUID": f"1.2.{number}", "AccessionNumber": f"A{number}"}
        add(screened(), PatientID=f"W{number}", **study)
    add(None, PatientID="W1", StudyInstanceUID="1.2.1", ManufacturerModelName=OWN_MODEL_NAME)
    screening("worklist", double_reading="true")
    drop_triggers(database, "results")
    read("A2", account_of("physician").name, "0/0")


@pytest.mark.usefixtures("programme")
def test_no_response_changes_with_what_others_have_found(
    web_app, database, client_as, account_of, read
):
    blind = client_as("physician", "Dr Wu")
    blind.post("/worklist/blind")
    before = every_response(web_app, blind)
    rewrite_findings(database, {2: GRAVE, 3: GRAVE})
    read("A2", "Dr Chen", "3/2", shape="u", symbols="ca", note="a telling note")
    read("A2", account_of("reader").name, "0/0")
    after = every_response(web_app, blind)
    assert [name for name in before if before[name] != after[name]] == []
    assert telltales_in(after.values()) == set()
    assert after["/films/5"].startswith("404"), "a result that came back from the PACS is no film"

    read("A1", "Dr Chen", "1/1")
    sighted = every_response(web_app, client_as("physician", "Dr Kay"))
    assert telltales_in(sighted.values()) == set(TELLTALES)


@pytest.mark.usefixtures("programme")
def test_a_blind_account_signs_oldest_first_and_is_told_no_verdict(database, client_as, account_of):
    rewrite_findings(database, {3: GRAVE})
    account = account_of("reader")
    accounts.set_role(database, account, account.role, blind=True)
    client = client_as("reader")
    assert listed_ids(client.get("/worklist")) == [1, 2, 3]
    assert read_next(client, "second") == 2
    replies = [
        Desk(client, 2).sign(profusion="1/1"),
        Desk(client, 2).sign(profusion="0/0", stay=""),
        Desk(client, 2).post("withdraw", reason="in error"),
        Desk(client, 2).post("skip"),
        client.get("/worklist?list=mine"),
    ]
    assert [each.status_code for each in replies] == [200] * len(replies)
    assert telltales_in([each.text for each in replies]) == set()
    assert "referral" not in replies[1].json["message"]
