"""How well, and how fast, `train opacities` learns the scale of a simulated reader.

Give two folders from `screening simulate`: one with 200 films to learn from, and one with other
patients' films to measure on.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import show
from screening.analysis.staging import level_of, profusion_at
from screening.evaluation.dataset import read_dataset, split_by_name
from screening.sheets import forms
from screening.standards.classification import Classification
from screening.standards.reading import ZoneGrade

READERS = {"stricter": 1.5, "more lenient": -1.5}
"""How many subcategories each reader adds to a zone that has any opacities."""
WAVERING = 0.5
"""The standard deviation of a reader's grade, in subcategories."""


def write_readings(films: Path, bias: float, sheet: Path, split: str | None) -> None:
    """Writes a manifest with the reader's grades in the place of the simulator's."""
    rng = np.random.default_rng(0)
    rows = []
    for example in read_dataset(films):
        assert example.grades
        zones = {}
        for zone, grade in example.grades.zones.items():
            level = level_of(grade.profusion)
            read_as = level + rng.normal(bias, WAVERING) if level else 0
            zones[zone] = ZoneGrade(profusion_at(read_as))
        reading = forms.as_cells(Classification(zones=zones).completed())
        place = {"path": str(example.path), "split": split or split_by_name(example.patient)}
        rows.append({**example.cells, **reading, **place})
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def screening(*arguments: object) -> str:
    command = [str(Path(sys.executable).with_name("screening")), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def kappa(sheet: Path, version: str) -> str:
    report = json.loads(screening("evaluate", sheet, "--models", version, "--json"))
    return "{value:.2f} ({low:.2f} to {high:.2f})".format(**report["all"]["kappa_profusion"])


def main() -> None:
    for reader, bias in READERS.items():
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["SCREENING_HOME"] = scratch
            readings = Path(scratch, "readings.csv")
            unseen = Path(scratch, "unseen.csv")
            write_readings(Path(sys.argv[1]), bias, readings, None)
            write_readings(Path(sys.argv[2]), bias, unseen, "test")
            started = time.perf_counter()
            printed = screening("train", "opacities", readings, "--from", "shipped")
            show(f"{reader} reader: training", f"{time.perf_counter() - started:.0f} s")
            show("  offered for use", str("activate" in printed))
            show("  kappa of profusion before", kappa(unseen, "shipped"))
            show("  kappa of profusion after", kappa(unseen, printed.split()[-1]))


if __name__ == "__main__":
    main()
