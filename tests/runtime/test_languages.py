"""Text without spaces, and the segmenters that tokenize it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import Doc
from tokenizers import Tokenizer, models, pre_tokenizers

from conll_ner.corpus.typography import detokenize
from conll_ner.runtime import tokenizer
from conll_ner.runtime.tokenization.subwords import SubwordTokenizer
from conll_ner.runtime.tokenizer import configure_tokenizer

TEXT = "山田太郎は昨日、東京を訪れた。"


@pytest.fixture(scope="module")
def nlp():
    return configure_tokenizer(spacy.blank("ja"))


def test_a_text_past_sudachis_limit_gets_the_tokens_of_its_sentences(nlp):
    with pytest.raises(Exception, match="too long"):
        spacy.blank("ja")(TEXT * 1200)
    tokens = [(t.text, t.tag_, t.lemma_) for t in nlp(TEXT * 1200)]
    assert tokens == [(t.text, t.tag_, t.lemma_) for t in nlp(TEXT)] * 1200


@pytest.mark.parametrize("text", ["あ" * 20_000, "\ufdfa" * 4000, " " * 60_000], ids=len)
def test_a_long_text_without_stops_stays_whole(nlp, text):
    assert nlp(text).text == text


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([*"。、 \n\u3000.🎉…", "東京", "ＡＢＣ", "New", "\r\n", "㍿", "<b>"])),
    st.integers(1490, 1500),
)
def test_splitting_never_changes_the_text(nlp, parts, prefix_length):
    text = ("東京の" * 500)[:prefix_length] + "".join(parts)
    assert nlp.make_doc(text).text == text


def test_the_segmenter_serves_threads_and_worker_processes(nlp):
    with ThreadPoolExecutor(8) as pool:
        assert set(map(len, pool.map(nlp, [TEXT * 50] * 32))) == {50 * len(nlp(TEXT))}
    assert len(pickle.loads(pickle.dumps(nlp.tokenizer))(TEXT)) == len(nlp(TEXT))


def test_its_settings_can_change():
    settings = {"@tokenizers": tokenizer.SEGMENTER_NAME, "words": {"split_mode": "C"}}
    doc = spacy.blank("ja", config={"nlp": {"tokenizer": settings}})("選挙管理委員会。" * 400)
    assert doc[0].text == "選挙管理委員会"
    assert len(doc.user_data["sub_tokens"]) == len(doc) == 800


@pytest.mark.parametrize(("lang", "wrapped"), [("zh", True), ("de", False)])
def test_other_languages_get_their_own_tokenizer(lang, wrapped):
    nlp = configure_tokenizer(spacy.blank(lang))
    assert isinstance(nlp.tokenizer, tokenizer.Segmenter) == wrapped
    assert [t.text for t in nlp("北京 z.B.")] == [t.text for t in spacy.blank(lang)("北京 z.B.")]


def test_only_a_word_after_a_space_gets_a_leading_space():
    subwords = ["<unk>", "▁", "東京", "の", "▁NHK", "NHK", "▁nhk", "nhk", "a"]
    unigram = Tokenizer(models.Unigram([(subword, -1.0) for subword in subwords], unk_id=0))
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]  # as in XLM-R
    unigram.pre_tokenizer = pre_tokenizers.Sequence(steps)
    words = ["東京", "の", "NHK", "\n", "東京", "の", "\n", "NHK", "の"]
    doc = Doc(spacy.blank("zh").vocab, words=words, spaces=[i == 4 for i in range(len(words))])
    ids = SubwordTokenizer(unigram.to_str(), 0, 0)(doc).ids
    actual = [subwords[i] for i in ids if i]  # without the separators of the short lines
    assert actual == ["東京", "の", "NHK", "東京", "▁", "の", "▁NHK", "の"]


def test_bare_words_of_such_a_script_are_typed_without_spaces():
    assert detokenize(["New", "York", "の", "NHK", "は", "。"]) == "New YorkのNHKは。"
