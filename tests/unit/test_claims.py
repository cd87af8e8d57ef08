"""What a header claims is checked against the pixels, and a film in doubt is never cleared."""

import csv
import os
from dataclasses import replace

import cv2
import numpy as np
import pytest

from screening.analysis import staging
from screening.analysis.lungs import find_chests
from screening.analysis.opacities import lung_field
from screening.analysis.opinion import TriageOpinion
from screening.analysis.sides import RIGHT
from screening.imaging.files import decode_film
from screening.rules.priority import concern
from tests import films

PIXELS = films.chest(900)
SPACING = [0.4, 0.4]
ORIENTATIONS = {
    "L\\F": lambda pixels: pixels,
    "R\\F": np.fliplr,
    "L\\H": np.flipud,
    "R\\H": lambda pixels: np.rot90(pixels, 2),
    "F\\R": np.rot90,
    "H\\L": lambda pixels: np.rot90(pixels, -1),
    "F\\L": np.transpose,
    "H\\R": lambda pixels: np.rot90(pixels, 2).T,
}


def dicom(pixels=PIXELS, **elements):
    dataset = films.wrap(np.ascontiguousarray(pixels), **{"PixelSpacing": SPACING} | elements)
    return films.encode(dataset)


@pytest.fixture(scope="module")
def chest_of(screener):
    return lambda content: find_chests([decode_film(content)], screener.unet)[0]


@pytest.fixture(scope="module")
def clean(chest_of):
    return chest_of(dicom())


