"""The one training loop: seeded batches, weight averaging, validation, checkpoints, resumption."""

import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, default_collate

from screening.errors import ScreeningError
from screening.hardware import tune_for_films, usable_cores
from screening.progress import progress_bar
from screening.runtime.eager import EagerRunner, as_batch, best_device, reduced_precision
from screening.runtime.runner import Outputs, Runner
from screening.runtime.weights import Weights, load_weights, save_weights
from screening.training import int8_fit

Batch = dict[str, Tensor]
Figures = dict[str, float]
CHECKPOINT = "checkpoint.pt"
_CHECKPOINT_SECONDS = 120
_VALIDATIONS = 6
_FEWEST_STEPS_BETWEEN_VALIDATIONS = 50
_STEPS_BETWEEN_REPORTS = 10
"""Reading the loss makes the process wait for the GPU, so it is not read at every step."""
_LARGEST_GRADIENT = 5.0


@dataclass(frozen=True)
class Schedule:
    """How long and how hard to train. A run resumes only under the schedule that it began with."""

    steps: int
    batch_size: int
    learning_rate: float
    seed: int

    def require_same(self, earlier: Mapping[str, float], run: Path) -> None:
        """Refuses to go on with a run that began under another schedule."""
        if earlier != asdict(self):
            options = " ".join(f"--{name.replace('_', '-')} {n}" for name, n in earlier.items())
            raise ScreeningError(f"{run} was started with other options: resume it with {options}")


class Lesson(ABC):
    """What the loop needs in order to teach one network."""

    build: Callable[..., nn.Module]
    options: Mapping[str, Any] = MappingProxyType({})
    """The arguments of `build`. They are stored with the weights."""
    warm_up = 0.04
    """The share of the steps over which the learning rate rises."""

    def initialise(self, network: nn.Module) -> None:  # noqa: B027 - optional
        """Loads pretrained weights, where there are any."""

    def prepare(self, network: nn.Module) -> None:
        """Puts the network in training mode."""
        network.train()

    def optimiser(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        """The optimiser for these groups of parameters. The loop sets its learning rate."""
        return torch.optim.AdamW(groups, weight_decay=0.02, fused=True)

    def boost(self, name: str, parameter: Tensor) -> float:
        """How many times the learning rate a parameter gets."""
        return 1.0

    def pace(self, progress: float) -> float:
        """The share of the learning rate to use: a short warm-up, and then a cosine decay."""
        return min(progress / self.warm_up, 0.5 + 0.5 * math.cos(math.pi * progress))

    @abstractmethod
    def sample(self, rng: Generator, progress: float) -> dict[str, Any]:
        """One augmented `image` with its targets. `progress` runs from 0 to 1 over the training."""

    def samples(self, rng: Generator, progress: float, count: int) -> list[dict[str, Any]]:
        """One batch's samples. Override it for samples that belong together."""
        return [self.sample(rng, progress) for _ in range(count)]

    @abstractmethod
    def loss(self, outputs: tuple[Tensor, ...], batch: Batch) -> Tensor:
        """The batch's mean loss."""


class Task(Lesson):
    """A lesson that ends in a whole weights file, with thresholds and figures from `val`."""

    fine_tuning = False
    int8_tolerance = 0.0
    """With more error than this in int8, the network is run in fp32."""

    def int8_gap(self, exact: Outputs, rough: Outputs) -> float:
        """How much int8 changed one image's outputs, for a task with an `int8_tolerance`."""
        raise NotImplementedError

    def final_thresholds(self, runner: Runner, on_val: Figures) -> Figures:
        """The thresholds to store. Override it for fitting too slow for every validation."""
        return on_val

    @abstractmethod
    def validate(self, runner: Runner) -> tuple[Figures, Figures]:
        """Figures on the `val` split, with a `score` to maximise, and thresholds fitted there."""


class _Batches(Dataset[Batch]):
    """A batch depends on the seed and the step alone, so resuming a run changes nothing."""

    def __init__(self, lesson: Lesson, schedule: Schedule) -> None:
        self.lesson = lesson
        self.schedule = schedule

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.schedule.seed, step])
        progress = step / self.schedule.steps
        samples = self.lesson.samples(rng, progress, self.schedule.batch_size)
        batch: Batch = default_collate(samples)
        return batch


