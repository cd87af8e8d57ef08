"""Turns a request into a training run: the recipe, its schedule, and its folder."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from screening.errors import ScreeningError
from screening.evaluation import comparison
from screening.evaluation.dataset import Example, Warn, filtered, in_split, require, split_by_name
from screening.evaluation.opacity_thresholds import can_move_offset
from screening.imaging.disk import find_files
from screening.networks.layout import judges_patches
from screening.runtime.bundle import Bundle, Part, read_about
from screening.runtime.loader import load_runner
from screening.runtime.weights import load_weights
from screening.training import loop
from screening.training.lungs.task import LungTask
from screening.training.opacities.grading import learn_grades
from screening.training.opacities.task import OpacityTask, PaperOpacityTask
from screening.training.request import Branches, Recipe, Request
from screening.training.triage import stages
from screening.training.triage.pipeline import Plan, train_triage
from screening.training.triage.resnet_recipes import PaperRecipe, ResNetRecipe

_RESNET18 = "timm/resnet18.a1_in1k"
_RESNET50 = "timm/resnet50.a1_in1k"
_DINOV2 = "facebook/dinov2-small"
_LUNGS = loop.Schedule(steps=900, batch_size=32, learning_rate=1.5e-3, seed=0)
_DETECTOR = loop.Schedule(steps=7200, batch_size=16, learning_rate=3e-3, seed=0)
_GRADING = loop.Schedule(steps=600, batch_size=64, learning_rate=3e-3, seed=0)
_PAPER_DETECTOR = loop.Schedule(steps=10_000, batch_size=32, learning_rate=1e-3, seed=0)
_TRIAGE = loop.Schedule(steps=2400, batch_size=16, learning_rate=1e-4, seed=0)
_TRIAGE_HEAD = loop.Schedule(steps=300, batch_size=32, learning_rate=4e-4, seed=0)
_RESNET_TRIAGE = loop.Schedule(steps=3000, batch_size=24, learning_rate=7e-4, seed=0)
_FINE_TUNING_SHARE = 0.2
"""Fine-tuning a whole network takes this share of a full run's steps and learning rate."""
_MOST_FILMS_COMPARED = 400


@dataclass(frozen=True)
class Trained:
    """A new weights file with its figures on `val`.

    `parent_figures` are the parent's, for those figures that only training can measure.
    """

    file: Path
    figures: loop.Figures
    parent_figures: loop.Figures = field(default_factory=dict)


def check_folder(folder: Path, *, resume: bool) -> None:
    """Refuses to start over an unfinished run, or to resume where there is none."""
    is_unfinished = (folder / loop.CHECKPOINT).exists() or stages.are_kept_in(folder)
    if resume and not is_unfinished:
        raise ScreeningError(f"there is no checkpoint in {folder} to resume")
    if is_unfinished and not resume:
        advice = "add --resume, or choose another --output"
        raise ScreeningError(f"{folder} holds an unfinished run: {advice}")


def films_to_compare_on(examples: Sequence[Example], part: Part) -> Sequence[Example]:
    """The `val` films, or a fixed sample where there are many."""
    val = require(in_split(examples, "val"), "`val` film")
    if part == Part.TRIAGE:
        require([e for e in val if e.label == "normal"], "normal `val` film to set thresholds by")
    return random.Random(0).sample(val, min(len(val), _MOST_FILMS_COMPARED))


def shortage(held_out: Sequence[Example], part: Part) -> str | None:
    """Says so if these films are too few to judge a new network for this part."""
    if part == Part.LUNGS:
        return comparison.shortage_of_masks(held_out)
    if part == Part.OPACITIES and comparison.has_enough_grades(held_out):
        return None
    return comparison.shortage_of_labels(held_out, needs_sick=part == Part.TRIAGE)


