"""Training, calibrating, comparing and activating model versions."""

import json
import shutil

import cv2
import numpy as np
import pytest
from safetensors.torch import save_file

from screening.networks.dino_amfnet import DEPTH
from screening.runtime.bundle import SHIPPED, Bundle, Part
from screening.runtime.weights import load_weights
from tests import films

QUICKLY = ("--steps", 2, "--batch-size", 2)


@pytest.fixture
def labelled(tmp_path):
    """The one chest, under every label: enough to drive the commands, and no more."""
    mask = np.zeros((64, 64), np.uint8)
    mask[8:48, 6:24] = 255
    mask[8:48, 42:58] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    films.save(films.wrap(films.chest(512)), tmp_path / "chest.dcm")
    rows = [
        f"chest.dcm,{split},{label},mask.png"
        for split in ("train", "val", "test")
        for label in ("normal", "tb")
    ]
    (tmp_path / "films.csv").write_text("\n".join(["path,split,label,lung_mask", *rows]))
    return tmp_path / "films.csv"


def made(done):
    return done.stdout.split()[-1]


@pytest.mark.parametrize(
    ("options", "objection"),
    [
        ("lungs --from shipped", "too few held-out films"),
        ("opacities --recipe paper", "too few held-out films"),
        ("triage --from shipped", "too few held-out films"),
        ("triage --branches mfnet", "too few held-out films"),
        ("triage --recipe paper --branches mfnet", "the paper's recipe"),
    ],
)
def test_a_trial_run_makes_a_version_that_screens_but_is_not_offered(
    site, labelled, options, objection
):
    done = site.run("train", *options.split(), labelled, *QUICKLY)
    assert "Training" in done.stderr
    assert "activate" not in done.stdout
    [line] = site.scan(labelled.with_name("chest.dcm"), "--models", made(done))
    assert (line["status"], line["models"]) == ("screened", made(done))
    assert objection in site.run("models", "activate", made(done), code=1).stderr


def as_published(tensors, path):
    """Writes the shipped DINOv2 branch under the names that its makers publish it with."""
    ours = {name.removeprefix("branches.dinov2.vit."): tensor for name, tensor in tensors.items()}
    places = np.vstack([np.zeros((1, ours["places"].shape[1]), np.float32), ours["places"]])
    published = {
        "embeddings.cls_token": ours["summary"][None],
        "embeddings.position_embeddings": ours["places"].new_tensor(places)[None],
    }
    layers = {"patches": "embeddings.patch_embeddings.projection", "norm": "layernorm"}
    in_a_block = {"dense": "attention.output.dense", "fc1": "mlp.fc1", "fc2": "mlp.fc2"}
    for index in range(DEPTH):
        block = f"blocks.{index}"
        theirs = f"encoder.layer.{index}"
        for name in ("norm1", "norm2", *in_a_block):
            layers[f"{block}.{name}"] = f"{theirs}.{in_a_block.get(name, name)}"
        for half in (1, 2):
            published[f"{theirs}.layer_scale{half}.lambda1"] = ours[f"{block}.scale{half}"]
        for kind in ("weight", "bias"):
            parts = ours[f"{block}.qkv.{kind}"].chunk(3)
            for name, part in zip(("query", "key", "value"), parts, strict=True):
                published[f"{theirs}.attention.attention.{name}.{kind}"] = part.clone()
    for name, theirs in layers.items():
        published |= {f"{theirs}.{kind}": ours[f"{name}.{kind}"] for kind in ("weight", "bias")}
    save_file(published, path)
    return path


