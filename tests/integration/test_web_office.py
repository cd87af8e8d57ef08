"""Recalls, follow-up, documents, identity and the overview in the station."""

import io
import re
from datetime import timedelta

import pytest
from openpyxl import load_workbook
from sqlalchemy import update

from screening.dates import today
from screening.programme import concordance, workload
from screening.programme.recalls import recalls
from screening.rules.followup import Event
from screening.store import audit, heartbeats, tables
from screening.web.office.plots import Plot, Series
from tests.findings import finish, screened
from tests.office import audited, field_of, send, upload_roster, words_of
from tests.papers import pdf_pages

embedded_only = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
ZHANG = {"PatientID": "0041", "PatientName": "Zhang^San", "PatientBirthDate": "19700425"}
PAGE = "/people/worker/1"


@pytest.fixture
def clerk(client_as, account_of):
    for name in ("Dr Wu", "Dr Xu"):
        account_of("reader", name)
    client = client_as("clerk")
    send(client, upload_roster(client), "/import")
    return client


@pytest.fixture
def referred(clerk, add, read):
    """Zhang's film, in which the models saw TB and a reader 1/1."""
    add(screened("tuberculosis", urgent=True), AccessionNumber="A1", StudyDate="", **ZHANG)
    read("A1", "Dr Wu", "1/1")


def record(client, event, page=None, **fields):
    findings = field_of(page or client.get(PAGE), "findings")
    data = {"event": event, "by": "Nurse", "findings": findings, **fields}
    return client.post(f"{PAGE}/follow-up", data=data, follow_redirects=True)


def open_referrals(settings, database):
    with database.snapshot() as connection:
        rows = recalls(connection, settings, today(), 60, [])
    return [row.worker_id for row in rows if row.kind == "referral"]


@embedded_only
@pytest.mark.usefixtures("referred")
def test_only_a_physician_ends_a_referral_and_by_the_commands_rules(
    settings, database, clerk, client_as
):
    for client in (clerk, client_as("admin")):
        for event in ("cleared", "diagnosed"):
            assert record(client, event, note="why").status_code == 403
    assert "Still owed: a referral to a specialist" in words_of(record(clerk, "notified"))
    physician = client_as("physician")
    for fields, cause in [
        ({}, "give the reason in the note"),
        ({"note": "why", "on": today() + timedelta(1)}, "is in the future"),
        ({"note": "why", "by": " "}, "Say who did it."),
        ({"note": "w" * 256}, "longer than 255"),
    ]:
        refusal = record(physician, "cleared", **fields)
        assert (refusal.status_code, cause in words_of(refusal)) == (422, True)
    assert record(physician, "cleared", note="why", on="soon").status_code == 400
    assert open_referrals(settings, database) == ["0041"]

    assert "ends the referral" in words_of(record(physician, "cleared", note="<i>CT</i> clear"))
    assert open_referrals(settings, database) == []
    assert audited(database, "referral_ended") == [("account:Dr Chen", "referral_ended")]
    assert "Zhang San 0041 Cleared" in words_of(clerk.get("/recalls/follow-up"))
    assert "<i>" not in clerk.get("/recalls/follow-up").text + clerk.get(PAGE).text


@embedded_only
@pytest.mark.usefixtures("referred")
def test_an_event_never_answers_a_finding_that_its_page_did_not_show(
    settings, database, client_as, read
):
    physician = client_as("physician")
    page = physician.get(PAGE)
    read("A1", "Dr Xu", "1/1", symbols="ca")
    refusal = record(physician, "cleared", page, note="CT shows no dust")
    assert "the findings have changed" in words_of(refusal)
    assert "cancer" in words_of(refusal)
    assert field_of(refusal, "note") == "CT shows no dust"
    assert open_referrals(settings, database) == ["0041"]


@embedded_only
@pytest.mark.usefixtures("referred")
def test_a_clerk_sees_what_was_signed_and_nothing_of_the_models(clerk, client_as):
    assert "probable TB" in words_of(client_as("physician").get(PAGE))
    for path in (PAGE, "/recalls"):
        seen = words_of(clerk.get(path))
        assert "1/1" in seen
        assert not any(word in seen for word in ("TB", "Urgent", "Dr Wu"))


