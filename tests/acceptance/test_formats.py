"""Users' text stays text in every format, and the page works in Chromium."""

import csv
import io
import json

import cv2
import numpy as np
import pytest
from openpyxl import load_workbook
from playwright.sync_api import expect
from pypdf import PdfReader

from screening.archive.intake import Intake
from screening.settings import Settings
from screening.store.database import Database
from tests.findings import finish, receive, screened

NAMES = ["=1+1", "<script>alert(1)</script>", "[bold]x[/] :smile:", '张三, "老"', "<r>x</r>"]


@pytest.fixture
def filled(site):
    settings = Settings(home=site.home, minimum_free_mb=10)
    intake = Intake(settings, Database(settings))
    intake.database.upgrade()

    def add(findings, **elements):
        receive(intake, SpecificCharacterSet="ISO_IR 192", **elements)
        picture = cv2.imencode(".jpg", np.zeros((9, 9), np.uint8))[1].tobytes()
        intake.files.keep_overlay(finish(intake.database, findings).digest, "v1", picture)

    for number, name in enumerate(NAMES):
        add(screened(profusion="1/2"), PatientName=name, PatientID=f"00{number}")
    yield add
    intake.database.engine.dispose()


def test_text_stays_text(site, filled, tmp_path):
    assert [row["patient_name"] for row in site.worklist()] == NAMES
    sheet = list(csv.DictReader(io.StringIO(site.run("worklist", "--format", "csv").stdout)))
    assert [row["patient_name"] for row in sheet] == ["'=1+1", *NAMES[1:]]
    assert [sheet[0][name] for name in ("patient_id", "zone_RU", "normal", "stage")] == [
        "000",
        "1/2",
        "0.7",
        "0",
    ]
    for suffix in ("txt", "xlsx", "pdf", "csv"):
        site.run("worklist", "--output", tmp_path / f"list.{suffix}")
    cells = [row[1:3] for row in list(load_workbook(tmp_path / "list.xlsx").active.rows)[1:]]
    assert [(a.value, b.value.strip(), b.data_type) for a, b in cells] == [
        (f"00{n}", s, "s") for n, s in enumerate(NAMES)
    ]
    printed = PdfReader(tmp_path / "list.pdf").pages[0].extract_text()
    for text in ((tmp_path / "list.txt").read_text(), printed):
        assert all(name in text for name in NAMES)
        assert "a reader reads every film" in text
    refusal = site.run(
        "reading", "import", tmp_path / "list.csv", "--reader", "Reader 1", code=1
    ).stderr
    assert "the models' own" in refusal


def test_every_report_in_every_format_even_when_empty(site, tmp_path):
    commands = (
        "worklist",
        "report recalls",
        "report employer",
        "report quality",
        "reading export",
        "roster conflicts",
    )
    for command, suffix in zip(
        commands, ("html", "pdf", "xlsx", "txt", "csv", "json"), strict=True
    ):
        site.run(*command.split(), "--output", tmp_path / f"empty.{suffix}")
        assert (tmp_path / f"empty.{suffix}").stat().st_size
    assert json.loads((tmp_path / "empty.json").read_text()) == site.worklist() == []


def test_the_page_in_chromium(site, filled, tmp_path, browser):
    filled(screened(), PatientID="000", PatientName="=1+1", StudyDate="20200101")
    for number in range(200):
        filled(screened(), PatientID=f"W{number}", PatientName=f"Worker {number}")
    site.run("worklist", "--output", tmp_path / "list.html")
    with browser.new_page() as page:
        events = []
        for name in ("dialog", "pageerror", "console"):
            page.on(name, lambda event: events.append(event))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or events.append(request),
        )
        page.goto((tmp_path / "list.html").as_uri())
        names = page.locator("tbody bdi")
        shown = page.locator("tbody tr:visible")
        assert names.all_text_contents()[:5] == NAMES
        assert (shown.count(), shown.first.locator("figure").all_text_contents()) == (
            200,
            ["2020-01-01", "2026-01-31"],
        )

        shown.first.locator(".films").click()
        assert shown.first.locator("img").first.bounding_box()["width"] > 500
        shown.first.locator(".films").click()
        page.get_by_role("searchbox").fill("张三")
        expect(names).to_have_text([NAMES[3]])
        page.get_by_role("searchbox").fill("worker w19")
        for first in ("Worker 19", "Worker 199"):
            page.get_by_role("button", name="Worker").click()
            expect(names.first).to_have_text(first)
        page.get_by_role("searchbox").fill("")
        printed = "".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages)
        assert printed.count("Suggested") == 206
        page.get_by_role("button", name="Show the rest").click()
        assert (shown.count(), events) == (206, [])
