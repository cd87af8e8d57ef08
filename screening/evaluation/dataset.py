"""A labelled set of films: a CSV manifest, or one folder per class."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from screening.analysis.findings import LABEL_NAMES, LABELS
from screening.analysis.lungs import Chest, find_chests
from screening.errors import ScreeningError
from screening.hardware import in_parallel
from screening.imaging.disk import find_files, read_file
from screening.imaging.files import read_film
from screening.imaging.pictures import decode_picture
from screening.imaging.radiograph import Array, Radiograph
from screening.imaging.spacing import Spacing
from screening.progress import tracked
from screening.runtime.runner import Runner
from screening.sheets.forms import read_classification
from screening.sheets.headings import snake_case
from screening.sheets.rows import Row, read_rows
from screening.standards.classification import Classification
from screening.standards.reading import Profusion

_MANIFEST = "films.csv"
_WINDOWS_FILES = ("thumbs.db", "desktop.ini")
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_AGE_NAMES = {
    "adult": "adult",
    "unknown": "unknown",
    **dict.fromkeys(("child", "paediatric", "pediatric"), "child"),
}
Warn = Callable[[str], None]
T = TypeVar("T")


@dataclass(frozen=True)
class Mark:
    """A box drawn on a film, in stored pixels from the top-left corner."""

    label: str
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Example:
    """One film and what is known of it."""

    path: Path
    split: str
    label: str | None = None
    source: str = ""
    is_child: bool = False
    view: str | None = None
    patient: str = ""
    spacing: Spacing | None = None
    lung_mask: Path | None = None
    marks: tuple[Mark, ...] = ()
    cells: Mapping[str, str] = field(default_factory=dict)
    grades: Classification | None = None

    def cell(self, column: str) -> str:
        """The film's value in a column of the manifest, to filter or group by."""
        known = {"split": self.split, "triage": self.label or "", "label": self.label or ""}
        return known.get(column, self.cells.get(column, "")).casefold()

    @property
    def is_paper_like(self) -> bool:
        """Whether the AMFNet paper's set has such films: children, COVID-19 and TB."""
        return self.is_child or self.label in ("covid19", "tuberculosis")

    @property
    def is_sick(self) -> bool:
        """Whether it is labelled with any class but normal."""
        return self.label not in (None, "normal")

    @property
    def is_bedside(self) -> bool:
        """Whether it is an AP view, which is taken of patients who are too ill to stand."""
        return (self.view or "").startswith("AP")

    @property
    def is_healthy_adult(self) -> bool:
        """Whether it is an adult's normal film. Thresholds are set by how many of those flag."""
        return self.label == "normal" and not self.is_child

    @property
    def is_clear(self) -> bool:
        """Whether these are an adult's lungs with no opacity, fit to paint disease into."""
        if self.is_child or self.marks or self.is_sick:
            return False
        if self.grades is None:
            return self.label == "normal"
        return not self.grades.needs_referral and self.grades.profusion != Profusion.P0_1

    def read_mask(self) -> Array:
        """The lung mask, as 0 and 1."""
        assert self.lung_mask
        try:
            grey = decode_picture(read_file(self.lung_mask))
        except ScreeningError as error:
            raise ScreeningError(f"cannot use the mask {self.lung_mask}: {error}") from error
        return np.asarray(grey > grey.max() / 2, np.uint8)

    def try_read(self) -> Radiograph | ScreeningError:
        """The film, or the reason why there is none."""
        try:
            return self.read()
        except ScreeningError as error:
            return error

    def read(self) -> Radiograph:
        """The film, with the manifest's spacing and view where it gives them."""
        film = read_film(self.path)
        return replace(film, spacing=self.spacing or film.spacing, view=self.view or film.view)


def read_dataset(location: Path, boxes: Path | None = None) -> list[Example]:
    """The films of a manifest, of a folder that holds `films.csv`, or of class folders.

    `boxes` is a sheet of boxes that were drawn on them.
    """
    manifest = location / _MANIFEST if location.is_dir() else location
    if location.is_dir() and not manifest.exists():
        files = [path for path in _files_in(location) if path.parent != location]
        examples = [_from_folder(path, location) for path in files]
    else:
        examples = [_from_row(row, manifest.parent) for row in read_rows(manifest, ["path"])]
    if not examples:
        raise ScreeningError(f"{location} lists no films")
    marks = _read_marks(boxes) if boxes else {}
    return [replace(example, marks=tuple(marks.get(example.path, ()))) for example in examples]


def read_unlabelled(location: Path) -> list[Example]:
    """The films of a manifest, or else every file in a folder, whatever its subfolders' names."""
    if not location.is_dir() or (location / _MANIFEST).exists():
        return read_dataset(location)
    return [Example(path, "val") for path in _files_in(location)]


def _files_in(folder: Path) -> list[Path]:
    return [path for path in find_files([folder]) if path.name.lower() not in _WINDOWS_FILES]


def filtered(examples: Sequence[Example], conditions: Iterable[str]) -> Sequence[Example]:
    """The films that meet every condition: `COLUMN=A,B`, `COLUMN!=A,B` or `paper-like`."""
    for condition in conditions:
        examples = require(_meeting(condition, examples), f"film with {condition}")
    return examples


