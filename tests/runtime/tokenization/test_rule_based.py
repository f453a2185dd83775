import copy
import json
import re

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokenizer import Tokenizer

from conll_ner.runtime.tokenization.rule_based import MarkupAwareTokenizer
from conll_ner.runtime.tokenizer import configure_tokenizer, extend_tokenizer

SPACY_ENGLISH = spacy.blank("en")
ENGLISH = configure_tokenizer(spacy.blank("en"))
FRAGMENTS = [
    *("Oslo", "don't", "U.S.", "&amp;", "&uuml;", "<b>", "</b>", '<a href="a b">', "](x)", "[1]"),
    *("http://a.org/b", "a@b.org", "東京", "🎉", "\u200b", "\u0301", "\u00a0", "  ", "\r\n"),
    *" \n\t.,;:'\"()[]{}<>*_-=|\\&/",
]


def tokenize(text, nlp=ENGLISH):
    return [token.text for token in nlp.make_doc(text)]


@pytest.mark.parametrize(
    "expected",
    [
        "Lisbon¦.¦[1]¦[note 2]",
        "[¦New¦ York¦](https://example.com/a_(b))¦.",
        '<a href="/a b" hidden>¦U.S.¦</a>¦\'s',
        "Quill¦;¦Brenner¦|¦Oslo¦(¦CEO¦)",
        "Quill¦,¦--¦who",
        "Quill¦-¦ she",
        "Quill¦´s",
        "Vienna¦.¦¹",
        "NATO¦.¦Then",
        "Tokyo¦（¦東京¦）¦on",
        "Oslo¦Москва",
        "•¦Quill¦👩‍👩‍👧¦Oslo",
        "**¦AT&amp;T¦**",
        "M&uuml;ller¦&#39;s¦&nbsp;¦dog",
        "Malmo\u0308¦.",
        "Quill¦ <¦q@example.org¦>¦;¦Brenner",
        "<¦Marta¦>¦ hi",
        "do¦n't¦|¦ca¦n't",
    ],
)
def test_glued_text_is_split(expected):
    tokens = expected.split("¦")
    assert tokenize("".join(tokens)) == [token.lstrip(" ") for token in tokens]


@pytest.mark.parametrize(
    "word",
    [
        *("AT&T", "O'Brien", "O´Brien", "U.S.", "C++", "TNFα", "COVID-19", "1,200.50", "12/31/99"),
        *("@ada_okafor", "ada.o+x@mail.example.org", "www.example.org/a/b", "example.org"),
        "https://example.org:8080/a_(b),c?d=1&e[]=2#f",
    ],
)
@pytest.mark.parametrize("form", ["{}", "({}),", "<b>{}</b>", "x|{}|y", "x; **{}**[1]"])
def test_words_with_punctuation_stay_whole(word, form):
    assert word in tokenize(form.format(word))


def test_ordinary_text_has_spacys_tokens(articles):
    extra = "He said: \"It's 5km (and/or 3.1 mi.) from St. John's -- isn't it?\" :) $5, 10%."
    for text in (*articles, extra):
        assert tokenize(text) == tokenize(text, SPACY_ENGLISH)


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=30).map("".join))
def test_the_text_is_unchanged(text):
    doc = ENGLISH(text)
    assert doc.text == text
    assert all(text[token.idx : token.idx + len(token)] == token.text != "" for token in doc)


def test_special_cases_and_their_norms_apply_beside_markup():
    nlp = configure_tokenizer(spacy.blank("en"))
    nlp.tokenizer.add_special_case("A|B", [{"ORTH": "A|B"}])
    assert [token.norm_ for token in nlp("<b>can't</b> (A|B)")][1:6:2] == ["can", "</b>", "a|b"]


@pytest.mark.parametrize(
    "unit", ["=", "!", "'s", "US$", "a:", "(", "a.", "a-", '{"a":1},', "<a b=", "[[", "\u200b."]
)
def test_spacys_rules_do_linear_work(unit):
    nlp = configure_tokenizer(spacy.blank("en"))
    search, searched_lengths = nlp.tokenizer.prefix_search, []
    nlp.tokenizer.prefix_search = lambda text: searched_lengths.append(len(text)) or search(text)
    searched_lengths.clear()
    text = f"x{unit * 3000}"
    assert nlp(text).text == text
    assert 0 < sum(searched_lengths) < 10 * len(text)


def test_it_is_stored_and_copied(tmp_path):
    ENGLISH.to_disk(tmp_path)
    for nlp in (spacy.load(tmp_path), copy.deepcopy(ENGLISH)):
        assert tokenize("Oslo.[1]", nlp) == ["Oslo", ".", "[1]"]


def test_a_pipe_extends_the_default_tokenizer_and_keeps_its_rules():
    nlp = spacy.blank("en")
    nlp.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    nlp.add_pipe("answerer")
    assert tokenize("gimme[1]", nlp) == ["gim", "me", "[1]"]


def test_a_custom_tokenizer_is_left_alone():
    nlp = spacy.blank("en")
    nlp.tokenizer = Tokenizer(nlp.vocab, token_match=re.compile(r"\S+").match)
    extend_tokenizer(nlp)
    assert not isinstance(nlp.tokenizer, MarkupAwareTokenizer)


def test_minified_json_is_split_at_its_values():
    assert tokenize(json.dumps([{"city": "Oslo"}] * 500, separators=",:")).count("Oslo") == 500


def test_a_segmenter_gets_the_text_between_markup():
    nlp = configure_tokenizer(spacy.blank("zh"))
    assert tokenize('<a href="x">北京</a> 人[1]', nlp) == [
        '<a href="x">',
        *"北京",
        "</a>",
        "人",
        "[1]",
    ]
