"""The lungs' outline stops at the diaphragm, and one of an impossible shape is said to be so."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from screening.analysis import outline
from screening.analysis.lungs import find_chests
from screening.analysis.sides import LEFT, MASK_PX, RIGHT, lung_sides
from screening.imaging.radiograph import Radiograph

FILM_MM = (380, 380)
SURE = 9.0
UNSURE = 1.0
RIGHT_LUNG = ((80, 100), (36, 72))
LEFT_LUNG = ((176, 102), (34, 74))
STOMACH = ((182, 200), (24, 30))


def ellipses(*shapes):
    mask = np.zeros((MASK_PX, MASK_PX), np.uint8)
    for centre, radii in shapes:
        cv2.ellipse(mask, centre, radii, 0, 0, 360, 1, cv2.FILLED)
    return mask


def sides_of(right=(RIGHT_LUNG,), left=(LEFT_LUNG,)):
    return np.maximum(RIGHT * ellipses(*right), LEFT * ellipses(*left))


def logits_of(sides, unsure=()):
    """The U-Net's maps for these lungs. The left one may have parts that it is unsure of."""
    right, left = (np.where(sides == side, SURE, -SURE) for side in (RIGHT, LEFT))
    left[(ellipses(*unsure) > 0) & (sides == 0)] = UNSURE
    return np.array([right, left], np.float32)


class ScriptedUNet:
    """Gives one pair of maps at its first call, and another for every second look."""

    def __init__(self, first, later):
        self.thresholds = {"frontal": 0.5}
        self.maps = [first, later[::-1, :, ::-1], later, later]
        self.images_seen = 0

    def __call__(self, images):
        maps = self.maps[self.images_seen :][: len(images)]
        self.images_seen += len(images)
        return [(each, np.array([9.0, 0, 0, 0, 0]), np.array(-9.0)) for each in maps]


def found_by(unet):
    pixels = np.random.default_rng(0).random((MASK_PX, MASK_PX), np.float32)
    return find_chests([Radiograph(pixels, pixels.shape)], unet)[0]


def test_an_ordinary_outline_gets_one_look_and_is_left_as_it_is():
    unet = ScriptedUNet(logits_of(sides_of()), logits_of(sides_of(left=())))
    chest = found_by(unet)
    assert (unet.images_seen, chest.shape_fault) == (1, None)
    np.testing.assert_array_equal(chest.sides, sides_of())


def test_an_outline_that_runs_down_the_abdomen_is_cut_back_to_what_other_looks_confirm():
    first = logits_of(sides_of(), unsure=[((180, 180), (26, 60))])
    chest = found_by(ScriptedUNet(first, logits_of(sides_of())))
    assert lung_sides(first)[230].any()
    assert not chest.sides[180:].any()
    assert (chest.sides[sides_of() > 0] > 0).all()


def test_a_low_base_that_other_looks_confirm_is_kept():
    first = logits_of(sides_of(), unsure=[((180, 160), (30, 50))])
    unet = ScriptedUNet(first, first)
    np.testing.assert_array_equal(found_by(unet).sides, lung_sides(first))
    assert unet.images_seen == 4


@pytest.mark.parametrize("dense", [np.s_[20:70], np.s_[80:120, 185:], np.s_[70:]])
def test_a_mass_or_a_dense_lung_that_other_looks_dispute_stays_in(dense):
    aerated = sides_of()
    aerated[dense][aerated[dense] == LEFT] = 0
    looks = [logits_of(sides_of()), logits_of(aerated)]
    np.testing.assert_array_equal(outline.without_overhangs(sides_of(), looks), sides_of())


@pytest.mark.parametrize("gas", [STOMACH, ((182, 220), (24, 26))])
@pytest.mark.parametrize("mirrored", [False, True])
def test_gas_below_a_neck_is_cut_off_however_sure_the_network_is(gas, mirrored):
    sides = sides_of(left=(LEFT_LUNG, gas))
    sides[170:180, :176] = 0
    sides[170:180, 186:] = 0
    if mirrored:
        sides = np.array([0, LEFT, RIGHT], np.uint8)[sides[:, ::-1]]
    chest = found_by(ScriptedUNet(logits_of(sides), logits_of(sides)))
    assert not chest.sides[182:].any()
    np.testing.assert_array_equal(chest.sides[:165], sides[:165])


def test_the_base_below_the_hearts_notch_is_kept_beside_an_effusion():
    sides = sides_of(right=[((80, 75), (36, 47))])
    sides[115:135, 140:184] = 0
    np.testing.assert_array_equal(outline.without_gas(sides), sides)


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        (
            {"left": [((160, 80), (20, 50)), ((232, 200), (20, 40))]},
            "left lung's outline is ragged",
        ),
        ({"right": [((176, 100), (34, 72))], "left": [((80, 100), (34, 72))]}, "cross"),
        ({"right": [((40, 100), (16, 72))], "left": [((150, 100), (80, 72))]}, "far wider"),
        ({"left": [((176, 130), (34, 46))]}, "begins far below"),
        ({"left": [((176, 140), (34, 112))]}, "ends far below"),
        ({"right": [((95, 128), (28, 110))], "left": [((160, 128), (28, 110))]}, "too long"),
    ],
)
def test_an_impossible_shape_is_named(shapes, words):
    assert words in outline.shape_fault(sides_of(**shapes), FILM_MM)


@pytest.mark.parametrize(
    "shapes", [{}, {"left": ()}, {"right": ()}, {"right": [((80, 82), (36, 54))]}]
)
def test_one_lung_alone_or_an_effusion_is_a_possible_shape(shapes):
    assert outline.shape_fault(sides_of(**shapes), FILM_MM) is None


PLACES = st.tuples(st.integers(0, MASK_PX), st.integers(0, MASK_PX))
BLOBS = st.lists(st.tuples(PLACES, st.tuples(st.integers(0, 90), st.integers(0, 90))), max_size=3)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(BLOBS, BLOBS, BLOBS)
def test_trimming_adds_nothing_and_loses_no_lung(right, left, other_left):
    sides = sides_of(right, left)
    looks = [logits_of(sides), logits_of(sides_of(right, other_left))]
    trimmed = outline.without_gas(outline.without_overhangs(sides, looks))
    assert ((trimmed == sides) | (trimmed == 0)).all()
    assert set(np.unique(trimmed)) >= set(np.unique(sides))
    outline.shape_fault(trimmed, FILM_MM)
