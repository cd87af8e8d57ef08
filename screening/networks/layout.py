"""The networks' inputs and outputs.

This module does without PyTorch, so that screening on a CPU need not load it.
"""

from collections.abc import Mapping
from typing import Any

UNET_PX = 192
"""The side of the U-Net's square input."""
NOT_FRONTAL_CHEST = 4
"""The gate's first four outputs are a chest film that is turned anticlockwise by 0 to 3 quarter
turns. This one is any other image."""

AMFNET_PX = 224
"""The side of the square input of the paper's AMFNet, and of MFNet."""
COVID19, NORMAL, PNEUMONIA, TUBERCULOSIS, OTHER = range(5)
"""AMFNet's outputs are the paper's four classes, and then "some other finding"."""

PATCH_PX = 14
GRID = 22
"""The shipped AMFNet sees the chest as a square of this many patches a side."""
UNSEEN, SEEN, POOLED = range(3)
"""A patch's role. DINOv2 looks at all but the unseen, and the pooled ones decide the outcome."""
_SEEN_SHARE = 0.73
NAMED_FINDINGS = ("mass", "effusion", "pneumothorax", "fibrosis", "consolidation", "tuberculosis")
"""What the shipped AMFNet can name and place. "mass" covers nodules too."""
LEARNT_FINDINGS = (
    *NAMED_FINDINGS,
    *("atelectasis", "cardiomegaly", "emphysema", "infiltration", "pleural_thickening", "hernia"),
    "large_opacity",
)
"""It has an output for each of these. Those that it never names still teach it what to look at."""
OUTLINE_CELLS = 4
"""It outlines a large opacity on a grid with this many cells along the side of each patch."""

STRIDES = (4, 8, 16, 64)
"""Those of the detector's heads, which give maps of 256, 128, 64 and 16 on the paper's 1024 px."""
ASPECT_RATIOS = (1.0, 1 / 2, 1 / 3, 2.0, 3.0)
KINDS = 3
"""An anchor is background, a rounded opacity or an irregular one. Four box offsets follow these."""
PROFUSION_STRIDE = 16


def seen_count(grid: int) -> int:
    """How many patches DINOv2 looks at. It is the same for every film, so films can be batched."""
    return round(_SEEN_SHARE * grid**2)


def judges_patches(options: Mapping[str, Any]) -> bool:
    """Whether triage weights with these options are the shipped kind of AMFNet, not the paper's."""
    return "patch_branches" in options
