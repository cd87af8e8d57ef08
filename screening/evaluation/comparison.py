"""Whether a new model version is fit to replace another, by their figures on the same films."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from screening.evaluation.dataset import Example

Figures = Mapping[str, float]
_FEWEST_HEALTHY = 20
_FEWEST_SICK = 10
_FEWEST_MASKS = 10
_FEWEST_GRADED = 30
_FEWEST_GRADED_EACH_WAY = 5
_LARGEST_FALLS = {
    "auc_abnormal": 0.02,
    "lung_dice": 0.01,
    "kappa_profusion": 0.05,
    "kappa_stage": 0.05,
    "dust_disease_flagged": 0.1,
    "auc_simulated_small": 0.05,
    "auc_simulated_large": 0.05,
}
"""How far each figure may fall by chance, before the new version counts as worse."""
_CEILINGS = {
    "not_screened": 0.03,
    "healthy_adults_flagged": 0.35,
    "healthy_adults_urgent": 0.05,
    "healthy_adults_dust_flagged": 0.15,
    "healthy_adults_large_opacity": 0.05,
}
"""A version is worse if it takes one of these shares past its ceiling by a clear rise."""
_CLEAR_RISE = 0.04
_FLAG_FIGURES = ("abnormal_flagged", "healthy_adults_flagged")
_LARGEST_LOSS_OF_BALANCE = 0.08
SHOWN = (*_LARGEST_FALLS, "macro_f1", "abnormal_flagged", "abnormal_priority_routine", *_CEILINGS)
"""The figures that a comparison shows."""


@dataclass(frozen=True)
class VersionComparison:
    """Two versions' figures on the same films.

    `flag_was_chosen` means that the user asked for the second one's operating point, so that the
    shares of films that triage flags are not held against it.
    """

    films: int
    before: Figures
    after: Figures
    flag_was_chosen: bool = False

    def objections(self) -> list[str]:
        """Each way in which the second version is worse, in words."""
        before = {name: value for name, value in self.before.items() if name in self.after}
        if self.flag_was_chosen:
            before = {name: value for name, value in before.items() if name not in _FLAG_FIGURES}
        return list(_ways_of_being_worse(before, self.after))


def _ways_of_being_worse(before: Figures, after: Figures) -> Iterator[str]:
    def change(name: str) -> str:
        return f"{name} went from {before[name]:.2f} to {after[name]:.2f}"

    for name, largest_fall in _LARGEST_FALLS.items():
        if name in before and before[name] - after[name] > largest_fall:
            yield change(name)
    for name, ceiling in _CEILINGS.items():
        if name in before and after[name] > max(ceiling, before[name] + _CLEAR_RISE):
            yield change(name)
    if all(name in before for name in _FLAG_FIGURES):
        # Moving the threshold trades one share for the other. Only a bad trade is worse.
        gain_in_sick, gain_in_healthy = (after[name] - before[name] for name in _FLAG_FIGURES)
        if gain_in_healthy - gain_in_sick > _LARGEST_LOSS_OF_BALANCE:
            yield " while ".join(map(change, _FLAG_FIGURES))


def shortage_of_masks(held_out: Sequence[Example]) -> str | None:
    """Says so if too few of these films have a lung mask to show whether a version is worse."""
    masks = sum(example.lung_mask is not None for example in held_out)
    return None if masks >= _FEWEST_MASKS else _too_few(f"{_FEWEST_MASKS} lung masks", str(masks))


def has_enough_grades(held_out: Sequence[Example]) -> bool:
    """Whether readers graded enough of these films, on both sides of 1/0, to compare by kappa."""
    are_sick = [example.grades.needs_referral for example in held_out if example.grades]
    fewer = min(are_sick.count(True), are_sick.count(False))
    return len(are_sick) >= _FEWEST_GRADED and fewer >= _FEWEST_GRADED_EACH_WAY


def shortage_of_labels(held_out: Sequence[Example], *, needs_sick: bool) -> str | None:
    """Says so if these films are too few to show whether a new version is worse."""
    healthy = sum(example.is_healthy_adult or example.is_clear for example in held_out)
    sick = sum(example.is_sick for example in held_out)
    if healthy >= _FEWEST_HEALTHY and (sick >= _FEWEST_SICK or not needs_sick):
        return None
    needed = f"{_FEWEST_HEALTHY} normal films of adults"
    found = f"{healthy} normal"
    if needs_sick:
        needed += f" and {_FEWEST_SICK} abnormal films"
        found += f" and {sick} abnormal"
    return _too_few(needed, found)


def _too_few(needed: str, found: str) -> str:
    return f"too few held-out films to compare it: `val` needs {needed}, and has {found}"
