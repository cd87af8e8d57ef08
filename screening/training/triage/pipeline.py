"""Trains the shipped AMFNet in stages: each branch, their cached features, and then the head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from torch import Tensor

from screening.analysis.large_opacities import strongest_evidence
from screening.evaluation.dataset import Example, Warn, in_split, require
from screening.evaluation.metrics import WHO_SPECIFICITY, auc, sensitivity_at
from screening.evaluation.triage_thresholds import (
    fit_large_opacity,
    fit_naming,
    fit_thresholds,
    fit_to_hospitals,
    triage_figures,
)
from screening.imaging.radiograph import Array
from screening.networks.dino_amfnet import DinoAMFNet
from screening.networks.layout import NORMAL
from screening.runtime.eager import best_device
from screening.runtime.runner import Runner
from screening.runtime.weights import Weights, save_weights
from screening.training.loop import Batch, Figures, Schedule
from screening.training.triage.branches import DinoLesson, MFNetLesson
from screening.training.triage.features import film_features, view_features
from screening.training.triage.films import KeptChest, load_chests
from screening.training.triage.head import BOTH, FineTuningLesson, HeadLesson, head_outputs
from screening.training.triage.stages import Stages
from screening.training.triage.targets import finding_targets
from screening.training.triage.views import USUAL_MIX, Views

_MFNET_STEPS = 0.2
_HEAD_STEPS = 0.5
"""These are shares of the steps that DINOv2 is trained for."""
_MFNET_LEARNING_RATE = 2e-3
_HEAD_LEARNING_RATE = 3e-3
_HEAD_BATCH_SIZE = 32
_MOST_VIEWS_PER_FILM = 2
_STEPS_SEEN_PER_VIEW = 2
"""A short run caches few views: one for every this many samples that its schedule takes."""


@dataclass(frozen=True)
class Plan:
    """How to train. With a `parent`, only its head is fine-tuned, and `schedule` is the head's.

    The branches never see the sources that are `left_out`. Each of those is then judged by a head
    that has not seen it either, as a new hospital would be, and those scores set the thresholds.
    """

    schedule: Schedule
    pretrained: str
    left_out: Sequence[str] = ()
    parent: Weights | None = None
    loaders: int = 0


@dataclass(frozen=True)
class _Scored:
    """Films with a head's logits for them."""

    examples: Sequence[Example]
    logits: Array
    finding_logits: Array
    large_evidence: Array

    @property
    def is_healthy(self) -> list[bool]:
        return [not example.is_sick for example in self.examples]


def train_triage(
    examples: Sequence[Example], unet: Runner, plan: Plan, output: Path, warn: Warn
) -> Figures:
    """Writes the trained network with its thresholds to `output`, and returns its figures."""
    run = _Pipeline(examples, unet, plan, Stages(output.parent, plan.schedule, plan.loaders), warn)
    weights = run.weights()
    save_weights(output, weights)
    run.stages.finish()
    figures: Figures = weights.training["val"] | weights.training["left_out"]
    return figures


