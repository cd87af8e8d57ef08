"""Runs the frozen branches once, so that a head can be trained on their features in a minute."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

from screening.analysis.triage_input import chest_as_patches
from screening.evaluation.dataset import Example, Warn, read_chests
from screening.hardware import usable_cores
from screening.networks.dino_amfnet import DinoAMFNet
from screening.progress import tracked
from screening.runtime.eager import as_batch, best_device, reduced_precision
from screening.runtime.runner import Runner
from screening.training.loop import Batch
from screening.training.triage.views import Views

_BATCH_SIZE = 8


def view_features(
    network: DinoAMFNet, views: Views, sources: Sequence[str], count: int, seed: int
) -> Batch:
    """Random views with their targets, twin after twin. `source` is a place in `sources`."""
    pairs = max(count // 2, 1)

    def samples() -> Iterator[dict[str, Any]]:
        for number in tracked(range(pairs), "Viewing films"):
            chest, twins = views.draw_twins(np.random.default_rng([seed, number, pairs]))
            yield from (view | {"source": sources.index(chest.example.source)} for view in twins)

    return _with_features(network, samples(), 2 * pairs)


def film_features(
    network: DinoAMFNet, examples: Sequence[Example], unet: Runner, warn: Warn
) -> Batch:
    """The films just as screening sees them. `example` is each one's place in `examples`."""
    places = {id(example): place for place, example in enumerate(examples)}
    samples = (
        {"image": chest_as_patches(chest), "example": places[id(example)]}
        for example, chest in read_chests(examples, unet, "Viewing held-out films", warn)
    )
    return _with_features(network, samples, len(examples))


@torch.no_grad()
def _with_features(network: DinoAMFNet, samples: Iterable[dict[str, Any]], most: int) -> Batch:
    """Stacks up to `most` samples, with the branches' features in the place of each `image`."""
    torch.set_num_threads(usable_cores())
    stacked: Batch = {}
    filled = 0
    remaining = iter(samples)
    while chunk := list(islice(remaining, _BATCH_SIZE)):
        batch = default_collate(chunk)
        with reduced_precision():
            features = network.features(as_batch(batch["image"].to(best_device())))
        batch["image"] = features.permute(0, 2, 3, 1).half().cpu()
        for name, values in batch.items():
            if name not in stacked:
                stacked[name] = values.new_zeros((most, *values.shape[1:]))
            stacked[name][filled : filled + len(chunk)] = values
        filled += len(chunk)
    return {name: values[:filled] for name, values in stacked.items()}