def _meeting(condition: str, examples: Sequence[Example]) -> list[Example]:
    if snake_case(condition) == "paper_like":
        return [example for example in examples if example.is_paper_like]
    match = re.fullmatch(r"(?P<column>.+?)(?P<negated>!?)=(?P<values>.*)", condition)
    if not match:
        raise ScreeningError(f"write the condition {condition!r} as COLUMN=VALUE or COLUMN!=VALUE")
    column = check_column(examples, match["column"])
    values = {value.strip() for value in match["values"].casefold().split(",")}
    unknown = values - {example.cell(column) for example in examples}
    if unknown:
        raise ScreeningError(f"no film has {column} {unknown.pop()!r}")
    is_wanted = not match["negated"]
    return [example for example in examples if (example.cell(column) in values) == is_wanted]


def check_column(examples: Sequence[Example], name: str) -> str:
    """The column's name in snake case, if the data has it."""
    if not any(example.cell(snake_case(name)) for example in examples):
        raise ScreeningError(f"the data has no column {name!r}")
    return snake_case(name)


def split_by_name(name: str, *, with_test: bool = False) -> str:
    """A stable split for data that names none.

    One name in five goes to `val`. `with_test` sends another one in five to `test`.
    """
    fifth = hashlib.sha256(name.encode()).digest()[0] % 5
    if fifth == 0:
        return "val"
    return "test" if fifth == 1 and with_test else "train"


def in_split(examples: Iterable[Example], split: str) -> list[Example]:
    """The examples of one split."""
    return [example for example in examples if example.split == split]


def require(items: Sequence[T], what: str) -> Sequence[T]:
    """The items, of which there must be some."""
    if not items:
        raise ScreeningError(f"the data has no usable {what}")
    return items


def read_all(
    examples: Sequence[Example], description: str, warn: Warn
) -> Iterator[tuple[Example, Radiograph]]:
    """Each readable film in turn, with a progress bar. The others are named and left out."""
    for example in tracked(examples, description):
        film = example.try_read()
        if isinstance(film, Radiograph):
            yield example, film
        else:
            warn(f"left out {example.path}: {film}")


def read_chests(
    examples: Sequence[Example], unet: Runner, description: str, warn: Warn
) -> Iterator[tuple[Example, Chest]]:
    """Each film that passes the gate, as a chest. The others are named and left out."""

    def locate(example: Example) -> Chest | ScreeningError | str:
        film = example.try_read()
        return find_chests([film], unet)[0] if isinstance(film, Radiograph) else film

    for example, chest in zip(
        tracked(examples, description), in_parallel(locate, examples), strict=True
    ):
        if isinstance(chest, Chest):
            yield example, chest
        else:
            warn(f"left out {example.path}: {chest}")


def _from_folder(path: Path, root: Path) -> Example:
    folders = [snake_case(part) for part in path.relative_to(root).parent.parts]
    label = next((LABEL_NAMES[name] for name in folders if name in LABEL_NAMES), None)
    if label is None:
        raise ScreeningError(f"{path.parent} is not named after a class: use {', '.join(LABELS)}")
    split = next((_SPLIT_NAMES[name] for name in folders if name in _SPLIT_NAMES), None)
    return Example(path, split or split_by_name(path.name), label)


def _from_row(row: Row, folder: Path) -> Example:
    x_mm = row.number("spacing_x_mm")
    y_mm = row.number("spacing_y_mm")
    grades = (read_classification(row) or Classification()).completed()
    return Example(
        path=_file(row, "path", folder),
        split=row.choice("split", _SPLIT_NAMES)
        or split_by_name(row.text("patient") or row.text("path")),
        label=row.choice("triage", LABEL_NAMES) or row.choice("label", LABEL_NAMES),
        source=row.text("source").casefold(),
        is_child=row.choice("age_group", _AGE_NAMES) == "child",
        view=row.text("view").upper() or None,
        patient=row.text("patient"),
        cells=row.cells,
        grades=grades if grades.profusion or grades.stage else None,
        spacing=Spacing(x_mm, y_mm, "manifest") if x_mm and y_mm else None,
        lung_mask=_file(row, "lung_mask", folder) if row.text("lung_mask") else None,
    )


def _file(row: Row, column: str, folder: Path) -> Path:
    path = (folder / row.text(column).replace("\\", "/")).resolve()
    if not path.is_file():
        raise row.error(
            f"{column} {row.text(column)!r} is not a file; paths are relative to {folder}"
        )
    return path


def _read_marks(boxes: Path) -> dict[Path, list[Mark]]:
    marks = defaultdict(list)
    for row in read_rows(boxes, ["path", "label", "x", "y", "w", "h"]):
        x, y, width, height = (row.number(column) for column in "xywh")
        if x is None or y is None or not width or not height:
            raise row.error("a box needs x, y, w and h")
        marks[_file(row, "path", boxes.parent)].append(
            Mark(row.text("label").casefold(), x, y, width, height)
        )
    return marks