@dataclass
class _Pipeline:
    """One run. Each stage is computed when a later one first needs it."""

    examples: Sequence[Example]
    unet: Runner
    plan: Plan
    stages: Stages
    warn: Warn

    def weights(self) -> Weights:
        head = self._fine_tuned_head() if self.plan.parent else self._new_head(None, BOTH)
        val = self._scored(head, in_split(self.examples, "val"), BOTH)
        left_out = [self._left_out(source, BOTH) for source in self.plan.left_out]
        thresholds = self._thresholds(val, left_out)
        record = head.training | {
            "val": triage_figures(val.examples, val.logits, thresholds),
            "left_out": self._left_out_figures(left_out),
        }
        tensors = self._branch_tensors | _prefixed(head.tensors, "head.")
        return Weights(tensors, {"patch_branches": list(BOTH)}, thresholds, record)

    def _thresholds(self, val: _Scored, left_out: Sequence[_Scored]) -> Figures:
        if self.plan.parent:
            # A site's films seldom suffice to name a finding by, so the parent's thresholds stay.
            return fit_thresholds(val.examples, val.logits, self.plan.parent.thresholds)
        targets = np.array([finding_targets(example) for example in val.examples])
        thresholds = fit_thresholds(val.examples, val.logits)
        thresholds |= fit_naming(val.examples, targets, val.finding_logits)
        if left_out:
            healthy = [each.logits[each.is_healthy] for each in left_out]
            thresholds |= fit_to_hospitals(healthy, thresholds)
        # A left-out source's films count once, as the head that had not seen them judged them.
        evidence = {
            id(example): value
            for scored in (val, *left_out)
            for example, value in zip(scored.examples, scored.large_evidence, strict=True)
            if example.is_healthy_adult
        }
        return thresholds | fit_large_opacity(np.array(list(evidence.values())))

    def _left_out_figures(self, left_out: Sequence[_Scored]) -> Figures:
        """For each left-out source, how the whole network does, and each branch alone."""
        figures = {}
        for source, scored in zip(self.plan.left_out, left_out, strict=True):
            sick, healthy = _abnormality(scored)
            figures[f"left_out_{source}_auc"] = auc(sick, healthy)
            sensitivity = sensitivity_at(WHO_SPECIFICITY, sick, healthy)
            figures[f"left_out_{source}_sensitivity_at_70"] = sensitivity
            for branch in BOTH:
                alone = _abnormality(self._left_out(source, [branch]))
                figures[f"left_out_{source}_auc_{branch}_alone"] = auc(*alone)
        return figures

    def _left_out(self, source: str, branches: Sequence[str]) -> _Scored:
        own = [example for example in self._held_out if example.source == source]
        return self._scored(self._new_head(source, branches), own, branches)

    def _scored(self, head: Weights, wanted: Sequence[Example], branches: Sequence[str]) -> _Scored:
        films = self._held_out_features
        wanted_ids = {id(example) for example in wanted}
        examples = [self._held_out[place] for place in films["example"].tolist()]
        rows = [row for row, example in enumerate(examples) if id(example) in wanted_ids]
        require(rows, "`val` film")
        outputs = head_outputs(head, films["image"][rows], branches)
        return _Scored(
            [examples[row] for row in rows],
            logits=np.stack([each[0] for each in outputs]),
            finding_logits=np.stack([each[2] for each in outputs]),
            large_evidence=np.array([strongest_evidence(each) for each in outputs]),
        )

    def _new_head(self, left_out: str | None, branches: Sequence[str]) -> Weights:
        number = self._sources.index(left_out) if left_out else -1
        usable = np.flatnonzero(self._view_features["source"] != number)
        schedule = self._scaled(_HEAD_STEPS, _HEAD_LEARNING_RATE)
        return self.stages.learnt(
            f"head {number} {' '.join(branches)}",
            lambda: HeadLesson(self._view_features, usable, branches),
            replace(schedule, batch_size=_HEAD_BATCH_SIZE),
        )

    def _fine_tuned_head(self) -> Weights:
        assert self.plan.parent
        widths = self._network.head.widths
        parent = Weights(_within(self.plan.parent.tensors, "head."), {"widths": widths})
        lesson = FineTuningLesson(self._view_features, parent)
        return self.stages.learnt("head", lambda: lesson, self.plan.schedule, parent.tensors)

    def _scaled(self, share_of_steps: float, learning_rate: float) -> Schedule:
        steps = max(round(share_of_steps * self.plan.schedule.steps), 1)
        return replace(self.plan.schedule, steps=steps, learning_rate=learning_rate)

    @cached_property
    def _sources(self) -> list[str]:
        return sorted({example.source for example in self.examples})

    @cached_property
    def _held_out(self) -> list[Example]:
        return [
            example
            for example in self.examples
            if example.split == "val"
            or (example.split == "train" and example.source in self.plan.left_out)
        ]

    @cached_property
    def _chests(self) -> Sequence[KeptChest]:
        return load_chests(in_split(self.examples, "train"), self.unet, self.warn)

    def _chests_for_branches(self) -> Sequence[KeptChest]:
        kept = [chest for chest in self._chests if chest.example.source not in self.plan.left_out]
        require([c for c in kept if c.example.is_healthy_adult], "`train` film of a healthy adult")
        return kept

    @cached_property
    def _branch_tensors(self) -> dict[str, Tensor]:
        if self.plan.parent:
            trained_networks = [self.plan.parent]
        else:
            dinov2 = self.stages.learnt(
                "dinov2",
                lambda: DinoLesson(self._chests_for_branches(), self.plan.pretrained),
                self.plan.schedule,
            )
            mfnet = self.stages.learnt(
                "mfnet",
                lambda: MFNetLesson(self._chests_for_branches()),
                self._scaled(_MFNET_STEPS, _MFNET_LEARNING_RATE),
            )
            trained_networks = [dinov2, mfnet]
        return {
            name: tensor
            for network in trained_networks
            for name, tensor in network.tensors.items()
            if name.startswith("branches.")
        }

    @cached_property
    def _network(self) -> DinoAMFNet:
        """The trained branches, under an untrained head."""
        network = DinoAMFNet()
        network.branches.load_state_dict(_within(self._branch_tensors, "branches."))
        return network.to(best_device()).eval()

    @cached_property
    def _view_features(self) -> Batch:
        def compute() -> Batch:
            schedule = self.plan.schedule
            samples = schedule.steps * schedule.batch_size
            count = min(_MOST_VIEWS_PER_FILM * len(self._chests), samples // _STEPS_SEEN_PER_VIEW)
            views = Views(self._chests, USUAL_MIX)
            return view_features(self._network, views, self._sources, count, schedule.seed)

        return self.stages.computed("views", compute)

    @cached_property
    def _held_out_features(self) -> Batch:
        def compute() -> Batch:
            return film_features(self._network, self._held_out, self.unet, self.warn)

        return self.stages.computed("held out", compute)


def _abnormality(scored: _Scored) -> tuple[Array, Array]:
    """The log odds of any finding, for the sick films and for the healthy ones."""
    scores = np.logaddexp.reduce(np.delete(scored.logits, NORMAL, axis=1), axis=1)
    is_sick = np.array([example.is_sick for example in scored.examples])
    return scores[is_sick], scores[~is_sick]


def _within(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


def _prefixed(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}
