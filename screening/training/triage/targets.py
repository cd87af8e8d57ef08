"""What a film's label, findings and boxes say of each finding that AMFNet learns."""

import re
from collections.abc import Mapping

import numpy as np

from screening.evaluation.dataset import Example
from screening.imaging.radiograph import Array
from screening.networks.layout import LEARNT_FINDINGS
from screening.sheets.headings import snake_case

UNKNOWN = -1
_FINDING_BY_WORD = {
    **{name: name for name in LEARNT_FINDINGS},
    **dict.fromkeys(("mass", "nodule", "large_opacity"), "mass"),
    **dict.fromkeys(("pneumonia", "edema", "oedema"), "consolidation"),
    **dict.fromkeys(("tb", "active_tb", "healed_tb"), "tuberculosis"),
    "pleural_effusion": "effusion",
    "infiltrate": "infiltration",
}


def finding_named(word: str) -> str | None:
    """The finding that a word of a manifest or the label of a box stands for, if any."""
    return _FINDING_BY_WORD.get(snake_case(word))


def names_a_large_opacity(word: str) -> bool:
    """Whether the word promises an opacity over 10 mm. A nodule may be smaller."""
    return snake_case(word) in ("mass", "large_opacity")


def finding_targets(example: Example) -> Array:
    """For each learnt finding: 1 if the film has it, 0 if it has not, or else `UNKNOWN`."""
    if example.label == "normal":
        return as_targets({}, others=0)
    words = re.split(r"[|,;]", example.cell("findings"))
    labels = [mark.label for mark in example.marks]
    listed = [finding_named(word) for word in words]
    boxed = [finding_named(label) for label in labels]
    known = {"tuberculosis": 0}
    # Reports often say "infiltration" for consolidation, so that word does not rule it out.
    if "infiltration" in listed:
        known["consolidation"] = UNKNOWN
    if example.label in ("pneumonia", "covid19"):
        known["consolidation"] = 1
        known["large_opacity"] = 0
    if example.label == "tuberculosis":
        known["tuberculosis"] = 1
    known |= {name: 1 for name in (*listed, *boxed) if name}
    if "mass" in known:
        is_large = any(map(names_a_large_opacity, (*words, *labels)))
        known["large_opacity"] = 1 if is_large else UNKNOWN
    # A list that is all in our words is taken to be complete. Sources of TB films list TB alone.
    is_complete = all(listed) and example.label != "tuberculosis"
    return as_targets(known, others=0 if is_complete else UNKNOWN)


def as_targets(known: Mapping[str, int], *, others: int) -> Array:
    """Targets in the order of the network's outputs."""
    return np.array([known.get(name, others) for name in LEARNT_FINDINGS], np.float32)
