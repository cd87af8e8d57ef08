"""The film that a reader gets holds the file's own values, put right as screening found."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from screening.errors import UnreadableError
from screening.imaging.files import decode_film
from screening.imaging.pose import Pose
from screening.imaging.presentation import Screened, present
from screening.imaging.radiograph import Margins, ignored
from screening.imaging.spacing import Spacing
from screening.imaging.stored import trimmed
from tests import films

PIXELS = np.random.default_rng(0).integers(0, 4096, (80, 70), dtype=np.uint16)
POSES = st.builds(Pose, st.booleans(), st.integers(0, 3))
SQUARES = (np.arange(4096) ** 2 / 4095).round()


def presented(pixels=PIXELS, screened=None, **elements):
    return present(films.encode(films.wrap(pixels, **elements)), screened)


def greys_of(film):
    greys = film.greys
    values = film.codes * float(greys.slope) + greys.intercept
    shown = np.interp(values, np.linspace(greys.low, greys.high, len(greys.curve)), greys.curve)
    return 1 - shown if greys.is_inverted else shown


def unit(values):
    return (values - values.min()) / np.ptp(values)


@pytest.mark.parametrize(
    "elements",
    [
        {},
        {"WindowCenter": 2000, "WindowWidth": 3000},
        {"WindowCenter": 2048, "WindowWidth": 900, "VOILUTFunction": "SIGMOID"},
        {"WindowCenter": 3000, "WindowWidth": 6000, "RescaleSlope": 2, "RescaleIntercept": -1000},
        {"RescaleSlope": -1, "RescaleIntercept": 4095},
        {"VOILUTSequence": films.table(SQUARES)},
        {"VOILUTSequence": films.table(SQUARES[::2], first=1000)},
        {"ModalityLUTSequence": films.table(SQUARES), "WindowCenter": 2000, "WindowWidth": 3000},
    ],
)
@pytest.mark.parametrize("photometric", ["MONOCHROME2", "MONOCHROME1"])
def test_greys_are_those_that_pydicom_gives(elements, photometric):
    dataset = films.wrap(PIXELS, PhotometricInterpretation=photometric, **elements)
    values = apply_modality_lut(PIXELS, dataset)
    expected = unit(apply_voi_lut(values, dataset).astype(float))
    if photometric == "MONOCHROME1":
        expected = 1 - expected
    assert np.abs(greys_of(present(films.encode(dataset))) - expected).max() < 0.25 / 255


def test_signed_values_keep_every_step():
    signed = PIXELS.astype(np.int16) - 2000
    film = presented(signed)
    assert np.array_equal(film.codes * film.greys.slope + film.greys.intercept, signed)


def test_what_a_window_clips_is_still_there():
    assert np.array_equal(presented(WindowCenter=2000, WindowWidth=2000).codes, PIXELS)


@pytest.mark.parametrize(
    ("width", "screened"), [(20, None), (2000, Screened(None, [ignored("window")]))]
)
def test_a_window_that_hides_the_chest_is_ignored(width, screened):
    film = presented(screened=screened, WindowCenter=2000, WindowWidth=width)
    assert film.ignores_window
    assert np.allclose(greys_of(film), unit(PIXELS))


@pytest.mark.parametrize(
    ("orientation", "as_stored"),
    [
        ("L\\F", lambda upright: upright),
        ("R\\F", np.fliplr),
        ("L\\H", np.flipud),
        ("R\\H", lambda upright: upright[::-1, ::-1]),
        ("F\\L", np.transpose),
        ("H\\L", lambda upright: upright.T[:, ::-1]),
        ("F\\R", lambda upright: upright.T[::-1]),
        ("H\\R", lambda upright: upright.T[::-1, ::-1]),
    ],
)
def test_an_unscreened_film_lies_as_its_header_asks(orientation, as_stored):
    stored = np.ascontiguousarray(as_stored(PIXELS))
    spacing = [2, 3] if stored.shape == PIXELS.shape else [3, 2]
    film = presented(stored, PatientOrientation=orientation, PixelSpacing=spacing)
    assert np.array_equal(film.codes, PIXELS)
    assert film.spacing == Spacing(x_mm=3, y_mm=2, origin="PixelSpacing")


@given(POSES)
def test_margins_move_with_the_film(pose):
    framed = np.pad(PIXELS, ((1, 2), (3, 4)))
    assert pose.moved_margins(Margins(1, 2, 3, 4)) == trimmed(pose.moved(framed))[1]


@pytest.mark.parametrize(
    ("as_stored", "elements"),
    [
        (lambda upright: np.rot90(4095 - upright), {}),
        (np.transpose, {"PatientOrientation": "F\\L"}),
    ],
)
def test_a_screened_film_is_shown_as_the_models_saw_it(screener, as_stored, elements):
    content = films.encode(films.wrap(np.ascontiguousarray(as_stored(films.chest())), **elements))
    [screening] = screener.screen([decode_film(content)])
    findings = screening.findings
    film = present(content, Screened(findings.spacing, findings.corrections))
    assert np.abs(greys_of(film) - unit(films.chest())).max() < 1 / 255
    assert film.spacing == findings.spacing


def test_a_picture_keeps_its_depth():
    film = present(cv2.imencode(".png", PIXELS)[1].tobytes())
    assert np.array_equal(film.codes, PIXELS)
    assert film.spacing is None


def test_a_blank_film_and_a_raw_one_are_shown():
    assert not presented(np.zeros((64, 64), np.uint16)).codes.any()
    assert presented(PresentationIntentType="FOR PROCESSING").is_raw


def test_a_film_that_is_cut_short_says_why():
    with pytest.raises(UnreadableError, match=r"cut short|cannot be decoded"):
        present(films.encode(films.wrap(PIXELS))[:-500])