@pytest.mark.usefixtures("referred")
def test_downloads_are_audited_and_their_names_identify_no_one(database, clerk, client_as):
    record(clerk, "notified")
    downloads = {
        "letter": clerk.post(f"{PAGE}/letter", data={"language": "en", "signer": "Dr Sign"}),
        "classification": clerk.post("/people/classification/1", data={"standard": "gbz"}),
        "attendance": clerk.post("/roster/attendance", data={"employer": "North Quarry"}),
        "recalls": clerk.post("/recalls/download"),
        "followup": clerk.post("/recalls/follow-up/download"),
    }
    for response in downloads.values():
        name = response.headers["Content-Disposition"]
        assert re.fullmatch(rf"attachment; filename=[a-z-]+(1-)?{today()}\.(pdf|xlsx)", name)
    for name, words in {"letter": "DrSign", "classification": "GBZ", "attendance": "0042"}.items():
        assert words in str(pdf_pages(downloads[name].data))
    rows = load_workbook(io.BytesIO(downloads["recalls"].data)).active.iter_rows(values_only=True)
    assert [row[:2] for row in rows][1:] == [("referral", "0041"), ("never_examined", "0042")]
    actions = [f"{name}_exported" for name in downloads]
    assert audited(database, *actions) == [("account:Kim Clerk", action) for action in actions]
    assert audited(database, "person_viewed")
    assert not any(word in repr(list(audit.entries(database))) for word in ("Zhang", "'0041"))


@embedded_only
def test_a_document_that_may_not_be_written_is_refused_with_the_reason(database, clerk, add):
    add(screened(), AccessionNumber="A1", **ZHANG)
    for path in (f"{PAGE}/letter", "/people/classification/1"):
        refusal = clerk.post(path)
        assert refusal.status_code == 422
        assert "no one has read its newest film" in words_of(refusal)
    assert audited(database, "letter_exported", "classification_exported") == []


@embedded_only
def test_the_letters_page_warns_of_a_clear_film_that_is_flagged_since(clerk, database, add, read):
    add(None, AccessionNumber="A1", **ZHANG)
    read("A1", "Dr Wu", "0/0")
    assert "to be read again" not in words_of(clerk.get(PAGE))
    finish(database, screened(profusion="2/2"))
    assert "to be read again" in words_of(clerk.get(PAGE))


def test_people_are_found_by_name_id_or_accession_number(clerk, add):
    add(None, AccessionNumber="A1", **ZHANG)
    for _ in range(2):
        add(None, PatientID="V9", PatientName="Visitor^Sandra")

    def found(text):
        response = clerk.post("/people", data={"text": text})
        return re.findall(r'href="/people/(\w+/\d+)"', response.text)

    for text in ("41", "0041", "san ZHANG", "A1"):
        assert found(text) == ["worker/1"]
    assert found("李") == ["worker/2"]
    assert found("san") == ["worker/1", "study/3"]
    assert found("V9") == ["study/3"]
    assert found("%") == found("_") == found("\0") == found("' OR 1=1") == []
    assert words_of(clerk.get("/people/study/3")).count("Not read yet") == 2


def test_a_study_is_settled_once_as_the_page_showed_it(database, clerk, add, read):
    add(screened(), AccessionNumber="A1", PatientID="41", PatientName="Zhang^San")
    read("A1", "Dr Wu", "1/1")
    assert "the IDs differ in zeros" in words_of(clerk.get("/conflicts"))
    assert "Studies in doubt that may be this person's" in words_of(clerk.get(PAGE))
    assert clerk.get("/people/study/1").location == "/conflicts/1"
    page = clerk.post("/conflicts/1", data={"text": "李四"})
    choices = re.findall('name="whose" value="(.*?)"', page.text)
    assert choices == ["worker:2", "worker:1", "header", "nobody"]

    def settle(whose, page):
        data = {"whose": whose, "link": field_of(page, "link")}
        return clerk.post("/conflicts/1/settle", data=data).status_code

    assert [settle(whose, page) for whose in ("", "worker:x", "worker:9")] == [400, 400, 404]
    assert [settle(whose, page) for whose in ("worker:1", "worker:2")] == [303, 409]
    assert "A referral is open" in words_of(clerk.get(PAGE))
    assert audited(database, "identity_settled") == [("account:Kim Clerk", "identity_settled")]
    for whose, row in [("header", "Zhang San 41"), ("nobody", "settled as no one's")]:
        assert settle(whose, clerk.get("/conflicts/1")) == 303
        assert row in words_of(clerk.get("/recalls"))
    assert "A referral is open" not in words_of(clerk.get(PAGE))


@embedded_only
def test_a_film_with_no_id_can_be_given_to_someone_who_is_not_on_the_roster(clerk, add):
    add(None, PatientID="V9", PatientName="Visitor^Sandra")
    add(None, PatientID="", PatientName="Sandra")
    page = clerk.post("/conflicts/2", data={"text": "sandra"})
    assert re.findall('name="whose" value="(.*?)"', page.text) == ["study:1", "nobody"]
    clerk.post("/conflicts/2/settle", data={"whose": "study:1", "link": field_of(page, "link")})
    assert words_of(clerk.get("/people/study/1")).count("Not read yet") == 2


