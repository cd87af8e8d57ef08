"""From triage's maps to outlined large opacities, and to its opinion of the lungs."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from screening.analysis.large_opacities import axes_mm, find_large_opacities, strongest_evidence
from screening.analysis.lungs import Box
from screening.analysis.proving import phantom
from screening.networks.layout import GRID, LEARNT_FINDINGS, OUTLINE_CELLS

LARGE = 1 + LEARNT_FINDINGS.index("large_opacity")
CHEST = phantom()
WHOLE_FILM = Box(0, 0, 1, 1)
WIDTH_MM, HEIGHT_MM = (round(side) for side in CHEST.extent_mm)


def seeing(*ellipses, sureness=6.0):
    """The outputs of a network that sees these ellipses: centre, axes and angle, in mm."""
    film = np.zeros((HEIGHT_MM, WIDTH_MM), np.float32)
    for ellipse in ellipses:
        cv2.ellipse(film, ellipse, 1, cv2.FILLED)

    def log_odds(side):
        covered = cv2.resize(film, (side, side), interpolation=cv2.INTER_AREA)
        return covered * (sureness + 6) - 6

    maps = np.full((1 + len(LEARNT_FINDINGS), GRID, GRID), -6.0, np.float32)
    maps[LARGE] = log_odds(GRID)
    return None, maps, None, log_odds(GRID * OUTLINE_CELLS)[None], None


def found_in(outputs, threshold=-2):
    return find_large_opacities(outputs, CHEST, WHOLE_FILM, threshold)


@given(st.floats(40, 90), st.floats(0.4, 1), st.floats(0, 180))
def test_axes_are_those_of_the_outline_however_it_lies(long_mm, ratio, angle):
    short_mm = max(long_mm * ratio, 25)
    [opacity] = found_in(seeing(((110, 120), (long_mm, short_mm), angle)))
    assert axes_mm(np.array(opacity.outline)) == pytest.approx((long_mm, short_mm), abs=5)
    assert (opacity.x_mm, opacity.y_mm) == pytest.approx((110, 120), abs=3)


def test_each_lung_gets_its_own_opacity():
    both = seeing(((110, 90), (60, 30), 70), ((WIDTH_MM - 110, 90), (40, 30), 0))
    assert sorted(opacity.zone for opacity in found_in(both)) == ["LU", "RU"]


def test_the_threshold_alone_decides_whether_an_opacity_is_reported():
    faint = seeing(((110, 120), (50, 40), 0), sureness=-1.5)
    evidence = strongest_evidence(faint)
    assert found_in(faint, evidence + 0.01) == []
    [opacity] = found_in(faint, evidence - 0.01)
    assert axes_mm(np.array(opacity.outline)) == pytest.approx((50, 40), abs=7)


def test_an_opacity_of_10_mm_or_less_is_not_large():
    outputs = seeing(((110, 120), (7, 7), 0))
    outputs[1][LARGE, 120 * GRID // HEIGHT_MM, 110 * GRID // WIDTH_MM] = 5
    assert strongest_evidence(outputs) > 4
    assert found_in(outputs) == []
