"""How what a reader enters becomes a reading: an amendment keeps all that it does not mention."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from screening.errors import ScreeningError
from screening.rules.readings import NO_OTHER_DISEASE, Opinion
from screening.standards.classification import UNREADABLE, Classification
from screening.standards.contradictions import Fault, contradictions
from screening.standards.reading import Zone

_BLANK = Classification()
_FIELDS = [each.name for each in fields(Classification) if each.name != "zones"]
EVERY_PART = frozenset((*_FIELDS, *(zone.lower() for zone in Zone), "finding", "note"))
"""The parts of an opinion, by the names of their columns in a sheet."""
ADDED_TO = ("symbols", "abnormalities")
"""Each box in these lists is a part of its own, so naming one never drops another."""
_OF_ANY_FILM = (*ADDED_TO, "defects", "see_physician", "reading_type")
"""The parts that even an unreadable film can have."""
_CLEARED_WITH = {"large_opacity": ("largest_mm",), "plaques": ("plaques_right", "plaques_left")}


class ReadingError(ScreeningError):
    """A reading cannot be signed. `part` names the column to look at first."""

    def __init__(self, message: str, fault: Fault, part: str) -> None:
        super().__init__(message)
        self.fault = fault
        self.part = part


@dataclass(frozen=True)
class Entry:
    """What a reader enters at one time: the parts that are given, and those that are cleared.

    `cleared` names columns, and single boxes of the lists in `ADDED_TO`.
    """

    given: Opinion
    cleared: frozenset[str] = field(default_factory=frozenset)


def laid_over(entry: Entry, earlier: Opinion) -> Opinion:
    """The earlier opinion with the entry's parts in place of its own. The result is not checked."""
    finding = entry.given.finding or earlier.finding
    if "finding" in entry.cleared and earlier.finding and not entry.given.finding:
        finding = NO_OTHER_DISEASE
    kept_note = "" if "note" in entry.cleared else earlier.note
    classification = _classification_laid_over(entry, earlier.classification)
    return Opinion(classification, finding, entry.given.note or kept_note)


def opinion_after(entry: Entry, earlier: Opinion, *, asbestos_exposed: bool) -> Opinion:
    """The reader's whole opinion after an entry. For a first reading, `earlier` is empty.

    A kept part gives way where the entry shows more disease than it allows. Any other
    contradiction is refused, and so is a reading that classifies nothing.
    """
    opinion = laid_over(entry, earlier)
    given = entry.given.classification
    merged = opinion.classification
    while found := next(contradictions(merged, asbestos_exposed=asbestos_exposed), None):
        name = found.milder_field
        entered = getattr(given, name)
        if getattr(merged, name) == entered or (name == "large_opacity" and not entered):
            message = _refusal(found.problem, keeps_parts=merged != given)
            raise ReadingError(message, found.fault, name)
        merged = _with_parts(merged, {name: entered})
    _check_complete(merged)
    return replace(opinion, classification=merged)


def _classification_laid_over(entry: Entry, earlier: Classification) -> Classification:
    given = entry.given.classification
    # A film is either unreadable or classified, so neither kind of reading keeps the other's parts.
    if given.is_unreadable or (earlier.is_unreadable and given != _ungraded(given)):
        earlier = _ungraded(earlier)
    cleared = set(entry.cleared)
    for name in entry.cleared:
        cleared.update(_CLEARED_WITH.get(name, ()))
    kept = {
        name: getattr(earlier, name)
        for name in _FIELDS
        if name not in cleared and getattr(given, name) == getattr(_BLANK, name)
    }
    for name in ADDED_TO:
        if name not in cleared:
            kept[name] = (getattr(earlier, name) - cleared) | getattr(given, name)
    zones = {zone: grade for zone, grade in earlier.zones.items() if zone.lower() not in cleared}
    return _with_parts(given, {**kept, "zones": {**zones, **given.zones}})


def _ungraded(classification: Classification) -> Classification:
    """The classification without its quality, and without all that classifies the film."""
    return _with_parts(_BLANK, {name: getattr(classification, name) for name in _OF_ANY_FILM})


def _with_parts(classification: Classification, parts: Mapping[str, Any]) -> Classification:
    return replace(classification, **parts)


def _refusal(problem: str, *, keeps_parts: bool) -> str:
    if not keeps_parts:
        return f"the reading contradicts itself: {problem}"
    return (
        f"with what it keeps from the earlier reading, the amendment contradicts itself: {problem}."
        " Give `none` for each part that no longer holds, or add --replace to keep nothing"
    )


def _check_complete(classification: Classification) -> None:
    if classification.is_unreadable:
        if classification != replace(_ungraded(classification), quality=UNREADABLE):
            message = "quality 4 means unreadable, so such a reading can classify nothing"
            raise ReadingError(message, Fault.UNREADABLE_BUT_GRADED, "quality")
    elif not (classification.profusion or classification.zones):
        message = "a reading needs a profusion or zone grades (0/0 for a clear film), or quality 4"
        raise ReadingError(message, Fault.NOTHING_CLASSIFIED, "profusion")
    if classification.largest_mm and not classification.large_opacity:
        message = "largest_mm needs large_opacity A, B or C beside it"
        raise ReadingError(message, Fault.AXES_WITHOUT_CATEGORY, "large_opacity")
