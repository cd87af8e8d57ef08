"""Puts the English that lower layers write, or have stored, into a page's words.

That translates it, and replaces advice about a command's options with advice about the page. The
phrases are kept in `phrases/`. Whatever they do not cover stays as it is.
"""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from string import Formatter

from screening.papers import Language
from screening.reports.documents.wording import Wording
from screening.standards.symbols import REFERRING_ABNORMALITIES, REFERRING_SYMBOLS

PHRASE_FILES = sorted((Path(__file__).parent / "phrases").glob("*.toml"))
_SIDES = {"right": "form.R", "left": "form.L"}
_HEIGHTS = {"upper": "form.U", "middle": "form.M", "lower": "form.lower"}
_GAP = "[^;]{1,300}?"
_LAST_GAP = r"[\w/+-]+"


@dataclass(frozen=True)
class _Phrase:
    """An English phrase as a pattern with a group for each gap, and what takes its place."""

    pattern: re.Pattern[str]
    replacement: str


def reworded(text: object, language: Language) -> str:
    """The text with each known phrase replaced, the longest first. Gaps are left as they are."""
    finder, phrases = _phrases(language)

    def replace(found: re.Match[str]) -> str:
        for phrase in phrases:
            gaps = phrase.pattern.fullmatch(found[0])
            if gaps:
                return phrase.replacement.format(**gaps.groupdict())
        return found[0]

    return finder.sub(replace, str(text or ""))


def listed_phrases() -> dict[str, dict[str, str]]:
    """Each English phrase in the files, with what it becomes in the languages that change it."""
    phrases = {}
    for file in PHRASE_FILES:
        phrases.update(tomllib.loads(file.read_text(encoding="utf-8")))
    return phrases


@cache
def _phrases(language: Language) -> tuple[re.Pattern[str], list[_Phrase]]:
    table = _names_of_findings(language) if language != Language.ENGLISH else {}
    for english, texts in listed_phrases().items():
        if language in texts:
            table[english] = texts[language]
    in_order = sorted(table, key=len, reverse=True)
    finder = re.compile("|".join(_pattern(english, names_gaps=False) for english in in_order))
    return finder, [
        _Phrase(re.compile(_pattern(english, names_gaps=True)), table[english])
        for english in in_order
    ]


def _names_of_findings(language: Language) -> dict[str, str]:
    """The other diseases and the zones that findings name, in the documents' words."""
    say = Wording(language)
    names = {
        f"{each.meaning} [{each}]": f"{say(f'symbol.{each}')} [{each}]"
        for each in REFERRING_SYMBOLS
    }
    for each in REFERRING_ABNORMALITIES:
        names[each.replace("_", " ")] = say(f"abnormality.{each}")
    for (side, side_key), (height, height_key) in product(_SIDES.items(), _HEIGHTS.items()):
        names[f"{side} {height} zone"] = say(side_key) + say(height_key) + say("gbz.zone")
    return names


def _pattern(english: str, *, names_gaps: bool) -> str:
    """A phrase's pattern, which matches whole words alone. A gap at its end holds one word."""
    pattern = r"(?<!\w)" if english[0].isalnum() else ""
    for literal, gap, *_ in Formatter().parse(english):
        pattern += re.escape(literal)
        if gap:
            content = _LAST_GAP if english.endswith(f"{{{gap}}}") else _GAP
            pattern += f"(?P<{gap}>{content})" if names_gaps else content
    return pattern + (r"(?!\w)" if english[-1].isalnum() else "")
