"""Corrections, rejection notes and the other signs that a film is another person's."""

import json
from copy import deepcopy
from itertools import permutations

import pytest
from pydicom import uid

from screening.archive.arrival import Arrival
from screening.archive.intake import Source
from screening.errors import ScreeningError
from screening.imaging.files import decode_film
from screening.programme.conflicts import conflicts
from screening.rules.identity import Identity, difference
from screening.rules.priority import Rank
from screening.store import audit, evidence, integrity, jobs, outbox, results, studies
from screening.store.history import IS_PRIOR_ONLY, Fetched
from screening.store.tables import studies as study_rows
from tests import films
from tests.findings import NOT_ASSESSED, finish, receive, screened
from tests.programme import set_dust
from tests.servers import Orthanc, free_port
from workers.batches import BatchWorker

RIGHT = {"PatientID": "W202", "PatientName": "Test^Right", "AccessionNumber": "A202"}


def film(seed=0, **elements):
    usual = {"PatientID": "W201", "PatientName": "Test^Wrong", "AccessionNumber": "A201"}
    return films.wrap(films.speckle(seed), **usual | elements)


def changed(dataset, **elements):
    again = deepcopy(dataset)
    again.update(elements)
    return again


def renumbered(dataset, **elements):
    new_uids = {"SOPInstanceUID": uid.generate_uid(), "StudyInstanceUID": uid.generate_uid()}
    return changed(dataset, **new_uids | elements)


@pytest.fixture
def send(intake, database):
    """Receives objects, and records each one's result as a worker would."""

    def send(*datasets, findings=None):
        for dataset in datasets:
            receive(intake, dataset)
            [job] = jobs.claim(database, "worker:test:1", 1)
            result = NOT_ASSESSED
            pixels = None
            if "PixelData" in dataset:
                result = findings or screened()
                pixels = decode_film(intake.files.read(job.digest)).pixel_digest()
            with database.writing() as connection:
                results.record(
                    connection, job, result, (), "v1", "test", send=True, pixel_digest=pixels
                )

    yield send
    integrity.verify(database)


@pytest.fixture
def doubts(database):
    def doubts():
        with database.transaction() as connection:
            found = conflicts(connection, unlisted=False)
            return {each.accession_number: each.problem for each in found}

    return doubts


@pytest.fixture
def history(database):
    """Gives the studies that count for a patient ID."""

    def history(patient_id):
        with database.transaction() as connection:
            return studies.of_person(connection, f"\x1f{patient_id}")

    return history


def test_corrected_details_replace_the_old_and_need_no_new_reading(
    database, send, read, history, doubts
):
    first = film(PatientName="Unknown^Male", AccessionNumber="TEMP", PatientSex="M")
    send(first)
    read("TEMP", "Reader 1", "0/0")
    details = {"PatientName": "Test^Third", "PatientBirthDate": "19750303", "PatientSex": ""}
    send(changed(first, AccessionNumber="A301", StudyDate="20260115", **details))
    [study] = history("W201")
    assert (study.patient_name, study.birth_date_text) == ("Test^Third", "19750303")
    assert (study.accession_number, study.sex, str(study.taken_on)) == ("A301", "M", "2026-01-15")
    assert (study.signed, doubts()) == (True, {})
    [entry] = [each for each in audit.entries(database) if each["action"] == "details_corrected"]
    assert "patient_name" in json.loads(entry["detail"])["fields"]
    assert "Third" not in entry["detail"]


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("order", "resend", "code"),
    [
        *((order, changed, "113038") for order in permutations(range(3))),
        ((0, 1, 2), renumbered, "113037"),
        ((2, 0, 1), renumbered, "113037"),
    ],
)
def test_a_rejected_film_counts_for_the_second_worker_alone_in_any_order(
    database, send, history, doubts, listed, order, resend, code
):
    wrong = film()
    objects = [wrong, films.rejection_note(wrong, code), resend(wrong, **RIGHT)]
    send(*(objects[place] for place in order))
    assert (len(history("W201")), len(history("W202")), doubts()) == (0, 1, {})
    assert [row.patient_id for row in listed()] == ["W202"]
    with database.transaction() as connection:
        assert outbox.unsent(connection)[0] == 1


def test_a_rejected_film_that_is_not_sent_again_stays_listed_and_is_not_cleared(
    send, history, doubts, listed
):
    wrong = film()
    send(wrong, films.rejection_note(wrong))
    assert "rejected" in doubts()["A201"]
    assert (history("W201"), [row.priority for row in listed()]) == ([], ["review"])


