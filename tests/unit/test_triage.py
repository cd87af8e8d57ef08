"""The shipped kind of AMFNet: what it sees, what it learns from, and what it tells a reader."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import default_collate

from screening.analysis import places
from screening.analysis.findings import Findings, NamedFinding
from screening.analysis.lungs import Box
from screening.analysis.proving import phantom
from screening.analysis.triage import interpret
from screening.analysis.triage_input import chest_as_patches, lung_mask
from screening.evaluation.comparison import VersionComparison
from screening.evaluation.dataset import Example, Mark
from screening.evaluation.triage_thresholds import OperatingPoint, at_operating_point, fit_naming
from screening.imaging.radiograph import to_bytes
from screening.networks import layout
from screening.networks.dino_amfnet import DinoAMFNet
from screening.networks.layout import GRID, LEARNT_FINDINGS, NAMED_FINDINGS, PATCH_PX
from screening.networks.patch_head import PatchHead, soft_maximum
from screening.rules.priority import as_record, concern
from screening.standards.reading import Zone
from screening.training.triage.films import CONTEXT, CONTEXT_PX, MASK_PX, KeptChest, are_one_sided
from screening.training.triage.losses import Emphasis, patch_loss
from screening.training.triage.targets import finding_targets
from screening.training.triage.views import Mix, Views
from tests.findings import screened

THRESHOLDS = {"temperature": 1.0, "normal_bias": 0.0, "flagged": 0.5, "urgent": 0.6}


def as_input(image):
    return torch.from_numpy(image).permute(2, 0, 1)[None].clone()


def test_every_lung_patch_is_pooled_and_the_corners_are_unseen():
    chest = phantom()
    roles = chest_as_patches(chest)[::PATCH_PX, ::PATCH_PX, 1]
    lungs = lung_mask(chest, chest.box.grown(0.07), GRID)
    assert np.count_nonzero(roles) == layout.seen_count(GRID)
    assert set(roles[lungs > 0.5]) == {layout.POOLED}
    assert roles[GRID // 2, GRID // 2] == layout.POOLED
    assert not roles[[0, 0, -1, -1], [0, -1, 0, -1]].any()


def test_dinov2_cannot_see_lettering_outside_the_chest():
    torch.manual_seed(0)
    network = DinoAMFNet(["dinov2"]).eval()
    plain = as_input(chest_as_patches(phantom()))
    lettered = plain.clone()
    lettered[0, 0, :PATCH_PX, :PATCH_PX] = 4
    spotted = plain.clone()
    spotted[0, 0, 140:154, 70:84] = 4
    with torch.no_grad():
        logits = [network(image)[0] for image in (plain, lettered, spotted)]
    assert torch.equal(logits[0], logits[1])
    assert not torch.equal(logits[0], logits[2])


def test_there_is_no_covid_without_consolidation():
    torch.manual_seed(0)
    head = PatchHead([8]).eval()
    features = torch.randn(1, 9, GRID, GRID)
    features[:, -1] = layout.POOLED
    labels = []
    with torch.no_grad():
        head.film_bias[0] = 20
        head.kinds[-1].bias[layout.COVID19] = 4
        for consolidation in (20, -5):
            head.film_bias[1 + LEARNT_FINDINGS.index("consolidation")] = consolidation
            labels.append(interpret(head(features)[0][0].numpy(), THRESHOLDS).label)
    assert labels[0] == "covid19"
    assert labels[1] != "covid19"


@pytest.mark.parametrize(
    ("label", "listed", "boxed", "expected"),
    [
        ("normal", "No Finding", None, [0, 0, 0, 0, 0, 0]),
        ("other", "Nodule|Effusion", None, [1, 1, 0, 0, 0, 0]),
        ("other", "Infiltration", "Pneumothorax", [0, 0, 1, 0, -1, 0]),
        ("other", "", None, [-1, -1, -1, -1, -1, 0]),
        ("covid19", "COVID-19, ARDS", None, [-1, -1, -1, -1, 1, 0]),
        ("tuberculosis", "Active TB", None, [-1, -1, -1, -1, -1, 1]),
    ],
)
def test_a_finding_is_absent_only_where_the_data_says_so(label, listed, boxed, expected):
    marks = (Mark(boxed, 0, 0, 9, 9),) if boxed else ()
    example = Example(Path(), "train", label, cells={"findings": listed}, marks=marks)
    assert finding_targets(example)[: len(NAMED_FINDINGS)].tolist() == expected


@pytest.mark.parametrize(
    ("label", "listed", "expected"),
    [
        ("other", "Mass|Effusion", 1),
        ("other", "Nodule", -1),
        ("other", "Effusion", 0),
        ("covid19", "COVID-19", 0),
        ("tuberculosis", "", -1),
    ],
)
def test_only_a_mass_is_surely_a_large_opacity(label, listed, expected):
    example = Example(Path(), "train", label, cells={"findings": listed})
    assert finding_targets(example)[LEARNT_FINDINGS.index("large_opacity")] == expected


def test_a_source_is_one_sided_for_each_age_group_apart():
    kinds = [("tb alone", "tuberculosis", False), ("mixed", "normal", True)]
    kinds += [("mixed", "pneumonia", True), ("mixed", "covid19", False)]
    examples = [Example(Path(), "train", label, source, child) for source, label, child in kinds]
    assert are_one_sided(examples).tolist() == [True, False, False, True]


def with_one_lesion(label="other", finding="mass"):
    chest = phantom()
    context = chest.box.grown(CONTEXT)
    grey = np.full((CONTEXT_PX, CONTEXT_PX), 60, np.uint8)
    grey[120:160, 88:128] = 220
    box = np.zeros((MASK_PX, MASK_PX), np.uint8)
    box[30:40, 22:32] = 255
    lungs = to_bytes(lung_mask(chest, context, MASK_PX))
    return KeptChest(Example(Path(), "train", label), grey, lungs, {finding: box}, 1)


def test_a_boxed_tb_film_teaches_that_the_rest_of_its_lungs_is_healthy():
    views = Views([with_one_lesion("tuberculosis", "tuberculosis")], Mix(0, 0, 1))
    batch = default_collate([views.draw(np.random.default_rng(0))])
    is_lesion = batch["places"][:, :1] > 0

    def loss_of_films(level_elsewhere):
        maps = torch.where(is_lesion, 3.0, level_elsewhere).expand(
            1, 1 + len(LEARNT_FINDINGS), -1, -1
        )
        abnormal = soft_maximum(maps, maps > -20)[:, :1] + 3.5
        logits = abnormal * torch.tensor([1, 0, 1, 1, 1])
        others = (torch.zeros(1, len(LEARNT_FINDINGS)), batch["large"][None], batch["levels"][None])
        losses = [
            patch_loss((logits, maps, *others), batch, Emphasis(weight, 0, 0, 0, 0))
            for weight in (1, 0)
        ]
        return losses[0] - losses[1]

    assert loss_of_films(-8.0) < loss_of_films(-3.0) - 0.3


@pytest.mark.parametrize("seed", range(12))
def test_twins_show_one_painted_lesion_in_two_ways(seed):
    healthy = replace(with_one_lesion("normal"), boxes={})
    _, (first, second) = Views([healthy], Mix(0, 1, 0)).draw_twins(np.random.default_rng(seed))
    assert first["label"] == second["label"] != layout.NORMAL
    assert np.array_equal(first["findings"], second["findings"])
    assert first["places"][0].any()
    assert not np.array_equal(first["image"], second["image"])
    if first["findings"][LEARNT_FINDINGS.index("large_opacity")] == 1:
        assert first["large"].max() > 0.5 > first["large"][first["large"] >= 0].min()


@pytest.mark.parametrize("seed", range(6))
def test_a_box_follows_its_lesion_into_every_view(seed):
    view = Views([with_one_lesion()], Mix(0, 0, 1)).draw(np.random.default_rng(seed))
    brightness = view["image"][..., 0].reshape(GRID, PATCH_PX, GRID, PATCH_PX).mean((1, 3))
    inner = brightness[2:-2, 2:-2].argmax()
    assert view["places"][0, 2:-2, 2:-2].ravel()[inner] == 1
    assert np.array_equal(view["places"][0], view["places"][1])


def test_a_finding_is_named_in_the_zone_of_its_own_peak():
    chest = phantom()
    maps = np.zeros((1 + len(LEARNT_FINDINGS), 16, 16))
    maps[1, 3, 4] = 1
    maps[2, 14, 12] = 1
    logits = np.array([1.0, 3.0, 9.0, -0.5, -2.0, 0.0])
    thresholds = {"named_mass": 0, "named_effusion": 0, "named_fibrosis": 0}
    thresholds["named_consolidation"] = -3
    found = places.named_findings((None, maps, logits), chest, Box(0, 0, 1, 1), thresholds)
    assert [(each.name, each.zone) for each in found] == [("effusion", "LL"), ("mass", "RU")]
    assert found[1].x_mm == pytest.approx(4.5 / 16 * chest.extent_mm[0], abs=0.1)


def with_findings(findings, *named):
    placed = tuple(NamedFinding(name, Zone(zone), 1.0, 2.0) for name, zone in named)
    return replace(findings, triage=replace(findings.triage, zone=Zone.RU, findings=placed))


@pytest.mark.parametrize(
    ("findings", "priority", "reason"),
    [
        (with_findings(screened(flagged=True)), "review", "possible abnormality, right upper zone"),
        (
            with_findings(screened("pneumonia", flagged=True), ("mass", "LM")),
            "review",
            "possible mass or nodule, left middle zone",
        ),
        (
            with_findings(
                screened("tuberculosis", urgent=True), ("tuberculosis", "RU"), ("effusion", "LL")
            ),
            "urgent",
            "probable TB pattern, right upper zone; possible effusion, left lower zone",
        ),
        (
            with_findings(screened("pneumonia", urgent=True, profusion="2/2")),
            "urgent",
            "small opacities, profusion 2/2; probable pneumonia pattern, right upper zone",
        ),
        (
            with_findings(screened("pneumonia", urgent=True, profusion="2/2"), ("effusion", "RL")),
            "urgent",
            "probable pneumonia pattern, right upper zone; small opacities, profusion 2/2; "
            "possible effusion, right lower zone",
        ),
    ],
)
def test_the_reason_names_the_finding_and_its_zone(findings, priority, reason):
    assert (concern(findings).rank.priority, concern(findings).why) == (priority, reason)
    assert Findings.from_record(as_record(findings, "v1")) == findings


@given(st.integers(0, 10**6), st.floats(0.05, 0.95))
def test_an_operating_point_is_met_by_the_nearest_film(seed, share):
    examples = [Example(Path(), "val", label) for label in ["normal", "other"] * 40]
    logits = np.random.default_rng(seed).normal(size=(80, 5))

    def flags(**asked):
        thresholds = at_operating_point(OperatingPoint(**asked), examples, logits, THRESHOLDS)
        results = [interpret(row, thresholds) for row in logits]
        assert all(result.flagged for result in results if result.urgent)
        return np.array([result.flagged for result in results])

    reached = (
        flags(sensitivity=share)[1::2].mean(),
        1 - flags(specificity=share)[::2].mean(),
        flags(flag_rate=share).mean(),
    )
    assert all(share - 1e-6 <= each < share + 1 / 40 + 1e-6 for each in reached)


def test_a_finding_that_cannot_be_told_from_other_disease_is_never_named():
    rng = np.random.default_rng(0)
    targets = rng.integers(0, 2, (400, len(NAMED_FINDINGS)))
    logits = rng.normal(size=targets.shape)
    logits[:, 0] += 3 * targets[:, 0]
    thresholds = fit_naming([Example(Path(), "val", "other")] * 400, targets, logits)
    assert thresholds == {"named_mass": pytest.approx(1.28, abs=0.3)}


PARENT = {"auc_abnormal": 0.9, "abnormal_flagged": 0.88, "healthy_adults_flagged": 0.2}


@pytest.mark.parametrize(
    ("changes", "chosen", "objection"),
    [
        ({}, False, None),
        ({"auc_abnormal": 0.89, "healthy_adults_flagged": 0.25}, False, None),
        ({"abnormal_flagged": 0.82, "healthy_adults_flagged": 0.1}, False, None),
        ({"auc_abnormal": 0.85}, False, "auc_abnormal went from 0.90 to 0.85"),
        ({"abnormal_flagged": 1, "healthy_adults_flagged": 1}, False, "from 0.20 to 1.00"),
        ({"abnormal_flagged": 0.6, "healthy_adults_flagged": 0.1}, False, "from 0.88 to 0.60"),
        ({"abnormal_flagged": 0.99, "healthy_adults_flagged": 0.6}, True, None),
    ],
)
def test_a_version_is_worse_by_a_clear_loss_and_not_by_a_fair_trade(changes, chosen, objection):
    objections = VersionComparison(100, PARENT, PARENT | changes, chosen).objections()
    assert objection in objections[0] if objection else objections == []
