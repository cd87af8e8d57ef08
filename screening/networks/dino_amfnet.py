"""The shipped AMFNet: DINOv2-small takes the place of the paper's ResNet-50, beside MFNet."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from screening.networks.layout import AMFNET_PX, GRID, PATCH_PX, seen_count
from screening.networks.mfnet import MFNet
from screening.networks.patch_head import PatchHead
from screening.networks.vit import VisionTransformer

_VIT_WIDTH = 384
DEPTH = 9
"""DINOv2's last three blocks describe whole photographs, and add nothing for lesions."""
_TAPS = (6, DEPTH)


class DinoBranch(nn.Module):
    """DINOv2's features of the patches that it sees. The others' are zero."""

    width = 128

    def __init__(self) -> None:
        super().__init__()
        self.vit = VisionTransformer(_VIT_WIDTH, DEPTH, GRID)
        self.project = nn.Linear(len(_TAPS) * _VIT_WIDTH, self.width)

    def forward(self, pixels: Tensor, roles: Tensor) -> Tensor:
        grid = int(roles.shape[2])
        chosen = roles.flatten(1).topk(seen_count(grid)).indices
        features = self.project(self.vit(pixels, _TAPS, chosen))
        empty = features.new_zeros(pixels.shape[0], grid**2, self.width)
        placed: Tensor = empty.scatter(1, chosen[..., None].expand_as(features), features)
        return placed.unflatten(1, (grid, grid)).permute(0, 3, 1, 2)  # type: ignore[no-any-return,no-untyped-call]


class MFNetBranch(nn.Module):
    """MFNet's map on the patches' grid. It is narrow, to leave no room for the hospital."""

    width = 16

    def __init__(self) -> None:
        super().__init__()
        self.mfnet = MFNet()
        self.project = nn.Conv2d(self.mfnet.width, self.width, 1)

    def forward(self, pixels: Tensor, roles: Tensor) -> Tensor:
        side = min(AMFNET_PX, int(pixels.shape[2]))
        small = functional.interpolate(pixels, (side, side), mode="bilinear")
        features = self.project(self.mfnet(small))
        return functional.interpolate(features, roles.shape[2:], mode="bilinear")


BRANCHES: dict[str, type[DinoBranch | MFNetBranch]] = {"mfnet": MFNetBranch, "dinov2": DinoBranch}


class DinoAMFNet(nn.Module):
    """The branches under the paper's adaptive fusion. It returns what `PatchHead` does.

    Its input has two channels: the chest, and each patch's role.
    """

    def __init__(self, patch_branches: Sequence[str] = tuple(BRANCHES)) -> None:
        super().__init__()
        self.branches = nn.ModuleDict({name: BRANCHES[name]() for name in patch_branches})
        self.head = PatchHead([BRANCHES[name].width for name in patch_branches])

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        outputs: tuple[Tensor, ...] = self.head(self.features(x))
        return outputs

    def features(self, x: Tensor) -> Tensor:
        """The head's input. Training computes it once for each view of a film."""
        pixels = x[:, :1]
        roles = x[:, 1:, ::PATCH_PX, ::PATCH_PX]
        maps = [branch(pixels, roles).float() for branch in self.branches.values()]
        return torch.cat([*maps, roles], 1)