@pytest.mark.parametrize("resend", [changed, renumbered])
def test_one_film_under_two_people_is_in_doubt_until_a_person_says_whose_it_is(
    settings, database, screening, send, history, doubts, resend
):
    wrong = film()
    send(wrong, resend(wrong, **RIGHT))
    set_dust(settings, database, "W202", "silica")
    assert doubts() == {
        "A201": "worker W201: the same film is also filed under W202",
        "A202": "worker W202: the same film is also filed under W201",
    }
    assert history("W201") == history("W202") == []
    screening("roster settle A201 --worker W202")
    assert (len(history("W201")), len(history("W202")), doubts()) == (0, 1, {})


def test_a_signed_reading_moves_only_on_a_persons_word(screening, send, read, history, doubts):
    wrong = film()
    send(wrong)
    read("A201", "Reader 1", "2/2")
    send(films.rejection_note(wrong), changed(wrong, **RIGHT))
    assert list(doubts()) == ["A201"]
    assert (history("W201"), [each.outcome for each in history("W202")]) == ([], [None])
    [recall] = screening("report recalls --format json")
    assert "identity in doubt" in str(recall)
    with pytest.raises(ScreeningError, match="--patient-id"):
        screening(f"roster settle {wrong.StudyInstanceUID} --worker W202")
    screening(f"roster settle {wrong.StudyInstanceUID} --worker W202 --patient-id W201")
    [study] = history("W202")
    assert (study.outcome, study.signed, doubts()) == ("referral", True, {})
    assert (study.patient_id, study.accession_number) == ("W202", "A202")
    assert screening("worklist --format json") == []


@pytest.mark.parametrize("resend", [changed, renumbered])
def test_a_copy_that_comes_after_settling_joins_the_signed_study_and_survives_an_erasure(
    settings, database, intake, screening, send, read, history, resend
):
    wrong = film()
    right = resend(wrong, **RIGHT)
    set_dust(settings, database, "W202", "silica")
    send(wrong, films.rejection_note(wrong))
    read("A201", "Reader 1", "2/2")
    screening("roster settle A201 --worker W202")
    send(right)
    screening("roster erase W201 --reason asked --yes")
    [study] = history("W202")
    assert (study.signed, study.study_instance_uid) == (True, right.StudyInstanceUID)
    [kept] = settings.home.glob("images/??/*")
    assert intake.files.read(kept.name) == films.encode(right)


def test_a_further_film_in_a_study_that_was_given_to_another_is_in_doubt(screening, send, doubts):
    first = film()
    send(first)
    screening("roster settle A201 --nobody")
    send(film(1, StudyInstanceUID=first.StudyInstanceUID))
    assert "came after" in doubts()["A201"]


def test_a_note_on_quality_asks_for_a_retake_but_hides_no_finding(send, history, doubts):
    poor, sick, expired = (film(seed, PatientID=str(seed)) for seed in range(3))
    send(poor, films.rejection_note(poor, "113001"))
    send(sick, films.rejection_note(sick, "113001"), findings=screened(profusion="2/2"))
    send(expired, films.rejection_note(expired, "113039"))
    found = [history(str(seed))[0] for seed in range(3)]
    assert [Rank(each.rank).priority for each in found] == ["review", "high", "routine"]
    assert ["its quality" in each.reason for each in found] == [True, True, False]
    assert "2/2" in found[1].reason
    assert doubts() == {}


@pytest.mark.parametrize("other", [{"PatientName": "Some^One"}, {"PatientBirthDate": "19800101"}])
def test_a_second_film_with_another_patient_is_in_doubt_until_it_is_corrected(send, doubts, other):
    first = film(PatientBirthDate="19700101")
    second = film(1, PatientBirthDate="19700101", StudyInstanceUID=first.StudyInstanceUID)
    send(first, changed(second, **other))
    assert "between the study's films" in doubts()["A201"]
    send(second)
    assert doubts() == {}