class _Run:
    """A network that is being trained, with everything that a checkpoint holds."""

    def __init__(self, lesson: Lesson, schedule: Schedule) -> None:
        torch.manual_seed(schedule.seed)
        torch.set_num_threads(usable_cores())
        self.lesson = lesson
        self.schedule = schedule
        self.network = lesson.build(**lesson.options)
        self.network.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = deepcopy(self.network)
        self._current = _float_tensors(self.network)
        self._averaged = _float_tensors(self.average)
        by_boost = defaultdict(list)
        for name, parameter in self.network.named_parameters():
            by_boost[lesson.boost(name, parameter)].append(parameter)
        groups = [{"params": members, "boost": boost} for boost, members in by_boost.items()]
        self.optimiser = lesson.optimiser(groups)
        self.step = 0
        self.history: list[Figures] = []
        self.best: dict[str, Tensor] = {}

    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "average": self.average, "optimiser": self.optimiser}

    def save(self, path: Path) -> None:
        state = {name: part.state_dict() for name, part in self._parts().items()}
        state["schedule"] = asdict(self.schedule)
        state |= {"step": self.step, "history": self.history, "best": self.best}
        save_whole(state, path)

    def load(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        self.schedule.require_same(state["schedule"], path)
        try:
            for name, part in self._parts().items():
                part.load_state_dict(state[name])
        except (RuntimeError, ValueError) as error:
            problem = f"{path} was started with another network, recipe or release"
            raise ScreeningError(problem) from error
        self.step = state["step"]
        self.history = state["history"]
        self.best = state["best"]

    def learn(self, batch: Batch) -> Tensor:
        """Takes one step, and returns its loss."""
        steps = self.schedule.steps
        rate = self.schedule.learning_rate * self.lesson.pace((self.step + 0.5) / steps)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["boost"]
        batch = {name: each.to(best_device(), non_blocking=True) for name, each in batch.items()}
        with reduced_precision():
            outputs = self.network(as_batch(batch["image"]))
        loss = self.lesson.loss(tuple(output.float() for output in outputs), batch)
        self.optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self.network.parameters(), _LARGEST_GRADIENT)
        self.optimiser.step()
        # The average spans the last twelfth of the steps, or less while there have been few.
        newest_share = min(max(12 / steps, 4 / (self.step + 4)), 1)
        torch._foreach_lerp_(self._averaged, self._current, newest_share)
        self.step += 1
        return loss.detach()

    def review(self, loss: float) -> Figures:
        """Notes the averaged weights as the best, unless earlier ones did better on `val`."""
        tensors = {name: tensor.cpu().clone() for name, tensor in self.average.state_dict().items()}
        figures: Figures = {}
        if isinstance(self.lesson, Task):
            weights = Weights(tensors, dict(self.lesson.options))
            figures, _ = self.lesson.validate(EagerRunner(self.lesson.build, weights))
        if not figures or all(figures["score"] >= earlier["score"] for earlier in self.history):
            self.best = tensors
        self.history.append({"step": self.step, "loss": loss, **figures})
        return self.history[-1]


def _float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def save_whole(state: Mapping[str, Any], path: Path) -> None:
    """Saves tensors and plain values, so that an interruption never leaves half a file."""
    draft = path.with_suffix(".part")
    torch.save(state, draft)
    draft.replace(path)