def run(
    request: Request, examples: Sequence[Example], parent: Bundle, folder: Path, warn: Warn
) -> Trained:
    """Trains the part that is asked for, in `folder`. The other parts are the parent's."""
    output = folder / request.part.file_name
    if request.part == Part.TRIAGE:
        examples = [example for example in examples if example.label]
        parent_options = read_about(parent.file(Part.TRIAGE))["options"]
        tunes_papers_network = request.fine_tuning and not judges_patches(parent_options)
        if not (request.asks_for_papers_network or tunes_papers_network):
            return _run_in_stages(request, examples, parent, output, warn)
    if _only_grades_are_new(request, examples):
        folder.mkdir(parents=True, exist_ok=True)
        unet = load_runner(parent, Part.LUNGS)
        detector = load_weights(parent.file(Part.OPACITIES))
        schedule = _as_requested(_GRADING, request)
        return Trained(output, learn_grades(examples, unet, detector, schedule, output, warn))
    task, schedule = _task(request, examples, parent, warn)
    start = None
    if request.fine_tuning:
        start = parent.file(request.part)
        steps = round(schedule.steps * _FINE_TUNING_SHARE)
        learning_rate = schedule.learning_rate * _FINE_TUNING_SHARE
        schedule = replace(schedule, steps=steps, learning_rate=learning_rate)
    folder.mkdir(parents=True, exist_ok=True)
    schedule = _as_requested(schedule, request)
    figures = loop.train(task, schedule, output, start=start, loaders=request.loaders)
    if request.part != Part.OPACITIES:
        return Trained(output, figures)
    # Few sets have real dust disease, so the parent is also measured on the simulated kind.
    of_parent, _ = task.validate(load_runner(parent, Part.OPACITIES))
    return Trained(output, figures, {n: v for n, v in of_parent.items() if n in comparison.SHOWN})


def _only_grades_are_new(request: Request, examples: Sequence[Example]) -> bool:
    """Whether to fine-tune no more of the detector than the layers that grade."""
    if request.part != Part.OPACITIES or not request.fine_tuning or request.all_layers:
        return False
    grades = [example.grades for example in in_split(examples, "train") if example.grades]
    return can_move_offset(grades) and request.recipe == Recipe.DEFAULT


def _run_in_stages(
    request: Request, examples: Sequence[Example], parent: Bundle, output: Path, warn: Warn
) -> Trained:
    for source in request.left_out:
        own = filtered(in_split(examples, "train"), [f"source={source}"])
        if len({example.is_sick for example in own}) < 2:
            raise ScreeningError(f"to be left out, {source} needs both sick and healthy films")
    plan = Plan(
        _as_requested(_TRIAGE_HEAD if request.fine_tuning else _TRIAGE, request),
        request.pretrained or _DINOV2,
        request.left_out,
        load_weights(parent.file(Part.TRIAGE)) if request.fine_tuning else None,
        request.loaders,
    )
    output.parent.mkdir(parents=True, exist_ok=True)
    unet = load_runner(parent, Part.LUNGS)
    return Trained(output, train_triage(examples, unet, plan, output, warn))


def _task(
    request: Request, examples: Sequence[Example], parent: Bundle, warn: Warn
) -> tuple[loop.Task, loop.Schedule]:
    """The task for a network that is trained in one piece, and the schedule of a full run."""
    if request.part == Part.LUNGS:
        files = find_files([request.not_chest] if request.not_chest else [])
        others = [Example(path, split_by_name(path.name)) for path in files]
        return LungTask(examples, others, request.pretrained or _RESNET18, warn), _LUNGS
    unet = load_runner(parent, Part.LUNGS)
    follows_paper = request.recipe == Recipe.PAPER
    if request.part == Part.OPACITIES:
        detector = load_runner(parent, Part.OPACITIES)
        if follows_paper:
            return PaperOpacityTask(examples, unet, detector, warn), _PAPER_DETECTOR
        return OpacityTask(examples, unet, detector, warn), _DETECTOR
    imagenet = _RESNET18 if request.branches == Branches.RESNET18 else _RESNET50
    recipe = PaperRecipe if follows_paper else ResNetRecipe
    task = recipe(examples, unet, request.branches.value, request.pretrained or imagenet, warn)
    return task, _RESNET_TRIAGE


def _as_requested(schedule: loop.Schedule, request: Request) -> loop.Schedule:
    return loop.Schedule(
        request.steps or schedule.steps,
        request.batch_size or schedule.batch_size,
        request.learning_rate or schedule.learning_rate,
        request.seed,
    )