def test_two_names_under_one_id_off_the_roster_show_no_progression(
    screening, send, history, doubts
):
    send(film(PatientName="Lin^Yang", StudyDate="20240101"))
    later = film(1, PatientName="Ling^Yan", AccessionNumber="B")
    send(later, findings=screened(profusion="2/2"))
    assert doubts() == {"B": "worker W201: another study has this ID, and the names differ"}
    assert "progression" not in str(screening("worklist --format json"))
    screening("roster settle B --worker W201")
    assert list(doubts()) == ["A201"]
    screening("roster settle A201 --worker W201")
    send(film(2, PatientName="Ling^Yan", AccessionNumber="C"))
    assert (doubts(), len(history("W201"))) == ({}, 3)
    assert "progression" in history("W201")[1].reason


def test_a_pulled_film_is_a_prior_once_there_is_a_later_one(intake, database, send):
    def fetch(dataset, fetched):
        source = Source("test", "test", jobs.Lane.BACKFILL, fetched=fetched)
        intake.accept(Arrival.of_file(films.encode(dataset)), source)

    send(film(StudyDate="20250101", AccessionNumber="forwarded"))
    send(film(4, StudyDate="20250601", AccessionNumber="last forwarded"))
    fetch(film(1, StudyDate="20200101", AccessionNumber="old"), Fetched.PULLED)
    fetch(film(2, StudyDate="20260101", AccessionNumber="missed"), Fetched.PULLED)
    fetch(film(3, PatientID="W9", AccessionNumber="asked for"), Fetched.PRIOR)
    with database.transaction() as connection:
        rows = connection.execute(study_rows.select().where(IS_PRIOR_ONLY))
        assert {row.accession_number for row in rows} == {"old", "asked for"}


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_priors_from_the_pacs_or_a_disc_are_listed_only_with_a_finding(
    database, screening, tmp_path
):
    paths = [
        films.save(film(seed, PatientID=f"P{seed}"), tmp_path / str(seed)) for seed in range(3)
    ]
    orthanc = Orthanc(tmp_path / "orthanc", free_port())
    try:
        orthanc.store(paths[0])
        screening("pacs pull --since 2026-01-31 --until 2026-01-31 --priors", pacs=orthanc.peer)
    finally:
        orthanc.stop()
    screening(f"ingest --priors {paths[1]} {paths[2]}")
    for profusion in ("0/0", "0/0", "2/2"):
        finish(database, screened(profusion=profusion))
    assert [row["patient_id"] for row in screening("worklist --format json")] == ["P2"]
    assert len(screening("worklist --state all --format json")) == 3


def test_the_pixel_digest_is_the_same_in_another_syntax_and_differs_by_one_pixel():
    plain = films.wrap(films.speckle())
    packed = deepcopy(plain)
    packed.compress(uid.RLELossless)
    touched = films.speckle()
    touched[30, 30] ^= 1
    same, again, other = (
        decode_film(films.encode(each)).pixel_digest()
        for each in (plain, packed, films.wrap(touched))
    )
    assert same == again != other


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("Lin Yang", "Ling^Yan", False),
        ("Lin Gan", "Ling^An", False),
        ("Li Li", "Li^Na", False),
        ("张明华", "张华明", False),
        ("张三", "张^四", False),
        ("张三", "三^张", True),
        ("Xiao Ming Zhang", "ZHANGXIAOMING", True),
        ("O'Brien, Sean", "OBRIEN^SEAN", True),
    ],
)
def test_names_are_compared_by_their_words_and_not_by_their_letters(one, other, alike):
    first, second = (Identity("1", "", name, None) for name in (one, other))
    assert (difference(first, second) is None) == (difference(second, first) is None) == alike


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_worker_finds_the_same_pixels_under_two_people(
    settings, intake, screener, doubts, monkeypatch
):
    first = films.wrap(films.chest(), AccessionNumber="A201")
    for dataset in (first, renumbered(first, **RIGHT)):
        receive(intake, dataset)
    assert doubts() == {}
    worker = BatchWorker(settings)
    monkeypatch.setattr(worker, "screener", lambda: screener)
    while worker.run_batch():
        pass
    worker.database.close()
    assert list(doubts()) == ["A201", "A202"]


def test_a_uid_that_a_device_gives_every_film_puts_no_more_people_in_doubt(send, listed):
    shared = {"SOPInstanceUID": uid.generate_uid()}
    count = evidence.MOST_COPIES + 3
    datasets = [film(number, PatientID=f"W{number}", **shared) for number in range(count)]
    send(*datasets, changed(datasets[-1], PatientID="the same pixels"))
    cleared = {row.patient_id for row in listed() if row.priority == "routine"}
    assert cleared == {f"W{count - 3}", f"W{count - 2}"}