def learn(
    lesson: Lesson,
    schedule: Schedule,
    checkpoint: Path,
    *,
    start: Mapping[str, Tensor] | None = None,
    loaders: int = 0,
) -> Weights:
    """Trains a network, from the tensors in `start` if there are any, and returns its weights.

    The run is saved to `checkpoint` as it goes, and goes on from one that it finds there.
    `loaders` is the number of processes that prepare batches.
    """
    run = _Run(lesson, schedule)
    if checkpoint.exists():
        run.load(checkpoint)
    elif start:
        run.network.load_state_dict(start)
    else:
        lesson.initialise(run.network)
    lesson.prepare(run.network)
    _take_all_steps(run, checkpoint, loaders)
    record = {"schedule": asdict(schedule), "history": run.history}
    return Weights(run.best, dict(lesson.options), training=record)


def train(
    task: Task, schedule: Schedule, output: Path, *, start: Path | None = None, loaders: int = 0
) -> Figures:
    """Writes the weights that did best on `val` to `output`, and returns their figures.

    `start` is a weights file to fine-tune. Until it ends, a run keeps a checkpoint beside `output`.
    """
    checkpoint = output.with_name(CHECKPOINT)
    task.fine_tuning = start is not None
    tensors = _tensors_to_fine_tune(start, task) if start else None
    # Thresholds and figures must be those of the weights as they are stored, in int8.
    save_weights(output, learn(task, schedule, checkpoint, start=tensors, loaders=loaders))
    stored = load_weights(output)
    runner = EagerRunner(task.build, stored)
    figures, thresholds = task.validate(runner)
    finished = replace(
        stored,
        thresholds=task.final_thresholds(runner, thresholds),
        training=stored.training | {"val": figures},
        int8=_in_int8(task, stored, schedule),
    )
    save_weights(output, finished)
    checkpoint.unlink()
    return figures


def _tensors_to_fine_tune(start: Path, task: Task) -> dict[str, Tensor]:
    earlier = load_weights(start)
    for name in ("branches", "whole_film"):
        if earlier.options.get(name) != task.options.get(name):
            problem = "it was trained with another recipe or other branches"
            raise ScreeningError(f"cannot fine-tune {start}: {problem}")
    return earlier.tensors


def _in_int8(task: Task, weights: Weights, schedule: Schedule) -> dict[str, Any]:
    """Measures the network in int8, on augmented images, which reach other hospitals' extremes."""
    is_trial_run = schedule.steps * schedule.batch_size < int8_fit.IMAGES
    if is_trial_run or not task.int8_tolerance:
        return {}
    rng = np.random.default_rng([schedule.seed, schedule.steps])
    images = [task.sample(rng, 0.999)["image"] for _ in range(int8_fit.IMAGES)]
    return int8_fit.fit_int8(task.build, weights, images, task.int8_gap, task.int8_tolerance)


def _take_all_steps(run: _Run, checkpoint: Path, loaders: int) -> None:
    tune_for_films()
    total = run.schedule.steps
    between_reviews = max(math.ceil(total / _VALIDATIONS), _FEWEST_STEPS_BETWEEN_VALIDATIONS)
    batches = DataLoader(
        _Batches(run.lesson, run.schedule),
        batch_size=None,
        sampler=range(run.step, total),
        num_workers=loaders,
        pin_memory=best_device().type == "cuda",
    )
    recent_losses = deque[Tensor](maxlen=50)
    saved_at = time.monotonic()
    with progress_bar() as bar:
        line = bar.add_task("Training", total=total, completed=run.step)
        for batch in batches:
            recent_losses.append(run.learn(batch))
            is_review_due = run.step == total or run.step % between_reviews == 0
            if not is_review_due and run.step % _STEPS_BETWEEN_REPORTS:
                continue
            loss = torch.stack(list(recent_losses)).mean().item()
            if not math.isfinite(loss):
                advice = "try a lower --learning-rate"
                raise ScreeningError(f"the loss diverged by step {run.step}: {advice}")
            bar.update(line, completed=run.step, description=f"Training, loss {loss:.3f}")
            if is_review_due:
                bar.console.print(describe(run.review(loss)), soft_wrap=True)
            if is_review_due or time.monotonic() > saved_at + _CHECKPOINT_SECONDS:
                run.save(checkpoint)
                saved_at = time.monotonic()


def describe(figures: Figures) -> str:
    """The figures on one line."""
    return ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