def test_one_command_trains_triage_and_measures_a_source_that_it_left_out(site, labelled, tmp_path):
    shipped = load_weights(Bundle(SHIPPED).file(Part.TRIAGE))
    dinov2 = as_published(shipped.tensors, tmp_path / "dinov2.safetensors")
    rows = [
        f"chest.dcm,{split},{label},{source}"
        for split in ("train", "val")
        for label in ("normal", "tb")
        for source in ("Near", "Far")
    ]
    labelled.write_text("\n".join(["path,split,label,source", *rows]))
    train = ("train", "triage", labelled, "--pretrained", dinov2, "--steps", 4, "--batch-size", 4)
    assert (
        "no film has source 'near by'" in site.run(*train, "--leave-out", "Near by", code=1).stderr
    )
    done = site.run(*train, "--leave-out", "Far")
    for figure in ("auc", "auc_dinov2_alone", "auc_mfnet_alone"):
        assert f"left_out_far_{figure} 0.5" in done.stdout
    assert not list((site.home / "training" / "triage").glob("stages"))
    measured = site.run("evaluate", labelled, "--json", "--split", "val", "--models", made(done))
    assert json.loads(measured.stdout)["seen"] == {"trained_on": 4, "tuned_on": 0}
    assert "has seen some of these films" in measured.stderr


def test_fine_tuning_that_makes_triage_worse_is_not_offered(site, real_films, tmp_path):
    """The labels of the `train` films are exchanged, and those of the `val` films are true."""
    rows = []
    for line in (real_films / "films.csv").read_text().splitlines():
        path, split, source, _, age_group, _, label = line.split(",")[:7]
        if (split, source, age_group) == ("val", "shenzhen", "adult"):
            wrong = "normal" if label == "tuberculosis" else "tuberculosis"
            rows += [f"{real_films / path},val,{label}", f"{real_films / path},train,{wrong}"]
    (tmp_path / "swapped.csv").write_text("\n".join(["path,split,label", *rows]))
    options = ("--from", "shipped", "--steps", 60, "--batch-size", 4, "--learning-rate", 0.05)
    done = site.run("train", "triage", tmp_path / "swapped.csv", *options)
    assert "- auc_abnormal went from 0.9" in done.stdout
    assert "activate" not in done.stdout
    assert "--force" in site.run("models", "activate", made(done), code=1).stderr
    site.run("models", "activate", made(done), "--force")
    shipped, new = json.loads(site.run("models", "list", "--json").stdout)
    assert (new["active"], new["parent"]) == (True, shipped["version"])
    assert new["data"] == f"{len(rows) // 2} films of swapped.csv"


def test_simulated_grades_alone_serve_to_evaluate_calibrate_and_train(site, tmp_path):
    films.save(films.wrap(films.chest(900)), tmp_path / "normal" / "chest.dcm")
    for name, profusion in (("clear", "0/0"), ("sick", "3/3")):
        output = tmp_path / "normal" / f".{name}"
        site.run("simulate", tmp_path, "--output", output, "--count", 2, "--profusion", profusion)
    report = json.loads(site.run("evaluate", tmp_path / "normal/.sick", "--json").stdout)
    for table in ("stage_confusion", "paper_stage_confusion"):
        assert sum(report[table]["II"].values()) == 2

    stages = tmp_path / "stages.csv"
    rows = ["normal/.clear/simulated-00001.png;0", "normal/.sick/simulated-00001.png;II"]
    stages.write_text("\n".join(["path;stage", *rows * 10]))
    assert "dust_disease_flagged" in site.run("calibrate", stages).stdout
    rows = [f"{row};{split}" for row in rows for split in ("train", "val")]
    stages.write_text("\n".join(["path;stage;split", *rows]))
    options = ("--from", "shipped", "--steps", 2, "--batch-size", 4)
    assert "grading_error" in site.run("train", "opacities", stages, *options).stdout


