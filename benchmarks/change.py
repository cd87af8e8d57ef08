"""Progression and the changed regions, on NIH's repeat films of one patient.

Give the folder of films (see CONTRIBUTING.md), and a model version's folder if it is not the
shipped one. Disease is simulated, by the generator that training never uses.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, pairwise, permutations
from pathlib import Path

import numpy as np

from benchmarks.common import show
from benchmarks.figures import is_strict_normal, share
from screening.analysis.change import Change, changed_regions
from screening.analysis.lungs import Chest
from screening.analysis.screener import Screener
from screening.analysis.sketch import Sketch
from screening.analysis.staging import profusion_at
from screening.evaluation.dataset import Example, read_dataset
from screening.hardware import in_parallel
from screening.imaging.radiograph import Array, Radiograph
from screening.rules.change import LEAST_RISE, Grading, worsening
from screening.runtime.bundle import SHIPPED, Bundle
from screening.standards.reading import Profusion, Zone
from screening.training.augment import pick, vendor_processing
from screening.training.simulator import beads
from screening.training.simulator.cases import Order
from screening.training.simulator.disease import HIGHEST_LEVEL, random_shape
from screening.training.simulator.films import painted_film

SCREENER = Screener(Bundle(Path(sys.argv[2]) if len(sys.argv) > 2 else SHIPPED))
RISE = 2
LEVELS = range(HIGHEST_LEVEL - RISE + 1)
SIMULATED_PAIRS = 16 * len(LEVELS)
LEAST_RISES = (0.25, 0.5, 0.75, 1.0, 1.5, np.inf)
"""The choices for `LEAST_RISE`. The last one leaves the standards' own rule alone."""
MOST_FALSE = 0.02
FOLDS = 5


@dataclass(frozen=True)
class Seen:
    """A film after screening. It keeps its chest only if disease is to be painted into it."""

    example: Example
    grading: Grading
    sketch: Sketch
    chest: Chest | None


@dataclass(frozen=True)
class Course:
    """Disease at a level on one film, and on the patient's next film at that and a higher one."""

    level: int
    prior: Seen
    stable: Seen
    worse: Seen


Pair = tuple[Seen, Seen]


def seen(example: Example, film: Radiograph, *, keep_chest: bool = False) -> Seen | None:
    [screening] = SCREENER.screen([film])
    dust = screening.findings.pneumoconiosis
    if dust is None or screening.chest is None:
        return None
    chest = screening.chest if keep_chest else None
    return Seen(example, Grading.of(dust), Sketch.of(screening.chest), chest)


def with_pixels(healthy: Seen, pixels: Array) -> Seen:
    """The film with other pixels. If the gate refuses it, it counts as unchanged."""
    assert healthy.chest
    return seen(healthy.example, replace(healthy.chest.film, pixels=pixels.clip(0, 1))) or healthy


def repeat_films(examples: Sequence[Example]) -> list[list[Seen]]:
    """Each adult's PA films with no finding, oldest first, if there are two or more."""
    by_patient = defaultdict(list)
    for example in sorted(examples, key=lambda each: each.path.stem):
        is_wanted = example.source == "nih" and example.cell("width") == "1024"
        if is_wanted and example.is_healthy_adult and example.view == "PA":
            by_patient[example.patient].append(example)

    def screen(own: Sequence[Example]) -> list[Seen]:
        films = (seen(each, each.read(), keep_chest=is_strict_normal(each)) for each in own)
        return list(filter(None, films))

    screened = in_parallel(screen, [own for own in by_patient.values() if len(own) > 1])
    return [films for films in screened if len(films) > 1]


def course(number: int, pair: Pair) -> Course:
    """Rounded opacities fill the lungs from the top, and irregular ones from the bottom."""
    rng = np.random.default_rng(number)
    shape = random_shape(rng)
    heights = pick(rng, ("UML", "UM", "U") if shape.rounded else ("UML", "ML", "L"))
    zones = [zone for zone in Zone if zone[1] in heights]

    def painted(healthy: Seen, level: int) -> Seen:
        if level == 0:
            return healthy
        assert healthy.chest
        order = Order(profusion_at(level), shape, zones)
        # The same seed gives one patient's opacities one size. They lie elsewhere on each film.
        film = painted_film(np.random.default_rng(number), healthy.chest, order, beads.render)
        return with_pixels(healthy, film.pixels)

    level = LEVELS[number % len(LEVELS)]
    first, second = pair
    return Course(
        level, painted(first, level), painted(second, level), painted(second, level + RISE)
    )


def progressions(pairs: Sequence[Pair], least_rise: float = LEAST_RISE) -> list[str | None]:
    return [worsening(prior.grading, later.grading, least_rise) for prior, later in pairs]


