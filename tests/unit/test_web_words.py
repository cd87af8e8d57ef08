"""The station's sentences, and the keys by which its pages ask for them."""

import re
import tomllib
from collections import Counter
from pathlib import Path
from string import Formatter

import pytest

from screening import web
from screening.notices import NOTICES
from screening.papers import Language
from screening.programme.accounts import Refusal
from screening.reports.documents import wording as documents
from screening.rules.accounts import Role
from screening.rules.priority import Priority
from screening.web.wording import WORD_FILES, catalogue

WEB = Path(web.__file__).parent
KEY = re.compile(r"""(?:\bt|\bwords|\bwords\(\))\(\s*["'](\w+)\.(\w+)["']\s*[,)]""")


def test_every_sentence_is_in_every_language_with_the_same_gaps():
    for section, sentences in catalogue().items():
        for name, texts in sentences.items():
            assert set(texts) == set(Language), (section, name)
            english, chinese = (
                {gap for _, gap, *_ in Formatter().parse(text) if gap} for text in texts.values()
            )
            assert english == chinese, (section, name)


def test_no_section_hides_another():
    sections = Counter(list(documents.catalogue()))
    for file in WORD_FILES:
        sections.update(list(tomllib.loads(file.read_text(encoding="utf-8"))))
    assert [name for name, count in sections.items() if count > 1] == []


def test_every_key_that_is_written_out_has_its_sentence():
    known = documents.catalogue() | catalogue()
    sources = [*WEB.rglob("*.html"), *WEB.rglob("*.py")]
    keys = {key for path in sources for key in KEY.findall(path.read_text(encoding="utf-8"))}
    assert len(keys) > 50
    assert [(section, name) for section, name in keys if name not in known.get(section, ())] == []


@pytest.mark.parametrize(
    ("section", "names"),
    [
        ("role", Role),
        ("role_may", Role),
        ("priority", Priority),
        ("account_refusal", [refusal.name.lower() for refusal in Refusal]),
    ],
)
def test_every_member_has_its_words(section, names):
    assert set(catalogue()[section]) == set(names)


def test_the_station_gives_the_notices_that_the_reports_give():
    station = catalogue()["station"]
    assert (station["not_a_device"]["en"], station["stage_unvalidated"]["en"]) == NOTICES
