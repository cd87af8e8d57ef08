from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from screening.analysis.opacities import LungField
from screening.analysis.staging import calibrated, profusion_at
from screening.evaluation.grades import disagreement, zone_bounds
from screening.evaluation.metrics import weighted_kappa
from screening.evaluation.opacity_thresholds import Signs, fit_to_grades
from screening.evaluation.stage_figures import paper_stage
from screening.networks.anchors import MM_PER_PX
from screening.standards.classification import Classification
from screening.standards.reading import Profusion, Shape, Zone, ZoneGrade
from screening.training.losses import zone_loss
from screening.training.simulator import beads, disease, lesions
from screening.training.simulator.cases import Order, simulate_case
from screening.training.simulator.masses import dense_disease
from screening.training.simulator.nodules import lung_depth_mm
from tests.findings import screened

ZONES = np.zeros((192, 224), np.uint8)
for number in range(6):
    side, third = divmod(number, 3)
    top, left = 6 + third * 60, 8 + side * 124
    ZONES[top : top + 60, left : left + 84] = number + 1
FIELD = LungField(np.full((768, 896), 0.3, np.float32), ZONES, 0, 0)
DEPTH = lung_depth_mm(ZONES, 4 * MM_PER_PX)
GENERATORS = pytest.mark.parametrize(
    "render", [disease.render, beads.render], ids=["training", "second"]
)


def graded(levels):
    grades = [ZoneGrade(profusion_at(level)) for level in levels]
    return Classification(zones=dict(zip(Zone, grades, strict=True)))


@GENERATORS
@pytest.mark.parametrize("shape", Shape)
def test_disease_is_painted_in_the_ordered_zones_and_grows_with_profusion(render, shape):
    def mottle(profusion, seed):
        order = Order(profusion, shape, (Zone.RU, Zone.LU))
        painted, truth = simulate_case(np.random.default_rng(seed), FIELD, DEPTH, order, render)
        assert (truth.profusion, truth.stage) == (profusion, "I")
        assert truth.zones[Zone.RL].profusion == "0/0"
        assert painted.pixels[560:].std() < 1e-3
        return painted.pixels[80:220, 120:280].std()

    light = sum(mottle(Profusion.P1_0, seed) for seed in range(3))
    heavy = sum(mottle(Profusion.P3_3, seed) for seed in range(3))
    assert 0 < 1.5 * light < heavy


@GENERATORS
@pytest.mark.parametrize("category", "ABC")
def test_large_opacities_are_of_the_ordered_category_and_lie_in_their_boxes(render, category):
    order = Order(Profusion.P0_0, large_opacity=category)
    painted, truth = simulate_case(np.random.default_rng(1), FIELD, DEPTH, order, render)
    assert (truth.large_opacity, len(painted.boxes)) == (category, 1 if category == "A" else 2)
    assert all(painted.pixels[int(y), int(x)] > 0.35 for x, y, *_ in painted.boxes)


def test_contracted_fibrosis_is_a_thin_band_in_darker_lung():
    def painted_as(form, seed):
        order = Order(Profusion.P0_0, large_opacity="A", mass_form=form)
        return simulate_case(np.random.default_rng(seed), FIELD, DEPTH, order)

    def slimness(form):
        sizes = [painted_as(form, seed)[1].largest_mm for seed in range(5)]
        return np.mean([short_mm / long_mm for long_mm, short_mm in sizes])

    assert slimness("contracted") < slimness("tumour") - 0.1
    assert painted_as("contracted", 0)[0].pixels.min() < 0.29
    assert painted_as("tumour", 0)[0].pixels.min() == pytest.approx(0.3, abs=1e-3)


def test_coalescing_disease_whitens_the_lungs_and_plaques_spare_the_apices():
    def pixels(profusion, **extras):
        order = Order(profusion, Shape.Q, **extras)
        return simulate_case(np.random.default_rng(0), FIELD, DEPTH, order)[0].pixels

    assert pixels(Profusion.P3_3, coalescing=True).mean() > pixels(Profusion.P3_3).mean() + 0.02
    plaques = pixels(Profusion.P0_0, plaques=True) - 0.3
    assert plaques.max() > 0.03
    assert plaques[:80].max() < 1e-3


def test_aggregation_makes_stage_three_of_category_three():
    orders = [
        Order(Profusion.P3_3, Shape.R, aggregation=aggregation) for aggregation in (False, True)
    ]
    cases = [simulate_case(np.random.default_rng(0), FIELD, DEPTH, order) for order in orders]
    assert [truth.stage for _, truth in cases] == ["II", "III"]
    assert cases[1][0].pixels.mean() > cases[0][0].pixels.mean()


