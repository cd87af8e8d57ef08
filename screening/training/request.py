"""What a user can ask of a training run. This module is light, so that `--help` can use it."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from screening.errors import ScreeningError
from screening.runtime.bundle import Part


class Recipe(StrEnum):
    """How to train triage or the detector."""

    DEFAULT = "default"
    RESNET = "resnet"
    PAPER = "paper"


class Branches(StrEnum):
    """Which branches of the paper's AMFNet to train."""

    BOTH = "both"
    RESNET = "resnet"
    RESNET18 = "resnet18"
    MFNET = "mfnet"


@dataclass(frozen=True)
class Request:
    """The options of `screening train`. One that is None takes its recipe's default."""

    part: Part
    recipe: Recipe = Recipe.DEFAULT
    branches: Branches = Branches.BOTH
    fine_tuning: bool = False
    all_layers: bool = False
    left_out: tuple[str, ...] = ()
    not_chest: Path | None = None
    pretrained: str | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    loaders: int = 0

    def __post_init__(self) -> None:
        if self.part == Part.LUNGS and self.recipe != Recipe.DEFAULT:
            raise ScreeningError("--recipe is for triage and opacities")
        if self.part != Part.TRIAGE and self.recipe == Recipe.RESNET:
            raise ScreeningError("--recipe resnet is for triage alone")
        if self.part != Part.TRIAGE and self.branches != Branches.BOTH:
            raise ScreeningError("--branches is for triage alone")
        if self.all_layers and not (self.part == Part.OPACITIES and self.fine_tuning):
            raise ScreeningError("--all-layers is for opacities with --from")
        is_new_triage = self.part == Part.TRIAGE and not self.fine_tuning
        if self.left_out and (self.asks_for_papers_network or not is_new_triage):
            raise ScreeningError(
                "--leave-out is for a whole run of triage's default recipe: "
                "otherwise use --where source!=NAME"
            )

    @property
    def asks_for_papers_network(self) -> bool:
        """Whether an option is given that only the paper's network has."""
        return self.recipe != Recipe.DEFAULT or self.branches != Branches.BOTH
