"""A network's heavy convolutions in 8-bit integers, which a CPU computes two to four times as fast."""

from collections.abc import Iterable, Mapping
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.imaging.radiograph import Array

_HEAVY = ("resnet.layer", "layers.", "heads.0", "heads.1", "heads.2")
"""AMFNet's ResNet, and the detector's layers and fine heads."""
_LARGEST_INPUT, _LARGEST_WEIGHT = 255, 63
"""Without VNNI, a processor adds pairs of products in 16 bits, which weights of 8 bits would overflow."""


@torch.inference_mode()
def input_ranges(network: nn.Module, images: Iterable[Array]) -> dict[str, float]:
    """The largest value that each heavy layer is given. All come after a ReLU, so none is given less than 0."""
    layers = {n: m for n, m in network.named_modules() if n.startswith(_HEAVY) and isinstance(m, nn.Conv2d)}
    ranges = {name: 1e-6 for name, layer in layers.items() if layer.in_channels > 1}

    def note(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        ranges[name] = max(ranges[name], float(inputs[0].max()))

    hooks = [layers[name].register_forward_pre_hook(partial(note, name)) for name in ranges]
    for image in images:
        network(torch.from_numpy(image)[None, None].to(next(network.parameters()).device))
    for hook in hooks:
        hook.remove()
    return ranges


def quantise(network: nn.Module, ranges: Mapping[str, float]) -> None:
    """Makes these layers round as integers would. OpenVINO knows that pattern, and then uses real ones."""
    for name, largest in ranges.items():
        layer = network.get_submodule(name)
        assert isinstance(layer, nn.Conv2d)
        layer.forward = partial(_rounded, layer, largest)  # type: ignore[method-assign]


def _rounded(layer: nn.Conv2d, largest: float, x: Tensor) -> Tensor:
    steps = layer.weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / _LARGEST_WEIGHT
    weight = torch.fake_quantize_per_channel_affine(layer.weight, steps, torch.zeros_like(steps).int(), 0, -127, 127)
    x = torch.fake_quantize_per_tensor_affine(x, largest / _LARGEST_INPUT, 0, 0, _LARGEST_INPUT)
    return functional.conv2d(x, weight, layer.bias, layer.stride, layer.padding)