@pytest.mark.parametrize(
    "lesion",
    [lesions.tuberculosis, lesions.consolidation, lesions.effusion, dense_disease],
)
def test_triages_lesions_are_visible_and_inside_the_lungs(lesion):
    rng = np.random.default_rng(0)
    lungs = (ZONES > 0).astype(np.uint8)
    for _ in range(12):
        thickness_mm = lesion(rng, lungs, 1.4)
        assert thickness_mm.max() > 4 > 10 * np.abs(thickness_mm[:, 106:118]).max()


@given(st.lists(st.floats(0, 10), min_size=6, max_size=6))
def test_levels_agree_with_their_own_grades_and_bounds_are_never_crossed(levels):
    whole = graded(levels).completed()
    assert disagreement(np.array(levels), zone_bounds(whole, levels)) == 0
    for given_alone in (replace(whole, zones={}), Classification(stage=whole.stage)):
        low, high = zone_bounds(given_alone, levels).T
        assert (low <= high).all()


def test_the_zone_loss_pushes_only_the_worse_half_of_a_zone_towards_the_readers_grade():
    levels = torch.tensor([[[0.0, 1.0, 2.0, 3.0, 9.0]]], requires_grad=True)
    zone = torch.tensor([[[True] * 4 + [False]]])
    assert zone_loss(levels, zone, torch.tensor([[2.0, 3.0]])) == 0
    zone_loss(levels, zone, torch.tensor([[5.0, 6.0]])).backward()
    assert levels.grad.sign().tolist() == [[[0, 0, -1, -1, 0]]]


@pytest.mark.parametrize("stages_alone", [False, True])
def test_fitting_follows_a_reader_who_grades_higher(stages_alone):
    rng = np.random.default_rng(0)
    earlier = {"profusion_offset": 2.0}
    levels = rng.uniform(0, 9, (300, 1)) + rng.normal(0, 0.7, (300, 6))
    readings = [graded(row - 0.3 + rng.normal(0, 0.3, 6)).completed() for row in levels]
    seen = [
        (Signs(row, 0), Classification(stage=r.stage) if stages_alone else r)
        for row, r in zip(levels, readings, strict=True)
    ]
    fitted = fit_to_grades(seen[:100], earlier, move_offset=True)

    def kappa(thresholds):
        stages = [
            graded(row).completed().stage.number for row in calibrated(levels[100:], thresholds)
        ]
        return weighted_kappa(stages, [reading.stage.number for reading in readings[100:]])

    assert fitted["profusion_offset"] == pytest.approx(0.3, abs=0.4)
    assert kappa(fitted) > max(kappa(earlier) + 0.1, 0.9)


@given(st.lists(st.floats(-1, 11), min_size=6, max_size=6), st.floats(0, 3), st.floats(0.5, 2))
def test_the_offset_alone_decides_whether_a_film_reaches_1_0_and_no_zone_changes_places(
    levels, offset, scale
):
    reported = calibrated(np.array(levels), {"profusion_offset": offset, "profusion_scale": scale})
    assert (reported.max() >= 1.5) == (max(levels) - offset >= 1.5)
    assert (np.diff(reported[np.argsort(levels)]) >= -1e-9).all()


def test_disease_that_the_model_cannot_see_does_not_make_calibration_flag_the_healthy():
    seen = [
        (Signs(np.full(6, 0.3), 0), graded([level] * 6).completed())
        for level in [0] * 10 + [4] * 90
    ]
    fitted = fit_to_grades(seen, {"profusion_offset": 1.0}, move_offset=True)
    assert calibrated(np.full(6, 0.3), fitted).max() < 1.5


def test_weighted_kappa_against_its_definition():
    first, second = np.random.default_rng(0).integers(0, 4, (2, 50))
    by_chance = np.mean((first[:, None] - second) ** 2)
    assert weighted_kappa(first, second) == pytest.approx(
        1 - np.mean((first - second) ** 2) / by_chance
    )


def test_the_papers_rule_takes_size_for_profusion_and_wants_a_zone_filled():
    dust = screened(profusion="3/3").pneumoconiosis
    stages = [
        paper_stage(
            replace(dust, zones={zone: replace(found, k=k) for zone, found in dust.zones.items()})
        )
        for k in ((0.6, 0.6, 0.6, 0), (0.7, 0, 0, 0), (0, 0.7, 0, 0))
    ]
    assert stages == ["0", "I", "II"]
