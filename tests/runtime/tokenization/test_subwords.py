import copy
import textwrap
from itertools import pairwise

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from conll_ner.runtime.batching.doc_batch import DocBatch
from conll_ner.runtime.batching.packed_batch import Packing, pack_encoding
from conll_ner.runtime.batching.windows import MAX_TOKEN_SUBWORDS
from conll_ner.runtime.pretrained.loading import load_pretrained
from conll_ner.runtime.tokenization import subwords

ENGLISH = spacy.blank("en")


@pytest.fixture(scope="module")
def tokenizer(encoders):
    return load_pretrained(str(encoders["roberta"]))[1]


def test_subwords_match_those_of_the_whole_text_with_a_leading_space(tokenizer):
    text = "Maria Okafor (64) visited Oslo, Norway."
    expected = Tokenizer.from_str(tokenizer.tokenizer_json).encode(" " + text).ids
    assert [
        *tokenizer.template.opening,
        *tokenizer(ENGLISH(text)).ids,
        *tokenizer.template.closing,
    ] == expected


def test_a_literal_special_token_is_ordinary_text_after_copying_too(tokenizer):
    doc = spacy.tokens.Doc(ENGLISH.vocab, words=["a", "</s>", "<pad>"], spaces=[False] * 3)
    for each in (tokenizer, copy.deepcopy(tokenizer)):
        assert not {*tokenizer.template.closing, tokenizer.padding_id} & set(each(doc).ids)


def test_invisible_characters_and_decomposed_accents_change_no_subword(tokenizer):
    plain, marked = (ENGLISH(t) for t in ("Zürich bank", "\ufeffZu\u0308\u00adrich ba\u200bnk"))
    assert tokenizer(marked).ids.tolist() == tokenizer(plain).ids.tolist()


def test_caseless_text_is_encoded_in_its_likely_case(tokenizer):
    def encode_text(text):
        return tokenizer(ENGLISH(text)).ids.tolist()

    cased = encode_text("Maria said on Monday")
    assert encode_text("maria said on monday") == encode_text("MARIA SAID ON MONDAY") == cased
    assert cased != encode_text("Maria said on monday")
    assert encode_text("MARIA SAID\nShe said ON MONDAY") == encode_text(
        "Maria said\nShe said ON MONDAY"
    )
    assert encode_text("She said ON MONDAY") != encode_text("She said on Monday")


def test_a_long_token_is_truncated(tokenizer):
    assert len(tokenizer(ENGLISH("qz" * 10_000)).ids) == MAX_TOKEN_SUBWORDS


def test_the_cache_is_bounded(tokenizer, monkeypatch):
    monkeypatch.setattr(subwords, "MAX_CACHED_TOKENS", 10)
    doc = ENGLISH(" ".join(f"w{i}" for i in range(50)))
    assert tokenizer(doc).ids.tolist() == tokenizer(doc).ids.tolist()
    assert tokenizer.cache_size <= 10


def test_shapes_keep_the_case_that_an_uncased_tokenizer_drops(encoders):
    uncased = load_pretrained(str(encoders["bert"]))[1]
    encodings = [uncased(ENGLISH(f"{word} is Big")) for word in ("oslo", "Oslo", "OSLO", "osLo")]
    assert len({tuple(encoding.ids) for encoding in encodings}) == 1
    assert len({tuple(encoding.shapes[0]) for encoding in encodings}) == 4


TEXTS = st.lists(st.text(st.sampled_from("aAB .\n”é😀\u200b"), max_size=150), max_size=4)


@given(st.lists(TEXTS.map("".join) | st.just(textwrap.fill("the bank met " * 20, 50)), max_size=4))
def test_encoding_is_independent_of_the_batch(tokenizer, texts):
    docs = [ENGLISH(text) for text in texts]
    batched, separate = tokenizer(*docs, unwrap=True), [tokenizer(doc, unwrap=True) for doc in docs]
    for field in ("ids", "shapes", "breaks"):
        assert getattr(batched, field).tolist() == [
            x for p in separate for x in getattr(p, field).tolist()
        ]


@given(TEXTS, st.sampled_from([0, 8]), st.booleans())
def test_batches_map_each_token_to_its_first_subword(tokenizer, texts, pad_to, mixed):
    docs = [ENGLISH(text) for text in texts]
    encoding = tokenizer(*docs)
    spans = enumerate(pairwise(encoding.offsets))
    expected = [(token, encoding.ids[a]) for token, (a, b) in spans if a < b]
    actual = []
    for batch in pack_encoding(encoding, tokenizer.template, 40, Packing(100, pad_to, mixed)):
        assert len(batch.ids) == batch.get_padding_mask().sum() <= 100
        assert np.array_equal(batch.positions, batch.get_padding_mask().nonzero()[1])
        assert np.array_equal(batch.positions == 0, batch.ids == tokenizer.template.opening[0])
        actual += zip(batch.tokens, batch.ids[batch.output_indices], strict=True)
    assert sorted(actual) == expected
    assert set(np.flatnonzero(~DocBatch(docs).is_blank)) <= dict(actual).keys()
