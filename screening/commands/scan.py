"""`screening scan`."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from screening.commands.common import JsonFlag, ModelsOption, note
from screening.errors import ScreeningError
from screening.text import clean

if TYPE_CHECKING:
    from screening.analysis.findings import Findings
    from screening.analysis.screener import Screener, Screening
    from screening.programme.changes import Difference

_PATHS_HELP = "DICOM, PNG, JPEG, TIFF or BMP files, or folders, discs or zips of them."


def scan(
    paths: Annotated[list[Path], typer.Argument(readable=False, help=_PATHS_HELP)],
    as_json: JsonFlag = False,
    masks: Annotated[
        Path | None, typer.Option(help="Write each film's lung mask to this folder.")
    ] = None,
    overlays: Annotated[
        Path | None, typer.Option(help="Write each film's findings as a picture there.")
    ] = None,
    prior: Annotated[
        Path | None,
        typer.Option(help="Compare each film with this earlier one of the same person."),
    ] = None,
    version: ModelsOption = None,
) -> None:
    """Screen files and print a line for each. Nothing is stored."""
    from screening.analysis.screener import Screener
    from screening.imaging.media import MediaFile, find_media
    from screening.notices import NOT_A_DEVICE, STAGE_UNVALIDATED
    from screening.programme.changes import difference
    from screening.rules.priority import as_record
    from screening.settings import load_settings
    from screening.store import models

    files = find_media(paths)
    if not files:
        raise ScreeningError(f"there are no files in {', '.join(map(str, paths))}")
    for file in files:
        if file.skipped:
            note(f"skipped {clean(str(file.path))}: {file.skipped}")
    films = [file for file in files if not file.skipped]
    screener = Screener(models.choose(load_settings(), version))
    earlier = _screened_prior(screener, prior) if prior else None
    inputs = [file.path for file in files]
    pictures = _Pictures([*inputs, prior] if prior else inputs, masks, overlays)
    screenings = screener.stream(films, MediaFile.try_film, lambda _, __, screening: screening)
    for film, screening in zip(films, screenings, strict=True):
        changed = difference(earlier, screening) if earlier else None
        pictures.write(film.path, screening, changed)
        record = {"path": str(film.path), **as_record(screening.findings, screener.version)}
        line = _line(film.path, screening.findings)
        if changed:
            record |= asdict(changed)
            line += f"; since the prior film: {changed.in_words}"
        print(json.dumps(record) if as_json else line, flush=True)
    if not as_json:
        note(f"{NOT_A_DEVICE} {STAGE_UNVALIDATED}")
    missing = [str(path) for path in paths if not path.exists()]
    if missing:
        raise ScreeningError(f"no such file or folder: {', '.join(missing)}")


def _screened_prior(screener: "Screener", path: Path) -> "Screening":
    from screening.imaging.media import find_media

    files = [file for file in find_media([path]) if not file.skipped]
    if len(files) != 1:
        raise ScreeningError(f"the prior must be one film, but {path} holds {len(files)}")
    [screening] = screener.screen([files[0].try_film()])
    if screening.chest is None:
        raise ScreeningError(f"the prior {path} cannot be used: {screening.findings.reason}")
    return screening


def _line(path: Path, findings: "Findings") -> str:
    from screening.rules.priority import concern

    gravest = concern(findings)
    dust = findings.pneumoconiosis
    stage = f" (suggested stage {dust.stage})" if dust and dust.stage else ""
    return f"{gravest.rank.priority:<8}{clean(str(path))}: {gravest.why}{stage}"


class _Pictures:
    """Writes `<stem>.png`, but never over an input file or over another film's picture."""

    def __init__(self, inputs: list[Path], masks: Path | None, overlays: Path | None) -> None:
        self.masks = masks
        self.overlays = overlays
        self.taken = {path.resolve() for path in inputs} if masks or overlays else set()
        self.clashes: Counter[Path] = Counter()

    def write(self, film: Path, screening: "Screening", changed: "Difference | None") -> None:
        from screening.analysis.overlay import draw_changes, draw_overlay, encoded

        if self.masks and screening.chest:
            mask = screening.chest.stored_mask()
            self._free_name(self.masks, film).write_bytes(encoded(mask, ".png"))
        if self.overlays:
            overlay = draw_overlay(screening)
            if overlay is not None:
                if screening.chest and changed and changed.changes is not None:
                    extent_mm = screening.chest.extent_mm
                    draw_changes(overlay, changed.changes, extent_mm, "the prior film")
                self._free_name(self.overlays, film).write_bytes(encoded(overlay, ".png"))

    def _free_name(self, folder: Path, film: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        usual = folder.resolve() / f"{film.stem}.png"
        target = usual
        while target in self.taken:
            self.clashes[usual] += 1
            target = usual.with_stem(f"{film.stem}-{self.clashes[usual] + 1}")
        if target != usual:
            note(f"{usual.name} is taken, so the picture of {film} is {target}")
        self.taken.add(target)
        return target
