import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from screening.analysis import staging, triage
from screening.analysis.findings import Opacity
from screening.analysis.lungs import Chest
from screening.analysis.opacities import lung_field
from screening.analysis.opinion import TriageOpinion
from screening.analysis.overlay import draw_overlay
from screening.analysis.sides import LEFT, RIGHT
from screening.analysis.zones import zone_map
from screening.imaging.files import read_film
from screening.imaging.radiograph import Radiograph
from screening.imaging.spacing import Spacing
from screening.networks import anchors
from screening.networks.layout import KINDS
from screening.rules.priority import concern
from screening.standards.reading import Shape, Zone
from tests import films
from tests.findings import FAILED, NOT_ASSESSED, screened

SIDES = np.zeros((256, 256), np.uint8)
SIDES[30:210, 30:110], SIDES[30:210, 146:226] = RIGHT, LEFT


def assess(level=0.0, large=(), mm=0.35, sides=SIDES, plainly_abnormal=False, **header):
    """Stages a made-up chest, 350 mm wide, in which the detector saw this."""
    side = round(350 / mm)
    film = Radiograph(
        np.zeros((64, 64), np.float32), (side, side), Spacing(mm, mm, "PixelSpacing"), **header
    )
    chest = Chest(film, sides)
    field = lung_field(chest)
    levels = np.zeros((1, *(side // 16 for side in field.pixels.shape)), np.float32) + level
    opacities = [Opacity(0, 0, 30, 18, None, zone) for zone in large] + [
        Opacity(0, 0, 2, 2, Shape.Q, Zone.RU)
    ] * 5
    opinion = TriageOpinion(lungs_are_plainly_abnormal=plainly_abnormal)
    return staging.assess(chest, field, levels, opacities, {"profusion_offset": 0.0}, opinion)


def test_zones_are_thirds_down_to_the_dome_by_the_patients_side():
    sides = SIDES.copy()
    sides[210:240, 30:36] = RIGHT
    zones = zone_map(sides)
    assert zones[[30, 89, 90, 149, 150, 239], 32].tolist() == [1, 1, 2, 2, 3, 3]
    assert zones[[30, 90, 150], 200].tolist() == [4, 5, 6]
    assert np.array_equal(zones > 0, sides > 0)


@pytest.mark.parametrize(
    ("seen", "stage", "flagged", "reason"),
    [
        ({}, "0", False, None),
        ({"level": 1.49}, "0", False, None),
        ({"level": 1.5}, "I", True, None),
        ({"level": 5}, "II", True, None),
        ({"mm": 0.5}, "0", False, None),
        ({"mm": 0.51}, None, False, "too coarse"),
        ({"mm": 0.7, "level": 3}, "I", True, None),
        ({"view": "AP"}, None, False, "AP view"),
        ({"view": "AP", "level": 3}, "I", True, None),
        ({"plainly_abnormal": True}, None, False, "plainly abnormal"),
        ({"plainly_abnormal": True, "level": 3}, "I", True, None),
        ({"age_years": 9, "level": 3}, None, True, "child"),
        ({"sides": SIDES * (SIDES == RIGHT), "age_years": 50}, None, False, "could not be found"),
        ({"sides": np.roll(SIDES, -30, axis=0)}, None, False, "cuts off"),
        ({"large": [Zone.RU]}, None, True, "large opacity in one lung"),
        ({"large": [Zone.RU, Zone.LU]}, "III", True, None),
        ({"large": [Zone.RU], "level": 2}, "III", True, None),
    ],
)
def test_a_weak_film_can_be_flagged_but_never_cleared(seen, stage, flagged, reason):
    findings, why = assess(**seen)
    assert (findings.stage, findings.flagged) == (stage, flagged)
    assert reason in why if reason else why is None


def test_zone_findings_are_in_millimetres():
    findings, _ = assess(level=3, large=[Zone.RU])
    zone_mm2 = 80 * 60 * (350 / 256) ** 2
    assert (findings.profusion, findings.shape, findings.large_opacity) == ("1/1", "q/q", "A")
    assert findings.zones[Zone.RU].count == 5
    assert findings.zones[Zone.RU].k == pytest.approx(
        (0, 20 / zone_mm2, 0, 540 / zone_mm2), rel=0.05
    )
    assert (
        assess(level=0)[0].score
        < assess(level=1)[0].score
        < assess(level=3)[0].score
        < findings.score
    )


@given(
    st.integers(0, 3),
    st.floats(1, 255),
    st.floats(1, 255),
    st.floats(0.5, 2),
    st.floats(0.5, 2),
    st.integers(1, 2),
)
def test_boxes_survive_encoding_and_decoding(level, x, y, wide, tall, kind):
    box = np.array([[x, y, *(anchors.ANCHORS[level, 0] * (wide, tall))]])
    labels, offsets = anchors.encode(box, np.array([kind]), level, 256)
    output = np.concatenate([np.eye(KINDS)[labels] * 40, offsets], -1).transpose(0, 3, 1, 2)
    [found] = anchors.decode(output.reshape(-1, *labels.shape[1:]), level, 0.5)
    assert found.tolist() == pytest.approx([*box[0], 1, kind], abs=1e-3)


def test_suppression_merges_twins_and_has_no_cap():
    spaced = np.array([[x * 10, y * 10, 5, 5, 0.9, 1] for x in range(50) for y in range(50)], float)
    twins = spaced + np.array([1, 0, 0, 0, -0.1, 0])
    assert (
        sorted(anchors.suppress(np.vstack([twins, spaced]), large=False).tolist())
        == spaced.tolist()
    )


def test_a_finding_outside_the_four_classes_is_flagged_but_not_urgent():
    thresholds = {"temperature": 1, "normal_bias": 0, "flagged": 0.3, "urgent": 0.8}
    result = triage.interpret(np.log([0.01, 0.06, 0.02, 0.01, 0.9]), thresholds)
    assert (result.label, result.abnormal, result.flagged, result.urgent) == (
        "normal",
        0.94,
        True,
        False,
    )
    assert result.probabilities == {
        "covid19": 0.1,
        "normal": 0.6,
        "pneumonia": 0.2,
        "tuberculosis": 0.1,
    }


@pytest.mark.parametrize(
    ("findings", "priority", "words"),
    [
        (
            screened("tuberculosis", urgent=True, profusion="1/1"),
            "urgent",
            "small opacities, profusion 1/1; probable TB pattern",
        ),
        (
            screened(large="A"),
            "urgent",
            "large opacity: massive fibrosis, tumour or TB to be excluded",
        ),
        (screened(profusion="1/0", flagged=True), "high", "profusion 1/0; possible abnormality"),
        (screened("pneumonia", flagged=True), "review", "possible pneumonia pattern"),
        (screened(profusion="0/1"), "review", "borderline"),
        (screened(stage=None), "review", "no stage"),
        (NOT_ASSESSED, "review", "not assessed: not a frontal"),
        (FAILED, "review", "failed: damaged"),
        (screened(), "routine", "nothing flagged"),
    ],
)
def test_priorities(findings, priority, words):
    assert concern(findings).rank.priority == priority
    assert words in concern(findings).why


@pytest.fixture
def screen(screener, tmp_path):
    def screen(pixels, **elements):
        path = films.save(
            films.wrap(np.ascontiguousarray(pixels), **elements), tmp_path / "film.dcm"
        )
        return screener.screen([read_film(path)])[0]

    return screen


def test_the_chest_with_large_masses_is_not_routine(screener):
    [result] = screener.screen([read_film(films.sample("RG1_UNCR.dcm"))])
    assert result.findings.status == "screened"
    assert result.findings.spacing.origin == "estimated"
    assert result.findings.triage.flagged
    assert concern(result.findings).rank.priority != "routine"


@pytest.mark.parametrize(
    "pixels",
    [
        films.leg(),
        films.chest()[:, :190],
        films.chest()[230:],
        cv2.resize(films.speckle(), (400, 400)),
        films.speckle(),
    ],
    ids=["leg", "one lung", "lung bases", "clouds", "noise"],
)
def test_the_gate_looks_at_the_pixels_whatever_the_header_says(screen, pixels):
    findings = screen(pixels, BodyPartExamined="CHEST", ViewPosition="PA").findings
    assert (findings.status, findings.triage, findings.pneumoconiosis) == (
        "not_assessed",
        None,
        None,
    )
    assert "chest" in findings.reason


@pytest.mark.parametrize(
    ("turns", "negative"), [(1, False), (2, False), (3, False), (0, True), (1, True)]
)
def test_a_turned_or_negative_film_is_put_right(screen, turns, negative):
    pixels = films.chest()
    upright, odd = screen(pixels), screen(np.rot90(4095 - pixels if negative else pixels, turns))
    assert upright.findings.corrections == ()
    assert len(odd.findings.corrections) == bool(turns) + negative
    assert odd.findings.triage.abnormal == pytest.approx(upright.findings.triage.abnormal, abs=0.01)
    assert np.mean(odd.chest.stored_mask() == np.rot90(upright.chest.stored_mask(), turns)) > 0.999


def test_borders_and_mirroring_change_nothing_but_the_mask(screen):
    plain = screen(films.chest())
    framed = screen(
        np.pad(films.chest()[:, ::-1], ((9, 90), (70, 0))), PatientOrientation=["R", "F"]
    )
    assert (framed.findings.triage, framed.opacities) == (plain.findings.triage, plain.opacities)
    assert np.array_equal(
        framed.chest.stored_mask(), np.pad(plain.chest.stored_mask()[:, ::-1], ((9, 90), (70, 0)))
    )


def test_unequal_spacing_is_measured_in_millimetres(screen):
    pixels = films.chest(900)
    square = screen(pixels, PixelSpacing=[0.4, 0.4])
    squashed = screen(
        cv2.resize(pixels, None, fx=1, fy=0.8, interpolation=cv2.INTER_AREA),
        PixelSpacing=[0.5, 0.4],
    )
    areas = [sum(map(lung_field(each.chest).area_mm2, Zone)) for each in (square, squashed)]
    assert areas[0] == pytest.approx(areas[1], rel=0.03)


@pytest.mark.parametrize(
    ("width", "height", "spacing"),
    [(64, 9000, None), (9000, 64, None), (64, 64, [10, 3]), (900, 70, [1.5, 0.4])],
)
def test_a_chest_of_any_shape_gets_findings_and_pictures(screen, width, height, spacing):
    result = screen(
        cv2.resize(films.chest(), (width, height), interpolation=cv2.INTER_AREA),
        PixelSpacing=spacing,
    )
    assert result.findings.status == "screened"
    assert result.chest.stored_mask().shape == (height, width)
    assert max(draw_overlay(result).shape) in (720, 721)
