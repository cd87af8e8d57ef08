"""Rosters and films that are uploaded to the station."""

import io
import re

import cv2
import pytest
from openpyxl import Workbook, load_workbook

from screening.store.counts import read_counts
from tests import films
from tests.office import (
    ROSTER,
    audited,
    field_of,
    film,
    on_the_roster,
    send,
    upload_roster,
    words_of,
    zipped,
)
from tests.servers import wait_until

embedded_only = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
CLERK = "account:Kim Clerk"
BOTH = {"0041": "Zhang San", "0042": "李四"}


@pytest.fixture
def clerk(client_as):
    return client_as("clerk")


def test_nothing_is_stored_until_it_is_confirmed_and_then_only_once(settings, database, clerk):
    preview = upload_roster(clerk)
    assert "2 to add, 0 to update, 0 unchanged. Bad rows: 0" in words_of(preview)
    assert on_the_roster(database) == {}
    stored = [path for path in settings.home.rglob("*") if path.is_file()]
    assert not any(b"Zhang San" in path.read_bytes() for path in stored)

    assert "2 added" in words_of(send(clerk, preview, "/import"))
    assert on_the_roster(database) == BOTH
    assert send(clerk, preview, "/import").status_code == 409
    assert audited(database, "roster_imported") == [(CLERK, "roster_imported")]


@embedded_only
def test_only_the_preview_that_its_own_account_saw_can_be_imported(database, clerk, client_as):
    first = upload_roster(clerk, "worker_id,name\n1,First File")
    second = upload_roster(clerk)
    other = client_as("clerk", "Another Clerk")
    assert "Zhang" not in other.get("/roster/preview", follow_redirects=True).text
    for client, preview in [(clerk, first), (other, second)]:
        for action in ("", "/import", "/bad-rows"):
            assert send(client, preview, action).status_code == 409
    send(clerk, second, "/discard")
    assert send(clerk, second, "/import").status_code == 409
    assert on_the_roster(database) == {}


@embedded_only
def test_a_preview_is_forgotten_when_its_time_is_up(web_app, database, clerk, account_of):
    preview = upload_roster(clerk)
    previews = web_app.extensions["previews"]
    previews.kept_seconds = 0
    send(clerk, preview)
    wait_until(lambda: previews.of(account_of("clerk").id) is None, "the preview to go")
    assert "has expired" in words_of(clerk.get("/roster/preview", follow_redirects=True))


@embedded_only
def test_a_preview_that_another_import_has_outdated_is_shown_anew(database, clerk, client_as):
    preview = upload_roster(clerk)
    admin = client_as("admin")
    send(admin, upload_roster(admin, "worker_id,name\n0041,Someone Else"), "/import")
    anew = send(clerk, preview, "/import")
    assert "nothing was imported" in words_of(anew)
    assert "the names differ: give another person another ID, or let the file" in words_of(anew)
    assert on_the_roster(database) == {"0041": "Someone Else"}
    send(clerk, send(clerk, anew, replace="on"), "/import")
    assert on_the_roster(database) == BOTH


@embedded_only
def test_a_file_that_is_refused_can_be_mended_by_choices(database, clerk):
    text = "一月名单\n卡号;叫法;出生日期;柜号\n0042;李四;03/02/1981;9\n"
    page = upload_roster(clerk, text.encode("gb18030"))
    assert "is not UTF-8 text" in words_of(page)
    page = send(clerk, page, encoding="gb18030")
    assert "no column that is known to be the worker's ID" in words_of(page)
    assert re.findall(r'for="column-\d"><bdi>(.*?)<', page.text) == text.split()[1].split(";")
    assert send(clerk, page, "/import").status_code == 400
    page = send(clerk, page, encoding="gb18030", **{"column-0": "worker_id", "column-1": "name"})
    assert "choose the order of dates" in words_of(page)
    assert "Not read: staff.csv, line 2: column '柜号'" in words_of(page)
    page = send(clerk, page, encoding="gb18030", order="dmy")
    assert "李四 0042 1981-02-03" in words_of(page)
    send(clerk, page, "/import")
    assert on_the_roster(database) == {"0042": "李四"}


@embedded_only
def test_the_bad_rows_come_with_their_workers_other_rows_and_can_be_uploaded(database, clerk):
    rows = [
        "007,<b>Wang</b>,,Mine,,coal,1990,=1+1",
        "007,<b>Wang</b>,,Kiln,,silica,31/02/2001,",
    ]
    preview = upload_roster(clerk, ROSTER + "\n".join(rows))
    download = send(clerk, preview, "/bad-rows")
    assert re.search(r"filename=bad-rows-[\d-]+\.xlsx", download.headers["Content-Disposition"])
    book = load_workbook(io.BytesIO(download.data))
    _, good, bad = book.active.iter_rows()
    assert [cell.value for cell in good[-3:]] == [
        "=1+1",
        "another row of this worker is bad",
        "staff.csv, line 4",
    ]
    assert good[-3].data_type == "s"
    assert "there is no such day" in bad[-2].value
    assert "Bad rows, whose workers were left out: 1" in words_of(send(clerk, preview, "/import"))
    assert on_the_roster(database) == BOTH

    bad[6].value = "2001"
    mended = io.BytesIO()
    book.save(mended)
    preview = upload_roster(clerk, mended.getvalue(), "mended.xlsx")
    assert "<b>" not in preview.text
    assert "Mine, coal 1990-01-01 – now Kiln, silica 2001-01-01" in words_of(preview)  # noqa: RUF001
    assert audited(database, "bad_rows_exported") == [(CLERK, "bad_rows_exported")]


