"""A reader's and a physician's work, in Chromium."""

import base64
import math
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from screening.analysis.findings import Opacity
from screening.imaging.spacing import Spacing
from screening.programme.signing import opinion_as_cells
from screening.standards.reading import Zone
from screening.store import jobs, readings, results
from tests import films
from tests.browser import assert_accessible
from tests.desks import audited
from tests.findings import FAILED, screened

ONE_DATABASE = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
ROWS, COLUMNS = 240, 200
SPOTS = ((40, 30), (200, 150))
"""The rows and columns of two white spots on the upright film."""
SPOT_PX = 5
HELD_AND_PRESSED_AGAIN = """for (const repeat of [true, false]) {
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "n", bubbles: true, repeat}));
}"""
"""A script, so that no load on the machine can put a pause between the two."""


def upright_film():
    """Noise in 12 bits, with nothing near white but the two spots."""
    pixels = np.random.default_rng(1).integers(400, 2800, (ROWS, COLUMNS), dtype=np.uint16)
    for row, column in SPOTS:
        pixels[row - SPOT_PX : row + SPOT_PX, column - SPOT_PX : column + SPOT_PX] = 4095
    return pixels


def windowed(values, centre=2000, width=3000):
    """DICOM's linear window (PS3.3 C.11.2.1.2), in 8 bits."""
    return (((values - (centre - 0.5)) / (width - 1) + 0.5).clip(0, 1) * 255).round()


def as_dicom(stored, **elements):
    usual = {"PatientID": None, "WindowCenter": 2000, "WindowWidth": 3000, "PixelSpacing": [1, 1]}
    return films.wrap(np.ascontiguousarray(stored), **usual | elements)


def canvas(page, selector="#own-pane .picture"):
    """What a canvas holds once the next frame is drawn."""
    url = page.locator(selector).evaluate(
        "async canvas => { await new Promise(requestAnimationFrame); return canvas.toDataURL(); }"
    )
    content = np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8)
    return cv2.imdecode(content, cv2.IMREAD_UNCHANGED).astype(int)


def greys_at_actual_size(page):
    picture = canvas(page)[..., 0]
    top = math.floor((picture.shape[0] - ROWS) / 2 + 0.5)
    left = math.floor((picture.shape[1] - COLUMNS) / 2 + 0.5)
    return picture[top : top + ROWS, left : left + COLUMNS]


def spots_on(page, pane="own"):
    """The x and y of each white spot in a pane, from the top down."""
    white = (canvas(page, f"#{pane}-pane .picture")[..., 0] > 250).astype(np.uint8)
    return cv2.connectedComponentsWithStats(white)[3][1:] + 0.5


def measure_between_spots(page):
    box = page.locator("#own-pane").bounding_box()
    start, end = spots_on(page) + np.array([box["x"], box["y"]])
    page.keyboard.press("r")
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()
    measures = page.locator("#own-pane .measures")
    expect(measures).not_to_be_empty()
    return measures.inner_text()


def wait_for_film(page):
    page.wait_for_selector("#own-pane .readout:not(:empty)")
    expect(page.locator("#own-pane .notes")).not_to_contain_text("Preview")


def wait_until_armed(page):
    page.wait_for_selector("[data-command=sign][aria-disabled=false]")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def signed(database, study_id):
    with database.transaction() as connection:
        found = readings.of_studies(connection, [study_id])[study_id]
    cells = (opinion_as_cells(each.opinion) for each in found)
    return [{column: cell for column, cell in each.items() if cell} for each in cells]


def test_a_reader_works_through_the_list_by_keyboard(add, database, page_as):
    for number, findings in enumerate((screened(), screened(profusion="1/1"), screened()), start=1):
        add(findings, PatientID=f"W{number}")
    page = page_as("reader")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto("/worklist")
    expect(page.get_by_role("button", name="Read next")).to_be_focused()
    with page.expect_response(re.compile("/films/1.*ahead")):
        press(page, "Enter")
    expect(page.locator(".subject")).to_contain_text("W2")
    assert 1 not in [each["image"] for each in audited(database, "film_viewed")]

    press(page, "1 2 Tab Enter Tab ArrowRight Space Escape 2 1 1 Tab q Tab p Escape")
    press(page, "3 c Escape 4 e m Escape 5 1 1 Tab Tab 1 0")
    expect(page.locator("#summary")).to_contain_text("Stage I (GBZ 70-2015 5.1 a)")
    page.reload()
    expect(page.locator("[name=rm]")).to_have_value("1/0")
    wait_until_armed(page)
    fetched.clear()
    press(page, "Control+Enter")
    expect(page.locator("#messages")).to_contain_text("Signed for W2")
    assert signed(database, 2) == [
        {
            "quality": "2",
            "defects": "underexposed",
            "profusion": "1/1",
            "shape": "q/p",
            "plaques_right": "in_profile calcified",
            "symbols": "em",
            "ru": "1/1",
            "rm": "1/0",
        }
    ]

    wait_until_armed(page)
    assert not [url for url in fetched if "/films/1?" in url], "it was fetched ahead"
    page.keyboard.down("n")
    expect(page.locator(".subject")).to_contain_text("W3")
    wait_until_armed(page)
    page.keyboard.down("n")
    page.keyboard.up("n")
    page.evaluate(HELD_AND_PRESSED_AGAIN)
    expect(page.locator("#messages")).to_contain_text("look at the film first")
    wait_until_armed(page)
    assert signed(database, 1) == [{"quality": "1", "profusion": "0/0"}]
    assert signed(database, 3) == []
    press(page, "n")
    expect(page.locator("#messages")).to_contain_text("Nothing on this list is left")
    assert {each["image"] for each in audited(database, "film_viewed")} == {1, 2, 3}


