"""The English of the lower layers, as the station's pages say it."""

import ast
from pathlib import Path
from string import Formatter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from screening.papers import Language
from screening.web.rewording import listed_phrases, reworded

SOURCE = Path(__file__).parents[2] / "screening"


def gaps_of(text):
    return {gap for _, gap, *_ in Formatter().parse(text) if gap}


def test_every_phrase_is_still_written_by_some_module():
    written = "\n".join(
        node.value
        for path in SOURCE.rglob("*.py")
        if "web" not in path.relative_to(SOURCE).parts
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    pieces = {
        part.strip(" ,:'")
        for phrase in listed_phrases()
        for literal, *_ in Formatter().parse(phrase)
        for part in literal.replace(", or ", ": ").split(": ")
    }
    assert [piece for piece in pieces if piece not in written] == []


def test_every_phrase_has_its_chinese_and_no_gap_of_its_own():
    for phrase, texts in listed_phrases().items():
        assert Language.CHINESE in texts, phrase
        for text in texts.values():
            assert gaps_of(text) <= gaps_of(phrase), phrase
            assert "--" not in text
        assert Language.ENGLISH in texts or not ("--" in phrase or "`screening" in phrase), phrase


@pytest.mark.parametrize(
    ("english", "chinese"),
    [
        ("1/1 q/q, plaques, stage III", "1/1 q/q, 胸膜斑, 期别 III"),
        ("progression: profusion 0/- to 3/+", "较前进展\uff1a密集度由 0/- 升至 3/+"),
        (
            "notification by 2027-01-31; a diagnosis or clearance",
            "2027-01-31 前告知本人; 诊断或排除",
        ),
        ("worker unreadable {0}: the names differ", "工号 unreadable {0}\uff1a姓名不一致"),
        ("pleural effusion [ef] (Dr Plaques)", "胸腔积液 [ef] (Dr Plaques)"),
        ("left lower zone", "左下肺区"),
        ("backstage II, plaquesque", "backstage II, plaquesque"),
    ],
)
def test_phrases_are_replaced_whole_and_their_gaps_are_kept(english, chinese):
    assert reworded(english, Language.CHINESE) == chinese
    assert reworded(english, Language.ENGLISH) == english


@given(st.text("{}0 \\1<张三", max_size=30))
def test_text_with_no_phrase_stays_as_it_is(text):
    assert reworded(text, Language.CHINESE) == text
