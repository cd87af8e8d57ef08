"""A clerk's main jobs, in Chromium."""

import pytest
from playwright.sync_api import expect

from screening.dates import today
from tests.browser import assert_accessible
from tests.findings import finish, screened
from tests.office import ROSTER, film, on_the_roster, zipped
from tests.papers import pdf_pages

PRIVATE = ("0041", "0042", "Zhang", "zhang", "A1001", "staff")


def file_of(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def download(page, button):
    with page.expect_download() as started:
        press(page, button)
    assert not any(word in started.value.suggested_filename for word in PRIVATE)
    return started.value.path().read_bytes()


def test_from_the_roster_and_the_films_to_a_letter_and_its_follow_up(
    database, page_as, account_of, read, caplog
):
    page = page_as("clerk")
    urls = []
    page.on("request", lambda request: urls.append(request.url.split("/", 3)[3]))

    def shows(text):
        expect(page.locator("body")).to_contain_text(text)
        if database.embedded:
            assert_accessible(page)

    page.goto("/")
    follow(page, "Roster")
    roster = ROSTER.replace("worker_id", "Pay Ref") + "0043,Wang Wu,31/02/1990,,,,,\n"
    page.get_by_label("A CSV or XLSX file").set_input_files(file_of("staff.csv", roster.encode()))
    press(page, "Preview")
    shows("no column that is known to be the worker's ID")
    page.get_by_label("Pay Ref").select_option("worker_id")
    press(page, "Preview again")
    shows("2 to add, 0 to update, 0 unchanged. Bad rows: 1")
    assert download(page, "Download the bad rows").startswith(b"PK")
    page.get_by_label("phone", exact=True).select_option("mobile")
    expect(page.get_by_role("button", name="Import", exact=True)).to_be_disabled()
    press(page, "Preview again")
    assert on_the_roster(database) == {}
    press(page, "Import")
    shows("2 added")
    assert "0042" in str(pdf_pages(download(page, "Download")))

    follow(page, "Films")
    lost_zeros = film(
        PatientID="41", PatientName="Zhang^San", AccessionNumber="A1001", StudyDate=""
    )
    files = [file_of("Zhang.zip", zipped({"IM1": lost_zeros})), file_of("notes.txt", b"-")]
    page.get_by_label("Files").set_input_files(files)
    press(page, "Upload")
    shows("1 stored, 0 here already, 1 skipped, 0 refused")
    finish(database, screened())
    read("A1001", account_of("reader").name, "1/1")

    follow(page, "Identity")
    shows("the IDs differ in zeros")
    follow(page, "Zhang San")
    shows("What the film says")
    page.get_by_role("row", name="0041").get_by_role("radio").check()
    press(page, "Settle")
    expect(page.get_by_text("No study waits to be settled")).to_be_visible()

    follow(page, "Recalls")
    shows("notification by")
    follow(page, "Workers")
    page.get_by_label("Name, ID or accession number").fill("zhang")
    page.keyboard.press("Enter")
    shows("1970-04-25")
    follow(page, "Zhang San")
    shows("A referral is open")
    assert "DearZhangSan" in str(pdf_pages(download(page, "Download the letter")))
    assert "ZhangSan" in str(pdf_pages(download(page, "ILO form")))
    expect(page.get_by_role("option", name="Cleared")).to_have_count(0)
    page.get_by_label("Event").select_option("notified")
    page.get_by_role("button", name="Record").dblclick()
    expect(page.get_by_text("Still owed: a referral to a specialist")).to_be_visible()
    follow(page, "Recalls")
    follow(page, "Follow-up")
    shows("Worker told")
    expect(page.get_by_role("row", name=f"Worker told {today()} Kim Clerk")).to_have_count(1)

    follow(page, "Overview")
    follow_up = page.locator("section", has_text="What became of them")
    follow_up.get_by_text("The numbers").click()
    expect(follow_up.get_by_role("row", name="Worker told 1")).to_be_visible()
    shows("Days until read")
    follow(page, "Service")
    shows("no worker is able to screen")
    assert not any(word in " ".join([*urls, caplog.text]) for word in PRIVATE)


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
@pytest.mark.parametrize("web_settings", [{"web_upload_mb": 1}])
def test_the_agreement_in_chinese_and_too_large_an_upload(page_as, add, read):
    add(screened(), AccessionNumber="A")
    read("A", "R", "0/0")
    read("A", "S", "1/1")
    read("A", "T", "1/1")
    page = page_as("physician", language="zh")
    page.goto("/overview/agreement")
    bars = page.get_by_role("img", name="医师之间").locator("rect")
    expect(bars).to_have_count(3)
    assert bars.first.bounding_box()["width"] > 100
    assert_accessible(page)

    page.goto("/uploads")
    page.get_by_label("文件", exact=True).set_input_files(file_of("a.dcm", bytes(2**20)))
    expect(page.get_by_role("alert")).to_contain_text("1 MB")
