"""The station's sentences in each language. They are kept in `words/`, a file for each area."""

import tomllib
from datetime import datetime
from functools import cache
from pathlib import Path

from screening.reports.documents.wording import Wording

WORD_FILES = sorted((Path(__file__).parent / "words").glob("*.toml"))


@cache
def catalogue() -> dict[str, dict[str, dict[str, str]]]:
    """The station's own sentences, by section, then by name, then by language."""
    sections = {}
    for file in WORD_FILES:
        sections.update(tomllib.loads(file.read_text(encoding="utf-8")))
    return sections


class StationWording(Wording):
    """Speaks one language, with the station's sentences and the documents' too."""

    def __call__(self, key: str, /, **values: object) -> str:  # type: ignore[override]
        """The sentence that is named `section.name`, with its gaps filled by the values."""
        section, name = key.split(".", maxsplit=1)
        if section not in catalogue():
            return super().__call__(key, **values)
        return catalogue()[section][name][self.language].format(**values)

    def time(self, instant: datetime | None) -> str:
        """An instant to the minute in the server's time zone, or nothing if there is none."""
        return f"{instant.astimezone():%Y-%m-%d %H:%M}" if instant else ""
