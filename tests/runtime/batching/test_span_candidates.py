from itertools import combinations

import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc

from conll_ner.runtime.batching.doc_batch import DocBatch
from conll_ner.runtime.batching.span_candidates import SpanCandidates

VOCAB = spacy.blank("en").vocab


@given(st.lists(st.lists(st.sampled_from(["a", "b", "\n", "\n\n"]), max_size=7)), st.integers(1, 4))
def test_candidates_are_all_short_runs_of_words_within_a_doc_and_a_paragraph(texts, max_words):
    docs = [Doc(VOCAB, words=words, spaces=[False] * len(words)) for words in texts]
    tokens = [(index, token.text) for index, doc in enumerate(docs) for token in doc]
    expected = [
        (start, end)
        for start, end in combinations(range(len(tokens) + 1), 2)
        if (inside := [text for _, text in tokens[start:end]])[0].isalpha()
        and inside[-1].isalpha()
        and "\n\n" not in inside
        and sum(map(str.isalpha, inside)) <= max_words
        and tokens[start][0] == tokens[end - 1][0]
    ]
    candidates = SpanCandidates.from_batch(DocBatch(docs), max_words)
    first, last = (candidates.word_indices[i] for i in candidates.get_word_ranges(0, len(tokens)))
    assert list(zip(first, last + 1, strict=True)) == expected
