"""Runs networks: the choice of device and precision, and arrays in and out."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from screening.analysis.weights import Weights
from screening.imaging.radiograph import Array

GPU_BATCH = 16


@cache
def best_device() -> torch.device:
    """CUDA where there is one. A forking server must first call this in the child."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Runner:
    """A trained network, ready to use, with its thresholds."""

    def __init__(self, build: Callable[..., nn.Module], weights: Weights) -> None:
        with torch.device("meta"):
            network = build(**weights.options)
        self.parameter_count = sum(parameter.numel() for parameter in network.parameters())
        network.load_state_dict(weights.tensors, assign=True)
        _fold_batch_norms(network.eval())
        self.device = best_device()
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.thresholds = weights.thresholds
        # A CPU gains little from batches, and without them a film's result cannot depend on its company.
        self.batch_size = GPU_BATCH if self.device.type == "cuda" else 1

    def __call__(self, images: Sequence[Array]) -> list[tuple[Array, ...]]:
        """The network's outputs for each grey image."""
        return [outputs for batch in self._batches(images) for outputs in self._run(batch)]

    def _batches(self, images: Sequence[Array]) -> Iterator[Sequence[Array]]:
        size = self.batch_size if len({image.shape for image in images}) == 1 else 1
        return (images[start : start + size] for start in range(0, len(images), size))

    @torch.inference_mode()
    def _run(self, images: Sequence[Array]) -> list[tuple[Array, ...]]:
        batch = torch.from_numpy(np.stack(images)[..., None]).to(self.device).permute(0, 3, 1, 2)
        return list(zip(*(output.float().cpu().numpy() for output in self.network(batch)), strict=True))


def _fold_batch_norms(module: nn.Module) -> None:
    """In all our networks, a batch norm that is declared straight after a convolution is applied straight after it."""
    for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
            setattr(module, norm_name, nn.Identity())
    for child in module.children():
        _fold_batch_norms(child)