def test_the_detector_learns_a_stricter_readers_scale_from_cached_features(site, tmp_path):
    films.save(films.wrap(films.chest(900)), tmp_path / "normal" / "chest.dcm")
    rows = []
    for painted, read_as in (("0/0", "0/0"), ("1/2", "3/3")):
        output = tmp_path / "normal" / f".{painted[0]}"
        order = ("--count", 1, "--profusion", painted, "--shape", "q", "--plain")
        site.run("simulate", tmp_path, "--output", output, *order)
        path = output / "simulated-00001.png"
        rows += [f"{path},{read_as},train"] * 10 + [f"{path},{read_as},val"]
    (tmp_path / "read.csv").write_text("\n".join(["path,profusion,split", *rows]))
    done = site.run(
        "train", "opacities", tmp_path / "read.csv", "--from", "shipped", "--steps", 150
    )
    [before] = site.scan(path)
    [after] = site.scan(path, "--models", made(done))
    assert before["pneumoconiosis"]["profusion"][0] < after["pneumoconiosis"]["profusion"][0] == "3"
    assert (
        before["pneumoconiosis"]["zones"]["RU"]["k"] == after["pneumoconiosis"]["zones"]["RU"]["k"]
    )


def test_calibrate_activate_and_reprocess(site, labelled):
    chest = labelled.with_name("chest.dcm")
    site.run("ingest", chest, "--wait")
    [before] = site.worklist()
    assert "needs 50 normal films" in site.run("calibrate", labelled, code=1).stderr
    labelled.write_text("path,split,label\n" + "chest.dcm,val,normal\n" * 50)
    version = made(site.run("calibrate", labelled))
    assert "Would queue 0" in site.run("reprocess", "--since", "1h", "--dry-run").stdout

    site.run("models", "activate", version)
    listed = json.loads(site.run("models", "list", "--json").stdout)
    marks = [(each["version"], each["active"]) for each in listed]
    assert marks == [(before["models"], False), (version, True)]
    assert "Queued 1 " in site.run("reprocess", "--since", "1h", "--no-wait").stdout
    site.start("worker")
    site.settled(1)
    assert site.worklist()[0]["models"] == site.scan(chest)[0]["models"] == version

    folder = site.home / "models" / version.rpartition(".")[0]
    with (folder / "lungs.safetensors").open("r+b") as weights:
        weights.seek(-4, 2)
        weights.write(b"oops")
    assert "have changed since" in site.run("scan", labelled, code=1).stderr
    site.run("models", "activate", "shipped")


def test_a_site_sets_its_flag_rate_with_no_labels(site, real_films, tmp_path):
    folder = tmp_path / "plain"
    folder.mkdir()
    for path in sorted((real_films / "hannover").iterdir())[:52]:
        shutil.copy(path, folder)
    site.run("ingest", folder, "--wait")
    assert "calibrate --flag-rate" in site.run("doctor", "thresholds", code=1).stdout
    assert "between 0 and 1" in site.run("calibrate", "--flag-rate", 25, code=1).stderr
    site.run("models", "activate", made(site.run("calibrate", "--flag-rate", 0.25)))
    site.run("reprocess", "--since", "1h")
    assert sum(row["triage"]["flagged"] for row in site.worklist()) == 13
    assert "flagged 25% of the last 52" in site.run("doctor", "thresholds").stdout


def test_evaluate_and_compare(site, labelled, tmp_path):
    page = tmp_path / "page"
    done = site.run("evaluate", labelled, "--json", "--by", "label", "--html", page)
    report = json.loads(done.stdout)
    figures = report["all"]
    assert (report["split"], figures["films"], figures["auc_abnormal"]["value"]) == ("test", 2, 0.5)
    assert list(report["groups"]) == ["label=normal", "label=tuberculosis"]
    assert "has seen" not in done.stderr
    assert page.read_text().count("<svg") == 5
    blanked = json.loads(site.run("evaluate", labelled, "--json", "--blank-lungs").stdout)
    assert (blanked["lungs_blanked"], blanked["all"]["lung_dice"]) == (True, figures["lung_dice"])

    done = site.run("models", "compare", "shipped", report["models"], labelled, "--json")
    compared = json.loads(done.stdout)
    dices = [version["figures"]["lung_dice"] for version in compared["versions"]]
    assert (dices, compared["worse"]) == ([figures["lung_dice"]["value"]] * 2, [])
