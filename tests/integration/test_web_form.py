"""The station's form and films, as the server sees them."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from werkzeug.datastructures import MultiDict

from screening.analysis.findings import Findings, Status
from screening.programme.reading_sheets import read_submission
from screening.sheets.rows import Row
from screening.store import readings
from screening.store.files import FileStore
from screening.web.reading import fields
from tests import films
from tests.desks import Desk, audited, listed_ids, study_in
from tests.findings import finish, receive, screened
from tests.programme import execute, set_dust
from tests.sketches import chest_sketch, with_mass
from tests.strategies import opinions

ONE_DATABASE = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
STUDY = {"StudyInstanceUID": "1.2.3", "AccessionNumber": "A1"}
WHOLE_RECORD = {
    "quality": "2",
    "defects": ["mottle", "artifacts"],
    "profusion": "2/2",
    "shape": "q",
    "second_shape": "t",
    "affected_zones": ["RU", "LU"],
    "ru": "2/2",
    "lu": "2/1",
    "lu_spread": "50",
    "large_opacity": "A",
    "largest_mm": "25x15",
    "aggregation": "yes",
    "plaques": ["yes", "shaggy_heart"],
    "plaques_right": ["in_profile calcified", "diaphragm", "extent 2", "width b"],
    "thickening_left": ["face_on", "extent 1"],
    "angle_obliteration": ["L"],
    "symbols": ["em", "tb"],
    "abnormalities": ["hiatal_hernia"],
    "finding": "other",
    "see_physician": "yes",
    "reading_type": "B",
    "stage": "III",
    "note": '<i>"a + b"</i>',
}


def stored(database, study_id=1):
    with database.transaction() as connection:
        return readings.of_studies(connection, [study_id])[study_id]


@given(opinions, st.sampled_from(["", "a + b", "1/1 50%"]))
def test_the_form_gives_back_the_reading_that_it_shows(opinion, note):
    shown = fields.from_opinion(opinion) | {"note": [note]}
    cells = fields.as_cells(fields.from_request(MultiDict(shown)))
    again = read_submission(Row("", cells), "R").entry.given
    assert (again.classification, again.note) == (opinion.classification, note)


def test_the_whole_record_is_signed_amended_and_withdrawn(add, database, client_as, listed):
    add(screened(profusion="3/3", large="C"), **STUDY)
    client = client_as("reader")
    desk = Desk(client, 1)
    assert desk.filled == set()
    assert desk.sign(**WHOLE_RECORD).json == {"url": "/worklist"}
    [reading] = stored(database)
    assert reading.reader == "Dr Li"
    assert fields.from_opinion(reading.opinion).keys() == WHOLE_RECORD.keys()

    desk = Desk(client, 1)
    assert desk.filled == {value for _, value in MultiDict(WHOLE_RECORD).items(multi=True)}
    assert "reason in a new comment" in desk.post("draft", profusion="0/0").json["problem"]
    reply = desk.sign(profusion="0/0", stay="").json
    assert "The referral stays open" in reply["message"]
    reply = Desk(client, 1, reply["html"]).sign(profusion="0/0", note="vessels", stay="").json
    assert "This ends the referral" in reply["message"]

    assert desk.post("withdraw", reason=" ").status_code == 422
    assert Desk(client, 1, desk.post("withdraw", reason="in error").json["html"]).filled == set()
    assert desk.post("withdraw", reason="in error").status_code == 409
    assert [row.state for row in listed()] == ["unread"]


def test_a_form_that_is_sent_twice_signs_once(add, database, client_as):
    for number in range(3):
        add(screened(), PatientID=f"W{number}")
    desk = Desk(client_as("reader"), 1)
    assert [study_in(desk.sign(normal="").json["url"]) for _ in range(2)] == [2, 2]
    [reading] = stored(database)
    assert fields.from_opinion(reading.opinion) == {"quality": ["1"], "profusion": ["0/0"]}
    assert stored(database, 2) == []


@ONE_DATABASE
def test_the_stage_and_its_clause_follow_the_form(add, settings, database, client_as):
    add(screened())
    desk = Desk(client_as("reader"), 1)
    plaque = {"ru": "1/1", "plaques_left": "face_on"}
    for entered, stage in [
        ({}, ""),
        ({"profusion": "1/1"}, "Grade the zones for a stage"),
        ({"ru": "1/1", "lu": "1/0"}, "Stage I (GBZ 70-2015 5.1 a)"),
        ({"ru": "1/1", "lu": "1/0", "lu_spread": "50"}, "Stage 0"),
        ({"ru": "1/1", "lu": "1/0", "stage": "II"}, "Stage II"),
        (plaque, "Stage 0"),
    ]:
        assert desk.post("draft", **entered).json["stage"] == stage, entered
    set_dust(settings, database, "W0001", "asbestos")
    assert desk.post("draft", **plaque).json["stage"] == "Stage I (GBZ 70-2015 5.1 b)"


@ONE_DATABASE
def test_a_form_that_cannot_be_right_is_refused_with_its_field(add, database, client_as):
    add(screened())
    client = client_as("reader")
    client.set_cookie("screening_language", "zh")
    desk = Desk(client, 1)
    for entered, part in [
        ({}, "profusion"),
        ({"profusion": "0/0", "ru": "2/2"}, "profusion"),
        ({"profusion": "1/1", "quality": "4"}, "quality"),
        ({"profusion": "1/1", "largest_mm": "25x15"}, "large_opacity"),
        ({"profusion": "1/1", "largest_mm": "big"}, "largest_mm"),
        ({"ru": "1/1", "ru_spread": "101"}, "ru"),
        ({"profusion": "0/0", "plaques_left": "width a"}, "plaques_left"),
    ]:
        reply = desk.sign(**entered).json
        assert reply["part"] == part
        assert not reply["message"].isascii()
    assert desk.sign(profusion="0/0", note="x" * 256).json["part"] == "note"
    for entered in ({"symbols": "tb"}, {"profusion": "0/1"}, {"ru": "1/1"}):
        assert desk.sign(normal="", **entered).status_code == 409
    assert stored(database) == []


def test_a_draft_is_its_readers_own_and_outlives_the_session(add, database, client_as, read):
    add(screened(), **STUDY)
    client = client_as("reader")
    desk = Desk(client, 1)
    desk.post("draft", ru="1/2", note="half\0 done")
    client.post("/sign-out")
    client = client_as("reader")
    assert Desk(client, 1).filled == {"1/2", "half done"}
    assert listed_ids(client.get("/worklist?list=drafts")) == [1]
    assert Desk(client_as("physician"), 1).filled == set()
    assert stored(database) == []

    late = Desk(client, 1)
    late.sign(profusion="0/1")
    assert listed_ids(client.get("/worklist?list=drafts")) == []
    late.post("draft", ru="1/2")
    assert Desk(client, 1).filled == {"0/1"}


@pytest.mark.parametrize("change", ["films", "findings", "details", "another reader"])
@ONE_DATABASE
def test_signing_says_what_changed(add, settings, database, client_as, account_of, read, change):
    add(None, **STUDY)
    client = client_as("reader")
    desk = Desk(client, 1)
    {
        "films": lambda: add(None, **STUDY),
        "findings": lambda: finish(database, screened("tuberculosis", urgent=True)),
        "details": lambda: set_dust(settings, database, "W0001", "asbestos"),
        "another reader": lambda: read("A1", account_of("physician").name, "0/0"),
    }[change]()
    reply = desk.sign(profusion="0/1").json
    assert reply["message"].startswith("Not signed") and change in reply["message"]
    assert "Dr Li" not in [each.reader for each in stored(database)]
    again = Desk(client, 1, reply["html"])
    assert again.filled == {"0/1"}
    again.sign(profusion="0/1")
    assert stored(database)[-1].reader == "Dr Li"


@ONE_DATABASE
def test_a_film_that_was_not_displayed_is_signed_only_on_purpose(add, database, client_as):
    add(screened(), **STUDY)
    add(screened(), **STUDY)
    desk = Desk(client_as("reader"), 1)
    for displayed in ([], [2]):
        assert desk.sign(normal="", displayed=displayed).status_code == 409
    assert stored(database) == []
    desk.sign(normal="", displayed=[2], elsewhere="on")
    Desk(client_as("physician"), 1).sign(quality="4", displayed=[])
    assert [each["images"] for each in audited(database, "signed_undisplayed")] == [[1], [1, 2]]


@ONE_DATABASE
def test_the_second_reader_sees_the_first_reading_only_after_signing(add, screening, client_as):
    add(screened(), **STUDY)
    screening("worklist", double_reading="true")
    Desk(client_as("physician"), 1).sign(profusion="0/0", symbols="ca", note="a tell-tale note")
    client = client_as("reader")
    desk = Desk(client, 1)
    before = desk.html + client.get("/worklist").text + client.get("/worklist?list=all").text
    assert not any(word in before for word in ("tell-tale", "(cancer)", "[ca]", "Refer", "Dr Chen"))
    desk.sign(normal="")
    assert "tell-tale" in Desk(client, 1).html


def pixels_in(response):
    length = int.from_bytes(response.data[:4], "little")
    columns, rows = json.loads(response.data[4 : 4 + length])["size"]
    return np.frombuffer(response.data[-2 * rows * columns :], "<u2").reshape(rows, columns)


@ONE_DATABASE
def test_a_film_is_sent_whole_and_audited_or_else_explained(add, settings, database, client_as):
    film = films.wrap(films.chest(900), StudyDate="20250101")
    add(screened(), dataset=film)
    add(Findings(Status.FAILED, "quarantined: it stopped a worker 6 times"))
    client = client_as("reader")
    response = client.get("/films/1?ahead")
    assert np.array_equal(pixels_in(response), film.pixel_array)
    assert response.headers["Cache-Control"] == "no-store"
    fetched = {"actor": "account:Dr Li", "study": 1, "image": 1, "ahead": True}
    assert audited(database, "film_fetched") == [fetched]
    assert audited(database, "film_viewed") == []
    assert [prior["id"] for prior in Desk(client, 2).viewer["priors"]] == [1]
    assert "stopped the program" in client.fetch("/films/2").json["error"]

    for path in FileStore(settings, database).home.glob("images/??/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert "the stored file is damaged" in client.fetch("/films/1").json["error"]
    execute(database, "UPDATE images SET deleted_at = received_at")
    assert "retention" in client.fetch("/films/1").json["error"]


@ONE_DATABASE
def test_the_marks_outline_what_has_changed_since_the_prior(intake, database, client_as):
    for day, sketch in (("20240101", chest_sketch()), ("20260101", with_mass(chest_sketch()))):
        receive(intake, StudyDate=day)
        intake.files.keep_sketch(finish(database, screened()).digest, "v1", sketch.encoded())
    layer = client_as("reader").get("/films/2/marks").json
    [mark] = layer["marks"]
    assert (mark["label"], len(mark["outline"]) > 2) == ("denser", True)
    assert "Purple: changed since 1 January 2024" in layer["legend"]


@ONE_DATABASE
def test_a_misfiled_film_is_shown_as_such_but_is_no_prior(add, client_as, account_of, read):
    add(screened(), StudyDate="20200101", **STUDY)
    read("A1", account_of("physician").name, "1/2")
    misfiled = films.wrap(films.speckle(1), StudyDate="20240101")
    add(screened(), dataset=misfiled)
    add(screened())
    add(None, dataset=films.rejection_note(misfiled))
    client = client_as("reader")
    assert b"rejected it as misfiled" in client.get(Desk(client, 2).viewer["films"][0]["url"]).data
    latest = Desk(client, 3)
    assert [prior["id"] for prior in latest.viewer["priors"]] == [1]
    assert "Read on the film of 1 January 2020: 1/2" in latest.html


class TestWithStandardsAndPacs:
    @pytest.fixture
    def web_settings(self, tmp_path):
        folder = tmp_path / "standards"
        (folder / "small").mkdir(parents=True)
        cv2.imwrite(str(folder / "small" / "1-1 q.png"), films.speckle())
        (folder / "licence.txt").write_text("not a film")
        (folder / "broken.dcm").write_text("not a film")
        link = "https://pacs.example/view?id={patient_id}&a={accession_number}"
        return {"standard_films": folder, "pacs_viewer_url": link}

    @ONE_DATABASE
    def test_they_are_a_click_away(self, add, client_as):
        add(screened(), PatientID="a&b=/#", AccessionNumber="{x} 1")
        client = client_as("reader")
        broken, standard = Desk(client, 1).viewer["standards"]
        assert standard["name"] == "Standard small/1-1 q"
        assert np.array_equal(pixels_in(client.get(standard["url"])), films.speckle())
        assert client.get(broken["url"]).status_code == 422
        target = client.get("/studies/1/pacs").location
        assert target == "https://pacs.example/view?id=a%26b%3D%2F%23&a=%7Bx%7D%201"
