import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc

from conll_ner.runtime.batching.doc_batch import DocBatch
from conll_ner.runtime.decoding.consistency import add_mention_votes
from conll_ner.runtime.decoding.tag_scheme import TagScheme
from conll_ner.runtime.errors import UserError

VOCAB = spacy.blank("en").vocab
WORDS = st.lists(st.sampled_from(["Jordan", "JORDAN", "jordan", "Oslo", "said"]), max_size=8)


@given(st.lists(WORDS, max_size=3), st.sampled_from(["BILOU", "IOB2"]), st.integers(0, 99))
def test_each_tag_gains_the_mean_probability_of_its_label_at_the_other_mentions(texts, name, seed):
    scheme, batch = TagScheme(["LOC", "PER"], name), DocBatch(Doc(VOCAB, each) for each in texts)
    scores = np.random.default_rng(seed).normal(0, 3, (batch.token_count, len(scheme.tags)))
    probabilities = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    has_same_label = np.array([[a[2:] == b[2:] for a in scheme.tags] for b in scheme.tags])
    expected = scores.copy()
    for words, offset in zip(texts, batch.offsets, strict=False):
        mentions = {offset + i: word.lower() for i, word in enumerate(words) if not word.islower()}
        for index, word in mentions.items():
            if others := [i for i, other in mentions.items() if other == word and i != index]:
                expected[index] += 2 * probabilities[others].mean(axis=0) @ has_same_label
    actual = add_mention_votes(batch, scores.astype(np.float32), scheme, 2)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(("consistency", "label"), [(0, "LOC"), (1, "PER")])
def test_a_close_decision_follows_a_confident_mention(consistency, label):
    nlp = spacy.blank("en")
    ner = nlp.add_pipe("conll_ner_ner", config={"consistency": consistency})
    for each in ("LOC", "PER"):
        ner.add_label(each)
    scores = np.zeros((3, len(ner.tags)), np.float32)
    for index, tag, score in [(0, "U-PER", 9), (1, "O", 9), (2, "U-LOC", 5.5), (2, "U-PER", 5)]:
        scores[index, ner.tags.index(tag)] = score
    (entities,) = ner.decode_scores([nlp.make_doc("Jordan met Jordan")], scores)
    assert [span.label_ for span, _ in entities] == ["PER", label]


def test_a_negative_consistency_is_refused():
    with pytest.raises(UserError, match="consistency is -1"):
        spacy.blank("en").add_pipe("conll_ner_ner", config={"consistency": -1})