@embedded_only
def test_a_long_list_is_given_a_page_at_a_time(clerk):
    rows = [f"N{number:02},Mine" for number in range(60)]
    send(clerk, upload_roster(clerk, "\n".join(["worker_id,employer", *rows])), "/import")
    seen = []
    onward = ["/recalls?kind=never_examined&employer=Mine"]
    while onward:
        page = clerk.get(onward[0].replace("&amp;", "&"))
        seen.append(re.findall(r"<bdi>(N\d\d)<", page.text))
        onward = re.findall('rel="next" href="(.*?)"', page.text)
    assert [len(each) for each in seen] == [25, 25, 10]
    assert [each for page in seen for each in page] == [row[:3] for row in rows]
    for start in ("-5", "x", "9" * 30):
        assert clerk.get(f"/recalls?start={start}").status_code == 200


def test_the_workload_is_counted_from_arrivals_readings_and_events(database, clerk, add, read):
    waits = {"A1": 14, "A2": 2, "A3": 4, "A4": 0, "A5": 200}
    for accession, days in waits.items():
        findings = screened("tuberculosis", urgent=True) if accession == "A1" else screened()
        add(findings, AccessionNumber=accession, StudyDate="", **ZHANG)
        arrived = update(tables.studies).where(tables.studies.c.accession_number == accession)
        with database.writing() as connection:
            connection.execute(arrived.values(received_at=tables.now() - timedelta(days)))
    for accession, profusion in [("A1", "1/1"), ("A2", "0/0"), ("A3", "0/0")]:
        read(accession, "Dr Wu", profusion)
    read("A2", "Dr Xu", "0/0")
    record(clerk, "notified")
    record(clerk, "notified")
    with database.snapshot() as connection:
        figures = workload.workload(connection, today())
    weeks = list(figures.arrivals.values())
    assert (len(weeks), weeks[-3].signed, weeks[-1].waiting) == (12, 1, 1)
    assert sum(week.signed + week.waiting for week in weeks) == 4
    assert {
        priority: (each.studies, round(each.median_days), round(each.most_days))
        for priority, each in figures.turnaround.items()
    } == {"urgent": (1, 14, 14), "routine": (2, 3, 4)}
    assert list(figures.referrals.values()) == [0] * 11 + [1]
    assert {event for event, count in figures.followed_up.items() if count == 1} == {Event.NOTIFIED}
    assert "Priority Median 9 in 10 within Urgent 14.0 14.0" in words_of(clerk.get("/overview"))


def test_agreement_rests_on_first_readings_and_matches_the_quality_report(
    database, client_as, add, read, screening
):
    for number, (models, first, second) in enumerate(
        [("0/0", "0/0", "0/1"), ("0/0", "0/1", "1/0"), ("2/2", "2/2", "2/1"), ("0/0", "1/1", None)]
    ):
        add(screened(profusion=models), AccessionNumber=str(number), PatientID=str(number))
        read(str(number), "Dr Wu", first)
        if second:
            read(str(number), "Dr Xu", second)
    read("1", "dr wu", "1/0", note="on a second look")
    with database.snapshot() as connection:
        [pair] = concordance.between_readers(connection)
        compared = concordance.with_models(connection, today())
    assert (pair.readers, pair.studies, pair.agreed) == (("Dr Wu", "Dr Xu"), 3, 2)
    assert pair.profusion_kappa == 0.9
    assert compared.categories == {(0, 0): 1, (1, 0): 2, (2, 2): 1}
    assert compared.outcomes["routine", "referral"] == 2
    assert [vars(row) for row in compared.quality] == screening("report quality --format json")
    physician = client_as("physician")
    assert "Dr Wu, Dr Xu Agreed 2 Disagreed 1 67%" in words_of(physician.get("/overview/agreement"))
    assert physician.post("/overview/quality").data.startswith(b"PK")


@embedded_only
def test_the_service_page_says_at_once_that_no_worker_runs(database, clerk, add):
    add(None)
    page = words_of(clerk.get("/overview/service"))
    assert "no worker is able to screen" in page
    assert "Received 1 Pending 1" in page
    heartbeats.beat(database, "worker")
    assert "would be taken in and screened now" in words_of(clerk.get("/overview/service"))


@pytest.mark.parametrize(
    ("top", "ticks"),
    [(0, [0, 1]), (4, [0, 1, 2, 3, 4]), (9, [0, 5, 10]), (401, [0, 200, 400, 600])],
)
def test_an_axis_has_round_ticks_that_reach_the_tallest_column(top, ticks):
    assert list(Plot("", "", ["a"], [Series("", "", [top])]).ticks) == ticks