@embedded_only
def test_every_kind_of_bad_row_is_explained_in_chinese(clerk):
    book = Workbook()
    for row in [
        ["工号", "姓名", "出生日期", "接尘开始", "接尘结束"],
        [None, "甲"],
        ["1.1E+17", "乙"],
        ["3", "丙", "03/04/1980"],
        ["4", "丁", "1980-02-30"],
        ["5", "戊", "昨天"],
        ["6", "己", "1800"],
        ["7", "庚", "1980", "1981"],
        ["8", "辛", None, "2010", "2005"],
        ["9", "壬"],
        ["9", "癸"],
        ["10"],
        ["11", "子", "=A2"],
    ]:
        book.active.append(row)
    book.active.title = "表"
    content = io.BytesIO()
    book.save(content)
    clerk.set_cookie("screening_language", "zh")
    text = words_of(upload_roster(clerk, content.getvalue(), "名单"))
    table = text[text.index("有误的行\uff1a11 下载") : text.index("导入后的内容")]
    assert set(re.findall("[A-Za-z_]{2,}", table)) == {"birth_date"}


@embedded_only
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut", b"\xd0\xcf\x11\xe0", b"\0" * 99])
def test_a_file_that_is_no_roster_is_named_with_the_cause(clerk, content):
    page = upload_roster(clerk, content)
    assert re.search(r'role="alert">staff.csv \w+', page.text)
    assert field_of(page, "token")
    assert 'id="import"' not in page.text


def upload_films(client, files, **fields):
    parts = [(io.BytesIO(content), name) for name, content in files]
    response = client.post("/uploads", data={"films": parts, **fields})
    fates = re.findall(r'<bdi>(.*?)</bdi></th>\s*<td><span class="badge.*?>(.*?)<', response.text)
    return response, fates


def test_each_uploaded_file_has_a_result_and_none_is_lost(settings, database, clerk):
    first = film(PatientID="W1")
    disc = {"DICOM/IM1": film(PatientID="W3"), "autorun.inf": "x", "more.zip": zipped({"a": "b"})}
    response, fates = upload_films(
        clerk,
        [
            ("IM0001", first),
            ("IM0001", film(PatientID="W2")),
            ("../../again.dcm", first),
            ("张三.png", cv2.imencode(".png", films.speckle())[1].tobytes()),
            ("destroyed.dcm", b"\0" * 50),
            ("notes.txt", b"hello"),
            ("disc.zip", zipped(disc)),
            ("cut.zip", zipped(disc)[:200]),
            ("hidden.zip", zipped({".a": "b"})),
        ],
    )
    assert fates == [
        ("disc.zip/more.zip", "Refused"),
        ("cut.zip", "Refused"),
        ("notes.txt", "Skipped"),
        ("disc.zip/autorun.inf", "Skipped"),
        ("hidden.zip", "Skipped"),
        ("../../again.dcm", "Here already"),
        *((name, "Stored") for name in ("IM0001", "IM0001", "张三.png", "destroyed.dcm")),
        ("disc.zip/DICOM/IM1", "Stored"),
    ]
    assert "Keep the refused files" in words_of(response)
    assert read_counts(database, settings).pending == 5
    assert audited(database, "received") == [(CLERK, "received")] * 5
    assert list((settings.home / "images" / "spool").iterdir()) == []
    assert "张三.png" in words_of(clerk.get("/conflicts?unlisted=1"))


@embedded_only
def test_priors_are_kept_off_the_worklist(clerk, listed):
    upload_films(clerk, [("old.dcm", film(PatientID="W1"))], priors="on")
    upload_films(clerk, [("new.dcm", film(PatientID="W2"))])
    assert [row.patient_id for row in listed()] == ["W2"]


@embedded_only
@pytest.mark.parametrize("web_settings", [{"minimum_free_mb": 10**12, "web_upload_mb": 1}])
def test_a_full_disk_and_too_much_at_once_are_refused_in_words(settings, database, clerk):
    response, fates = upload_films(clerk, [("a.dcm", film()), ("b.dcm", film())])
    assert fates == [("a.dcm", "Refused"), ("b.dcm", "Refused")]
    assert "the image store has less than" in words_of(response)
    too_much = {"data": bytes(2**20 + 1), "content_type": "multipart/form-data; boundary=x"}
    assert clerk.open("/uploads", method="POST", **too_much).status_code == 413
    assert upload_films(clerk, [])[0].status_code == 422
    assert read_counts(database, settings).received == 0
