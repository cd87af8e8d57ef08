"""Two films of one person: what is marked as changed, and what counts as progression."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from screening.analysis.change import Change, changed_regions
from screening.analysis.registration import register
from screening.analysis.sides import LEFT, MASK_PX
from screening.analysis.sketch import Sketch
from screening.errors import UnreadableError
from screening.evaluation.metrics import dice
from screening.imaging.radiograph import from_bytes, to_bytes
from screening.rules.change import Grading, risen_zones, worsening
from screening.standards.classification import Classification
from screening.standards.reading import Profusion, Zone
from tests.sketches import MASS_AT_MM, chest_sketch, with_mass

PRIOR = chest_sketch()


def taken_again(sketch, degrees=4, zoom=0.94, breath=8, gamma=0.6, equalisation=0.4):
    """The same chest, turned, at another size, after a deeper breath, on another device."""
    x, y = np.meshgrid(*[np.arange(MASK_PX, dtype=np.float32)] * 2)
    turn = cv2.getRotationMatrix2D((120, 135), degrees, 1 / zoom)
    places = cv2.transform(np.dstack([x, y - breath * (y / MASK_PX) ** 2]), turn)
    grey, sides = (
        cv2.remap(image, places, None, method, borderMode=cv2.BORDER_REPLICATE)
        for image, method in ((sketch.grey, cv2.INTER_LINEAR), (sketch.sides, cv2.INTER_NEAREST))
    )
    pixels = from_bytes(grey) ** gamma
    pixels -= equalisation * (cv2.GaussianBlur(pixels, (0, 0), 9) - 0.5)
    return replace(sketch, grey=to_bytes(0.9 * pixels + 0.05 * x / MASK_PX), sides=sides)


@settings(max_examples=15)
@given(
    st.integers(-6, 6),
    st.floats(0.88, 1.04),
    st.integers(-12, 12),
    st.floats(0.5, 1.8),
    st.floats(0, 0.5),
)
def test_pose_breath_and_processing_are_not_marked(degrees, zoom, breath, gamma, equalisation):
    later = taken_again(PRIOR, degrees, zoom, breath, gamma, equalisation)
    registered = register(PRIOR, later)
    assert dice(registered.prior.sides > 0, registered.later.sides > 0) > 0.97
    assert changed_regions(PRIOR, later) == ()


def test_a_new_mass_is_marked_where_it_lies_and_one_that_has_gone_is_clearer():
    [new] = changed_regions(taken_again(PRIOR), with_mass(PRIOR))
    [gone] = changed_regions(taken_again(with_mass(PRIOR)), PRIOR)
    assert (new.change, gone.change) == (Change.DENSER, Change.CLEARER)
    for region in (new, gone):
        corners = np.array(region.outline)
        np.testing.assert_allclose((corners.min(0) + corners.max(0)) / 2, MASS_AT_MM, atol=4)
        np.testing.assert_allclose(np.ptp(corners, axis=0), (28, 28), atol=9)


def test_a_mass_that_was_there_before_is_not_marked():
    assert changed_regions(with_mass(PRIOR), taken_again(with_mass(PRIOR))) == ()


def test_a_new_mass_is_marked_though_the_outline_goes_around_it():
    later = with_mass(PRIOR)
    later = replace(later, sides=later.sides * (later.grey <= PRIOR.grey + 10))
    assert [each.change for each in changed_regions(PRIOR, later)] == [Change.DENSER]


def test_zones_with_more_small_opacities_are_outlined_on_the_patients_side():
    [region] = changed_regions(PRIOR, PRIOR, [Zone.RU, Zone.RM])
    assert region.change == Change.MORE_SMALL_OPACITIES
    assert max(x for x, _ in region.outline) < 0.55 * PRIOR.extent_mm[0]


def test_a_film_with_one_lung_is_not_compared():
    one_lung = replace(PRIOR, sides=PRIOR.sides * (PRIOR.sides == LEFT))
    assert changed_regions(PRIOR, one_lung) is None
    assert changed_regions(one_lung, PRIOR) is None


def test_a_sketch_is_read_back_whole_or_refused():
    content = PRIOR.encoded()
    again = Sketch.decoded(content)
    assert again.extent_mm == PRIOR.extent_mm
    np.testing.assert_array_equal([again.grey, again.sides], [PRIOR.grey, PRIOR.sides])
    in_header = content.replace(b"}", b"{", 1)
    in_pixels = content[:900] + b"junk" + content[904:]
    for damaged in (b"", b"junk", content[:-40], in_header, in_pixels):
        with pytest.raises(UnreadableError):
            Sketch.decoded(damaged)


def grading(profusion="1/1", usual=2.6, **levels):
    by_zone = {zone: levels.get(zone, usual) for zone in Zone}
    return Grading(Classification(profusion=Profusion(profusion)), by_zone)


@pytest.mark.parametrize(
    ("later", "words", "zones"),
    [
        (grading(), None, []),
        (grading(usual=3.3), None, []),
        (grading(RU=3.4, RM=3.4), None, []),
        (grading(RU=3.4, LM=3.4), "possibly more small opacities in RU, LM", ["RU", "LM"]),
        (grading("2/1", RU=5.0), "profusion 1/1 to 2/1", ["RU"]),
        (grading("0/0", usual=0.0), None, []),
    ],
)
def test_a_rise_counts_by_the_standards_or_in_both_lungs(later, words, zones):
    assert (worsening(grading(), later), risen_zones(grading(), later)) == (words, zones)


def test_results_without_levels_are_compared_by_the_standards_alone():
    old = replace(grading(), levels={})
    assert worsening(old, grading(usual=3.4)) is None
    assert worsening(old, grading("2/1")) == "profusion 1/1 to 2/1"