def rate(pairs: Sequence[Pair], least_rise: float) -> float:
    return float(np.mean([bool(words) for words in progressions(pairs, least_rise)]))


def of_patients(pairs: Sequence[Pair], patients: Sequence[str]) -> list[Pair]:
    return [pair for pair in pairs if pair[0].example.patient in patients]


def cross_validate(healthy: Sequence[Pair], worse: Sequence[Pair]) -> None:
    """Chooses the least rise on other patients' healthy pairs, since `test` has few."""
    patients = sorted({prior.example.patient for prior, _ in healthy})
    false = []
    found = []
    for fold in range(FOLDS):
        held_out = patients[fold::FOLDS]
        others = of_patients(healthy, [each for each in patients if each not in held_out])
        # No choice can undo what the standards' own rule finds.
        allowed = max(MOST_FALSE, rate(others, np.inf))
        chosen = min(rise for rise in LEAST_RISES if rate(others, rise) <= allowed)
        false += progressions(of_patients(healthy, held_out), chosen)
        found += progressions(of_patients(worse, held_out), chosen)
    show("cross-validated: healthy", share(false))
    show("cross-validated: simulated rise found", share(found))


def progression(strict: Sequence[Sequence[Seen]], others: Sequence[Pair]) -> None:
    in_turn = [pair for films in strict for pair in pairwise(films)]
    healthy = [(prior, later) for films in strict for prior, later in permutations(films, 2)]
    numbered = enumerate(islice(cycle(in_turn), SIMULATED_PAIRS))
    courses = list(in_parallel(lambda each: course(*each), numbered))
    worse = [(each.prior, each.worse) for each in courses]
    stable = [(each.prior, each.stable) for each in courses if each.level]

    false = progressions(healthy)
    show(f"healthy, any two films of {len(strict)} patients", share(false))
    show("  by a large opacity", share("large" in (words or "") for words in false))
    show("  consecutive films", share(progressions(in_turn)))
    show("  in test", share(progressions([p for p in healthy if p[0].example.split == "test"])))
    show("no finding, but one on some other film", share(progressions(others)))
    show("simulated stable disease", share(progressions(stable)))
    show("simulated rise of two subcategories", share(progressions(worse)))
    for level in LEVELS:
        pairs = [(each.prior, each.worse) for each in courses if each.level == level]
        show(f"  {profusion_at(level)} to {profusion_at(level + RISE)}", share(progressions(pairs)))
    cross_validate(healthy, worse)
    for rise in LEAST_RISES:
        groups = {"healthy": healthy, "no finding": others, "stable": stable, "rise": worse}
        figures = (f"{name} {rate(pairs, rise):.1%}" for name, pairs in groups.items())
        show(f"with a least rise of {rise}", ", ".join(figures))


def is_marked(prior: Seen, later: Seen) -> bool:
    return bool(changed_regions(prior.sketch, later.sketch))


def marks_new_mass(number: int, pair: Pair) -> bool:
    """Whether a denser region is centred in the box of a simulated mass of category A."""
    prior, healthy = pair
    assert healthy.chest
    order = Order(Profusion.P0_0, large_opacity="A")
    film = painted_film(np.random.default_rng(number), healthy.chest, order, beads.render)
    corner, size = np.reshape(film.mass_boxes[0], (2, 2)) * film.spacing_mm
    regions = changed_regions(prior.sketch, with_pixels(healthy, film.pixels).sketch) or ()
    centres = [np.mean(each.outline, axis=0) for each in regions if each.change == Change.DENSER]
    return any((abs(centre - corner - size / 2) <= size / 2).all() for centre in centres)


def marks_other_processing(number: int, pair: Pair) -> bool:
    prior, healthy = pair
    assert healthy.chest
    pixels = vendor_processing(healthy.chest.film.pixels, np.random.default_rng(number))
    return is_marked(prior, with_pixels(healthy, pixels))


def regions(strict: Sequence[Sequence[Seen]], others: Sequence[Pair]) -> None:
    numbered = list(enumerate(pair for films in strict for pair in pairwise(films)))
    show("regions marked: healthy", share(is_marked(*pair) for _, pair in numbered))
    show("  no finding, but one on some other film", share(is_marked(*pair) for pair in others))
    reprocessed = in_parallel(lambda each: marks_other_processing(*each), numbered)
    show("  healthy, with other processing", share(reprocessed))
    show("  a simulated new mass", share(in_parallel(lambda each: marks_new_mass(*each), numbered)))


def main() -> None:
    patients = repeat_films(read_dataset(Path(sys.argv[1])))
    strict = [films for films in patients if films[0].chest]
    others = [pair for films in patients if not films[0].chest for pair in pairwise(films)]
    progression(strict, others)
    regions(strict, others)


if __name__ == "__main__":
    main()
