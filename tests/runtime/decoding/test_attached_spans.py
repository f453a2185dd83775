import numpy as np
import pytest
from spacy.tokens import Doc
from spacy.vocab import Vocab

from conll_ner.runtime.batching.doc_batch import DocBatch
from conll_ner.runtime.decoding.attached_spans import join_attached_spans
from conll_ner.runtime.decoding.decoder import DecodedSpans

SEPARATE = [(0, 1, 0.9), (1, 2, 0.7), (2, 3, 0.8)]


@pytest.mark.parametrize(
    ("doc_words", "spaced", "label_ids", "expected"),
    [
        ([["Jean", "-", "Pierre"]], False, [0, 0, 0], [(0, 3, 0.7)]),
        ([["Jean", "-", "Pierre"]], False, [0, 0, 1], [(0, 2, 0.7), (2, 3, 0.8)]),
        ([["Mc", "Coy"], [], ["Pierre"]], False, [0, 0, 0], [(0, 2, 0.7), (2, 3, 0.8)]),
        ([["Ada", "Bo", "Cy"]], True, [0, 0, 0], SEPARATE),
        ([["東京", "大阪", "京都"]], False, [0, 0, 0], SEPARATE),
    ],
)
def test_only_the_parts_of_one_word_are_joined(doc_words, spaced, label_ids, expected):
    batch = DocBatch(Doc(Vocab(), words, [spaced] * len(words)) for words in doc_words)
    starts, ends, probabilities = map(np.array, zip(*SEPARATE, strict=True))
    decoded = DecodedSpans(starts, ends, np.array(label_ids), lambda: probabilities)
    starts, ends, _, compute_probabilities = join_attached_spans(batch, decoded)
    assert list(zip(starts, ends, compute_probabilities(), strict=True)) == expected