def reason_if_clear(chest):
    """Why the film would get no stage 0 if the detector saw nothing in it."""
    field = lung_field(chest)
    nothing = np.zeros((1, *(side // 16 for side in field.pixels.shape)), np.float32)
    thresholds = {"profusion_offset": 0.0}
    findings, reason = staging.assess(chest, field, nothing, [], thresholds, TriageOpinion())
    assert findings.stage == (None if reason else "0")
    return reason


def test_an_ordinary_film_is_left_alone_and_can_be_cleared(chest_of, clean):
    assert (clean.corrections, reason_if_clear(clean)) == ((), None)
    png = chest_of(cv2.imencode(".png", PIXELS)[1].tobytes())
    assert (png.corrections, reason_if_clear(png)) == ((), None)


def test_an_outline_of_an_impossible_shape_gives_no_stage(clean):
    sides = clean.sides.copy()
    sides[110:][sides[110:] == RIGHT] = 0
    assert "ends far below" in reason_if_clear(replace(clean, sides=sides))


def test_a_window_that_clips_only_air_and_abdomen_is_kept(chest_of):
    chest = chest_of(dicom(WindowCenter=2100, WindowWidth=3800))
    assert chest.corrections == ()
    np.testing.assert_allclose(chest.film.pixels, ((PIXELS - 200.0) / 3799).clip(0, 1), atol=1e-4)


RAMP = np.arange(4096)
BAD_CURVES = {
    "black lungs": {"WindowCenter": 3072, "WindowWidth": 2047},
    "a white heart": {"WindowCenter": 1200, "WindowWidth": 2400},
    "narrow": {"WindowCenter": 2000, "WindowWidth": 1500},
    "off the data": {"WindowCenter": 40000, "WindowWidth": 100},
    "sigmoid": {"WindowCenter": 3800, "WindowWidth": 1500, "VOILUTFunction": "SIGMOID"},
    "a VOI table with a flat foot": {"VOILUTSequence": films.table(RAMP.clip(2000))},
    "a short modality table": {"ModalityLUTSequence": films.table(RAMP[:2200])},
    "a rescale that misses the window": {
        "RescaleSlope": 1,
        "RescaleIntercept": -2000,
        "WindowCenter": 2048,
        "WindowWidth": 4096,
    },
}


@pytest.mark.parametrize("name", BAD_CURVES)
def test_a_curve_that_hides_the_chest_is_ignored(chest_of, clean, name):
    chest = chest_of(dicom(**BAD_CURVES[name]))
    np.testing.assert_allclose(chest.film.pixels, clean.film.pixels, atol=1e-5)
    [correction] = chest.corrections
    assert "was ignored" in correction
    assert reason_if_clear(chest) is None


def test_also_on_a_film_that_is_inverted_and_turned(chest_of, clean):
    header = {"PhotometricInterpretation": "MONOCHROME1", "PatientOrientation": "F\\L"}
    chest = chest_of(dicom(4095 - PIXELS.T, WindowCenter=1023, WindowWidth=2047, **header))
    np.testing.assert_allclose(chest.film.pixels, clean.film.pixels, atol=1e-5)


@pytest.mark.parametrize("limits", [(2000, 4095), (0, 2600)], ids=["black", "white"])
def test_clipped_pixels_are_never_cleared(chest_of, limits):
    pixels = PIXELS.clip(*limits)
    pixels[5:30, 5:30], pixels[5:30, 40:65] = 0, 4095
    assert "clipped" in reason_if_clear(chest_of(dicom(pixels)))


@pytest.mark.parametrize("mm", [0.02, 0.168, 0.25, 0.6, 1, 25])
def test_a_spacing_that_does_not_fit_an_adult_is_not_believed(chest_of, mm):
    chest = chest_of(dicom(PixelSpacing=[mm, mm], PatientAge="050Y"))
    assert chest.spacing.origin == "estimated"
    assert "PixelSpacing was not believed" in chest.corrections[0]
    assert "spacing does not fit" in reason_if_clear(chest)


def test_small_lungs_are_in_doubt_only_on_a_small_film(chest_of):
    small = {"PixelSpacing": [0.3, 0.3], "PatientAge": "050Y"}
    shrunk = chest_of(dicom(**small))
    assert shrunk.spacing.x_mm == 0.3
    assert "unusually small" in reason_if_clear(shrunk)
    assert reason_if_clear(chest_of(dicom(np.pad(PIXELS, 120), **small))) is None


def test_spacing_is_judged_by_age_and_shape_and_another_may_serve(chest_of):
    small = {"PixelSpacing": [0.2, 0.2]}
    assert chest_of(dicom(**small, PatientAge="003Y")).spacing.x_mm == 0.2
    ageless = chest_of(dicom(**small))
    assert ageless.spacing.origin == "estimated"
    assert "child" in reason_if_clear(ageless)
    assert chest_of(dicom(PixelSpacing=[0.17, 0.4])).spacing.origin == "estimated"
    both = chest_of(dicom(**small, ImagerPixelSpacing=SPACING))
    assert (both.spacing.origin, reason_if_clear(both)) == ("ImagerPixelSpacing", None)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_all_eight_orientations_give_the_patients_sides(chest_of, clean, orientation):
    as_stored = ORIENTATIONS[orientation]
    chest = chest_of(dicom(as_stored(PIXELS), PatientOrientation=orientation))
    assert np.array_equal(chest.film.pixels, clean.film.pixels)
    assert np.array_equal(chest.stored_mask(), as_stored(clean.stored_mask()))
    assert chest.doubts == ()


@pytest.mark.parametrize(
    ("stored", "claimed"), [("L\\F", "R\\F"), ("L\\F", "L\\H"), ("L\\H", "L\\F"), ("R\\F", "L\\F")]
)
def test_the_heart_shows_a_wrong_orientation(chest_of, stored, claimed):
    chest = chest_of(dicom(ORIENTATIONS[stored](PIXELS), PatientOrientation=claimed))
    assert "left and right" in reason_if_clear(chest)


def test_a_frontal_film_that_is_called_lateral_is_not_cleared(chest_of):
    assert "view as LL" in reason_if_clear(chest_of(dicom(ViewPosition="LL")))


def test_a_grey_photograph_is_known_by_the_light_box(chest_of):
    light_box = np.pad((PIXELS >> 4).astype(np.uint8), 60, constant_values=245)
    rows, columns = light_box.shape
    corners = np.float32([[0, 0], [columns, 0], [columns, rows], [0, rows]])
    in_photo = np.float32([[70, 210], [1120, 190], [1160, 1380], [40, 1350]])
    perspective = cv2.getPerspectiveTransform(corners, in_photo)
    photo = cv2.warpPerspective(light_box, perspective, (1200, 1600), borderValue=60)
    chest = chest_of(cv2.imencode(".jpg", photo)[1].tobytes())
    assert "photograph" in reason_if_clear(chest)
    assert "photograph" in chest.corrections[-1]


def wrong_headers(rng, pixels, spacing):
    """One film under a wrong spacing, window, orientation and view, each with its description."""
    # A spacing that is less far off can belong to a smaller or a larger patient.
    factor = rng.choice([rng.uniform(0.2, 0.72), rng.uniform(1.4, 4)])
    stale = [round(mm * factor, 4) for mm in spacing]
    low, high = rng.uniform(-500, 2500), rng.uniform(2500, 5000)
    window = {"WindowCenter": round((low + high) / 2), "WindowWidth": round(high - low)}
    stored, claimed = map(str, rng.choice(list(ORIENTATIONS), 2, replace=False))
    turned_spacing = spacing if stored[0] in "LR" else spacing[::-1]
    view = str(rng.choice(["AP", "LL", "RLD", "", "UNKNOWN"]))
    yield f"spacing x {factor:.2f}", dicom(pixels, PixelSpacing=stale, PatientAge="050Y")
    yield f"window {window}", dicom(pixels, PixelSpacing=spacing, **window)
    yield (
        f"{stored} called {claimed}",
        dicom(
            ORIENTATIONS[stored](pixels), PixelSpacing=turned_spacing, PatientOrientation=claimed
        ),
    )
    yield f"view {view}", dicom(pixels, PixelSpacing=spacing, ViewPosition=view)


def clearances(screener, content):
    findings = screener.screen([decode_film(content)])[0].findings
    dust = findings.pneumoconiosis
    given = {
        "routine": concern(findings).rank.priority == "routine",
        "stage 0": dust is not None and dust.stage == "0",
    }
    return {name for name, holds in given.items() if holds}


def test_no_wrong_header_clears_a_film_with_findings(screener, real_films):
    """SCREENING_TEST_WRONG_HEADERS sets the number of films."""
    with (real_films / "films.csv").open() as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["spacing_x_mm"]]
    sick = [row for row in rows if row["triage"] != "normal" and row["view"] == "PA"]
    count = int(os.environ.get("SCREENING_TEST_WRONG_HEADERS", 2))
    rng = np.random.default_rng(0)
    cleared = []
    for row in rng.choice(sick, count, replace=False):
        pixels = cv2.imread(str(real_films / row["path"]), cv2.IMREAD_GRAYSCALE) * np.uint16(16)
        spacing = [float(row["spacing_y_mm"]), float(row["spacing_x_mm"])]
        allowed = clearances(screener, dicom(pixels, PixelSpacing=spacing))
        for what, content in wrong_headers(rng, pixels, spacing):
            if gained := clearances(screener, content) - allowed:
                cleared.append((row["path"], what, gained))
    assert cleared == []
