"""What a DICOM header says of the view, and of the way that the patient lies in the image."""

import re
from collections.abc import Iterator, Sequence

from pydicom import Dataset

from screening.imaging import header

AP = "AP"
PA = "PA"
OTHER_VIEWS = ("LL", "RL", "LAT", "LATERAL", "LLD", "RLD", "LLO", "RLO", "LAO", "RAO", "LPO", "RPO")
"""The lateral, decubitus and oblique values of View Position."""
_TURNED_ORIENTATIONS = ("LF", "HL", "RH", "FR")
"""The directions of the rows and the columns that are upright after 0 to 3 quarter turns."""
_MIRRORED_ORIENTATIONS = ("RF", "FL", "LH", "HR")
"""The same, for the images that must be mirrored first."""
_VIEW_CODES = {"399348003": AP, "R-10206": AP, "272479007": PA, "R-10214": PA}
_VIEW_WORDS = {
    AP: re.compile(r"(?<![a-z])a[./-]?p(?![a-z])|anter(o|ior)\W*(to\W*)?post|(?<!后)前后"),
    PA: re.compile(r"(?<![a-z])p[./-]?a(?![a-z])|poster(o|ior)\W*(to\W*)?ant|(?<!前)后前"),
}
_BEDSIDE_WORDS = re.compile("portable|bedside|supine|床旁|床边|卧位")
_OF_THE_IMAGE = (
    "ViewPosition",
    "ViewCodeSequence",
    "SeriesDescription",
    "ProtocolName",
    "PerformedProtocolCodeSequence",
    "AcquisitionDeviceProcessingDescription",
    "ImageComments",
)
_OF_THE_STUDY = (
    "StudyDescription",
    "ProcedureCodeSequence",
    "PerformedProcedureStepDescription",
    "RequestedProcedureDescription",
)


def is_mirrored(dataset: Dataset) -> bool:
    """Whether Patient Orientation says that the image is a mirror image of the usual one.

    The other four of the eight orientations are plain turns, which the pixels show by themselves.
    """
    return _orientation(dataset) in _MIRRORED_ORIENTATIONS


def quarter_turns(dataset: Dataset) -> int:
    """The anticlockwise turns that Patient Orientation asks for, after any mirroring."""
    orientation = _orientation(dataset)
    by_turns = _MIRRORED_ORIENTATIONS if is_mirrored(dataset) else _TURNED_ORIENTATIONS
    return by_turns.index(orientation) if orientation in by_turns else 0


def _orientation(dataset: Dataset) -> str:
    directions = header.text(dataset, "PatientOrientation").upper().split("\\")
    # An oblique direction has further letters, after the main one.
    return "".join(direction.strip()[:1] for direction in directions)


def view(dataset: Dataset) -> str | None:
    """The view. It is AP if anything says so of the image, even where something else says PA.

    The study's description names what was ordered, so it counts only if the image names no view.
    """
    position = header.text(dataset, "ViewPosition").upper()
    if position in OTHER_VIEWS:
        return position
    of_the_image = list(_descriptions(dataset, _OF_THE_IMAGE))
    if named := _named_view(of_the_image):
        return named
    of_the_study = list(_descriptions(dataset, _OF_THE_STUDY))
    if named := _named_view(of_the_study):
        return named
    if any(map(_BEDSIDE_WORDS.search, of_the_image + of_the_study)):
        return AP
    return position or None


def _descriptions(dataset: Dataset, keywords: Sequence[str]) -> Iterator[str]:
    for keyword in keywords:
        if keyword.endswith("Sequence"):
            for code in header.items(dataset, keyword):
                known = _VIEW_CODES.get(header.text(code, "CodeValue"))
                yield (known or header.text(code, "CodeMeaning")).casefold()
        else:
            yield header.text(dataset, keyword).casefold()


def _named_view(descriptions: Sequence[str]) -> str | None:
    """A description that names both views, such as 'Chest PA/AP', says nothing."""
    named = [
        {name for name, words in _VIEW_WORDS.items() if words.search(description)}
        for description in descriptions
    ]
    return next((name for name in (AP, PA) if {name} in named), None)