def test_a_physician_settles_a_dispute_amends_and_withdraws(
    add, database, page_as, account_of, read
):
    add(screened(), PatientID="W1", PatientName="Zhang^San", AccessionNumber="A1")
    add(screened(), PatientID="W2")
    read("A1", account_of("reader").name, "1/1")
    read("A1", account_of("reader", "Dr Wu").name, "0/0")
    page = page_as("physician")
    page.goto("/worklist")
    page.get_by_role("searchbox").fill("zhang")
    press(page, "Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert "zhang" not in page.url
    page.get_by_role("link", name="Zhang San").click()
    page.get_by_text("Other readings: 2").click()
    expect(page.locator("#others")).to_contain_text("ILO 1/1")
    page.select_option("[name=profusion]", "1/2")
    wait_until_armed(page)
    page.get_by_role("button", name="Sign, next").click()
    expect(page.locator(".subject")).to_contain_text("W2")

    sign_button = page.get_by_role("button", name="Sign, next").bounding_box()
    message = page.locator("#messages").bounding_box()
    assert message["x"] + message["width"] <= sign_button["x"]
    press(page, "u")
    expect(page.locator("[name=profusion]")).to_have_value("1/2")
    wait_until_armed(page)
    press(page, "4 t b Control+Enter")
    expect(page.locator("#messages")).to_contain_text("tb (tuberculosis)")
    assert signed(database, 1)[-1] == {"profusion": "1/2", "symbols": "tb"}
    page.get_by_role("button", name="Withdraw").click()
    page.keyboard.type("not this worker\n")
    expect(page.locator("#messages")).to_contain_text("is withdrawn")
    assert len(signed(database, 1)) == 2


@ONE_DATABASE
def test_one_key_signs_no_film_that_has_not_been_displayed(add, database, page_as):
    study = {"StudyInstanceUID": "1.2.3"}
    add(screened(), **study)
    add(screened(), **study)
    broken = films.wrap(films.speckle(), PatientID="W2")
    broken.PixelData = b"\0\0"
    add(FAILED, dataset=broken)
    page = page_as("reader")
    page.expected_statuses = {409, 422}
    waiting = []
    page.route("**/films/2?*", lambda route: waiting.append(route))
    with page.expect_request("**/films/2?*"):
        page.goto("/studies/1")
    page.wait_for_timeout(1100)
    press(page, "n")
    expect(page.locator("#messages")).to_contain_text("look at the film first")
    waiting.pop().continue_()
    wait_until_armed(page)
    press(page, "n")
    expect(page.locator("#own-pane .caption")).to_contain_text("film 1 of 2")
    wait_until_armed(page)
    assert signed(database, 1) == []
    press(page, "n")

    expect(page.locator("#own-pane .state")).to_contain_text("cannot be decoded")
    wait_until_armed(page)
    press(page, "n")
    expect(page.locator("#messages")).to_contain_text("has not been displayed")
    assert_accessible(page)
    assert (len(signed(database, 1)), signed(database, 2)) == (1, [])


@ONE_DATABASE
def test_greys_and_ruler_agree_with_the_file(add, page_as):
    upright = upright_film()

    def put_right(*corrections, spacing=(1, 1, "PixelSpacing")):
        return replace(screened(), corrections=corrections, spacing=Spacing(*spacing))

    # The negative's window is the positive's, seen from the other end.
    negative = {"PhotometricInterpretation": "MONOCHROME1", "WindowCenter": 4096 - 2000}
    square = [
        (as_dicom(upright), put_right()),
        (as_dicom(4095 - upright, **negative), put_right()),
        (as_dicom(np.fliplr(upright), PatientOrientation="R\\F"), put_right("mirrored, as asked")),
        (
            as_dicom(np.rot90(4095 - upright, -1), WindowCenter=4096 - 2000),
            put_right("turned 90 degrees anticlockwise", "inverted from a negative"),
        ),
        (as_dicom(upright), put_right(spacing=(1, 1, "estimated"))),
    ]
    # Not screened, so the header alone says how these lie. Their rows are 1.5 mm apart.
    oblong = [
        as_dicom(upright, PixelSpacing=[1.5, 0.75]),
        as_dicom(4095 - upright.T, PatientOrientation="F\\L", PixelSpacing=[0.75, 1.5], **negative),
    ]
    for dataset, findings in [*square, *((each, None) for each in oblong)]:
        add(findings, dataset=dataset)
    add(None, dataset=as_dicom(upright, PixelSpacing=None))
    down, across = np.subtract(*SPOTS[::-1])
    page = page_as("reader")
    measures = []
    for study_id in range(1, len(square) + len(oblong) + 2):
        page.goto(f"/studies/{study_id}")
        wait_for_film(page)
        is_oblong = len(square) < study_id <= len(square) + len(oblong)
        x_mm, y_mm = (0.75, 1.5) if is_oblong else (1, 1)
        x, y = np.subtract(*spots_on(page)[::-1])
        assert x / y == pytest.approx(across * x_mm / (down * y_mm), rel=0.01)
        measures.append(measure_between_spots(page))
        length = float(re.search(r"[\d.]+", measures[-1])[0])
        assert length == pytest.approx(math.hypot(across * x_mm, down * y_mm), rel=0.005)
        if not is_oblong:
            press(page, "z")
            assert np.abs(greys_at_actual_size(page) - windowed(upright)).max() <= 1
    assert ["estimated" in words for words in measures] == [n == 4 for n in range(len(measures))]
    assert measures[-1].endswith("px (spacing unknown)")

    press(page, "i")
    assert np.abs(greys_at_actual_size(page) - (255 - windowed(upright))).max() <= 1
    press(page, "i t t x")
    assert np.abs(greys_at_actual_size(page) - windowed(np.flipud(upright))).max() <= 1


@ONE_DATABASE
def test_a_narrow_window_shows_steps_that_8_bits_would_lose(add, page_as):
    faint = np.tile(np.arange(COLUMNS, dtype=np.uint16) + 29900, (ROWS, 1))
    faint[0, :2] = 0, 60000
    add(None, dataset=as_dicom(faint, WindowCenter=30000, WindowWidth=60000))
    page = page_as("reader")
    page.goto("/studies/1")
    wait_for_film(page)
    press(page, "z")
    assert len(np.unique(greys_at_actual_size(page)[1])) <= 2
    for _ in range(6):
        page.mouse.move(900, 400)
        page.mouse.down(button="right")
        page.mouse.move(400, 400)
        page.mouse.up(button="right")
    assert len(np.unique(greys_at_actual_size(page)[1])) > COLUMNS * 0.8


@ONE_DATABASE
def test_the_prior_moves_in_step_and_the_marks_start_off(add, database, page_as):
    finer = np.kron(upright_film(), np.ones((4, 4), np.uint16))
    prior = as_dicom(finer, PatientID="W1", StudyDate="20200101")
    add(replace(screened(), spacing=Spacing(0.25, 0.25, "PixelSpacing")), dataset=prior)
    framed = np.pad(upright_film(), ((6, 6), (20, 20)))
    add(None, dataset=as_dicom(np.fliplr(framed), PatientID="W1"))
    row, column = SPOTS[0]
    found = replace(
        screened(large="A"), spacing=Spacing(1, 1, "PixelSpacing"), corrections=("mirrored, so",)
    )
    [job] = jobs.claim(database, "worker", 1)
    with database.writing() as connection:
        opacity = Opacity(column, row, 20, 20, None, Zone.RU)
        results.record(connection, job, found, [opacity], "v1", "worker")
    page = page_as("reader", language="zh")
    page.goto("/studies/2")
    wait_until_armed(page)
    page.wait_for_selector("#beside-pane .readout:not(:empty)")
    expect(page.locator("#beside-pane .notes")).to_be_empty()
    at_first = spots_on(page)
    press(page, "+ ArrowLeft")
    moved = spots_on(page)[0]
    assert np.abs(moved - at_first[0]).max() > 20
    assert np.abs(spots_on(page, "beside")[0] - moved).max() < 2
    press(page, "l ArrowUp")
    assert np.abs(spots_on(page, "beside")[0] - moved).max() < 2
    assert np.abs(spots_on(page)[0] - moved).max() > 20

    def marked():
        blue, _, red, _ = canvas(page, "#own-pane .drawing").transpose(2, 0, 1)
        return (red - blue > 80).astype(np.uint8)

    press(page, "0")
    assert not marked().any()
    press(page, "a")
    expect(page.locator("#own-pane .legend")).not_to_be_empty()
    _, _, boxes, _ = cv2.connectedComponentsWithStats(marked())
    left, top, width, height, _ = max(boxes[1:], key=lambda box: box[3])
    assert np.abs(at_first[0] - (left + width / 2, top + height / 2)).max() < 2
    press(page, "3")
    assert_accessible(page)


@ONE_DATABASE
def test_the_worklist_is_live_and_can_go_blind(add, page_as):
    page = page_as("reader")
    page.clock.install()
    page.goto("/worklist")
    expect(page.locator(".empty")).to_be_visible()
    add(screened(), PatientID="W1")
    add(screened("tuberculosis", urgent=True), PatientID="W2")
    page.clock.fast_forward(10_000)
    expect(page.locator("tbody tr").first).to_contain_text("TB pattern")
    assert_accessible(page)
    page.get_by_role("radio", name="Routine").check()
    expect(page.locator("tbody tr")).to_have_text([re.compile("W1")])
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Read blind").click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("W1"), re.compile("W2")])
    assert "TB" not in page.locator("main").inner_text()
