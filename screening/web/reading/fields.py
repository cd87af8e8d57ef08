"""The reading form's fields, as the cells of a reader's sheet and back."""

from collections.abc import Mapping, Sequence

from werkzeug.datastructures import MultiDict

from screening.programme.signing import opinion_as_cells
from screening.rules.readings import NO_OTHER_DISEASE, Opinion
from screening.sheets import forms, ticks
from screening.store.drafts import Fields

_JOINER = " + "
_MOST_VALUES = 40
_SHAPES = ("shape", "second_shape")
_SPREADS = {column: f"{column}_spread" for column in forms.ZONE_COLUMNS}
_NAMES = (*forms.OPINION_COLUMNS, "second_shape", *_SPREADS.values())


def from_request(form: MultiDict[str, str]) -> dict[str, list[str]]:
    """The fields that a browser sent filled in."""
    fields = {}
    for name in _NAMES:
        values = [value.strip() for value in form.getlist(name)[:_MOST_VALUES] if value.strip()]
        if values:
            fields[name] = values
    return fields


def from_opinion(opinion: Opinion) -> dict[str, list[str]]:
    """The fields that show an opinion, such that `as_cells` gives it back."""
    fields: dict[str, list[str]] = {}
    for column, cell in opinion_as_cells(opinion).items():
        if not cell or (column, cell) == ("finding", NO_OTHER_DISEASE):
            continue
        if column == "shape":
            fields |= _one_each(_SHAPES, cell.split("/"))
        elif column in _SPREADS:
            fields |= _one_each((column, _SPREADS[column]), cell.removesuffix("%").split())
        elif column in ticks.LISTS:
            fields[column] = cell.split()
        else:
            fields[column] = [cell] if column == "note" else cell.split(_JOINER)
    return fields


def as_cells(fields: Fields) -> dict[str, str]:
    """A cell for each column of a reader's sheet."""
    joined = {name: _JOINER.join(fields.get(name, ())) for name in _NAMES}
    cells = {column: joined[column] for column in forms.OPINION_COLUMNS}
    cells["shape"] = "/".join(filter(None, (joined[name] for name in _SHAPES)))
    for column, spread in _SPREADS.items():
        if joined[spread]:
            cells[column] += f" {joined[spread]}%"
    return cells


def _one_each(names: Sequence[str], values: Sequence[str]) -> Mapping[str, list[str]]:
    return {name: [value] for name, value in zip(names, values, strict=False)}
