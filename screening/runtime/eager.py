"""The networks in plain PyTorch: the reference, and the source of the other runtimes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from screening.errors import ScreeningError
from screening.imaging.radiograph import Array
from screening.networks.amfnet import AMFNet
from screening.networks.detector import OpacityDetector
from screening.networks.dino_amfnet import DinoAMFNet
from screening.networks.layout import judges_patches
from screening.networks.unet import LungUNet
from screening.runtime.bundle import Part
from screening.runtime.runner import Outputs, Runner
from screening.runtime.weights import Weights

_GPU_BATCH = 16


def _triage_network(**options: Any) -> nn.Module:
    return DinoAMFNet(**options) if judges_patches(options) else AMFNet(**options)


NETWORKS: dict[Part, Callable[..., nn.Module]] = {
    Part.TRIAGE: _triage_network,
    Part.LUNGS: LungUNet,
    Part.OPACITIES: OpacityDetector,
}
"""For each part, what builds its network from the options that are stored with its weights."""


@cache
def best_device() -> torch.device:
    """A GPU where there is one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def reduced_precision() -> torch.autocast:
    """A context that computes in bfloat16 on a device that has it. Elsewhere that would be slow."""
    if best_device().type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(best_device().type, torch.bfloat16, enabled=is_native)


def as_batch(images: Tensor) -> Tensor:
    """Stacked images, grey or with their channels last, in the order of axes that networks take."""
    with_channels = images[..., None] if images.dim() == 3 else images
    return with_channels.permute(0, 3, 1, 2)


def trained(build: Callable[..., nn.Module], weights: Weights) -> nn.Module:
    """The network with these weights, set for inference."""
    with torch.device("meta"):
        network = build(**weights.options)
    try:
        network.load_state_dict(weights.tensors, assign=True)
    except RuntimeError as error:
        advice = "activate another model version"
        raise ScreeningError(
            f"these weights do not fit this release's network: {advice}"
        ) from error
    return network.eval().requires_grad_(False)


class EagerRunner(Runner):
    """Runs a network in fp32.

    Images of one size go together, up to `batch_size`, which halves whenever memory runs out.
    """

    engine = "PyTorch, fp32"

    def __init__(self, build: Callable[..., nn.Module], weights: Weights) -> None:
        self.network = folded(trained(build, weights))
        self.network.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.thresholds = weights.thresholds
        self.options = weights.options
        self.batch_size = _GPU_BATCH if best_device().type == "cuda" else 1

    def __call__(self, images: Sequence[Array]) -> list[Outputs]:
        by_kind = defaultdict(list)
        for index, image in enumerate(images):
            by_kind[self._kind(image)].append(index)
        done: dict[int, Outputs] = {}
        for waiting in by_kind.values():
            while waiting:
                batch = waiting[: self.batch_size]
                try:
                    outputs = self._run([images[index] for index in batch])
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise
                    self.batch_size = len(batch) // 2
                else:
                    done.update(zip(batch, outputs, strict=True))
                    del waiting[: len(batch)]
        return [done[index] for index in range(len(images))]

    def _kind(self, image: Array) -> Hashable:
        """Images of one kind may share a batch."""
        return image.shape

    @torch.inference_mode()
    def _run(self, images: Sequence[Array]) -> list[Outputs]:
        batch = as_batch(torch.from_numpy(np.stack(images)).to(best_device()))
        return by_image(self.network(batch))


def by_image(outputs: Sequence[Tensor]) -> list[Outputs]:
    """A batch's outputs as arrays, regrouped so that each image has its own."""
    return list(zip(*(output.cpu().numpy() for output in outputs), strict=True))


def folded(module: nn.Module) -> nn.Module:
    """Merges each batch norm into the convolution that is declared just before it.

    In all our networks, that is also the convolution that is applied just before it.
    """
    for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
            setattr(module, norm_name, nn.Identity())
    for child in module.children():
        folded(child)
    return module
