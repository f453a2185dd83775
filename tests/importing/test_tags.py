import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import Doc
from spacy.vocab import Vocab

from conll_ner.importing.tags import parse_tag_names
from conll_ner.runtime.batching.doc_batch import DocBatch
from conll_ner.runtime.decoding.decoder import Decoder
from conll_ner.runtime.decoding.tag_scheme import TagScheme
from conll_ner.runtime.errors import UserError

VOCAB = Vocab()


def decode_tags(names, predicted_names):
    """Return the spans of a model with the outputs `names` that predicts `predicted_names`."""
    tag_set = parse_tag_names(names)
    weight, bias = tag_set.convert_classifier(10 * np.eye(len(names)), np.zeros(len(names)))
    scores = weight.T[[names.index(name) for name in predicted_names]] + bias
    scheme = TagScheme(tag_set.labels, tag_set.scheme_name)
    batch = DocBatch([Doc(VOCAB, ["a"] * len(scores))])
    decoded = Decoder(scheme, scheme.transitions).decode(batch, scores)
    return batch.split_spans(*decoded[:3], scheme.labels)[0]


@pytest.mark.parametrize(
    ("names", "scheme_name", "labels"),
    [
        ("B-creative-work I-creative-work O", "IOB2", ["creative-work"]),
        ("O B-PER B-LOC", "IOB2", ["LOC", "PER"]),
        ("B-LOC I-LOC I-PER O", "IOB1", ["LOC", "PER"]),
        ("O B-PER I-PER DATE", "IOB1", ["DATE", "PER"]),
        ("O PER E-MAIL", "IOB1", ["E-MAIL", "PER"]),
        ("O I-BAN CITY NAME X", "IOB1", ["CITY", "I-BAN", "NAME", "X"]),
        ("O B-X I-X E-X S-X", "BILOU", ["X"]),
        ("[PAD] O B-PER I-PER X [CLS] [SEP] <pad>", "IOB2", ["PER"]),
        ("0 b_first_name i_first_name", "IOB2", ["first_name"]),
        ("OTHER PER-B PER-I", "IOB2", ["PER"]),
        ("O B I", "IOB2", ["ENTITY"]),
        ("O B-人名 M-人名 E-人名 S-人名", "BILOU", ["人名"]),
    ],
)
def test_the_scheme_and_the_labels_are_read(names, scheme_name, labels):
    tag_set = parse_tag_names(names.split())
    assert (tag_set.scheme_name, tag_set.labels) == (scheme_name, labels)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("LABEL_0 LABEL_1", "placeholders"),
        ("0 1 2", "placeholders"),
        ("NOUN VERB", "no tag O"),
        ("O [PAD]", "no entity tags"),
        ("O B-PER I-PER B-PER", "two outputs for the tag 'B-PER'"),
    ],
)
def test_unusable_tags_are_refused_with_the_remedy(names, message):
    with pytest.raises(UserError, match=f"{message}.*--tag-names"):
        parse_tag_names(names.split())


# The prefixes of a span's first, inner and last token, and of a span of one token.
@pytest.mark.parametrize("prefixes", ["BIIB", "BILU", "BIES", "BMES", "BIIS", "IIEE", "BIEB"])
@settings(max_examples=15)
@given(st.data(), st.lists(st.tuples(st.integers(1, 4), st.sampled_from(["", "A", "c-d"]))))
def test_each_scheme_decodes_to_its_spans_in_any_output_order(prefixes, data, segments):
    first, inner, last, unit = prefixes
    names = ["O", *sorted({f"{prefix}-{label}" for prefix in prefixes for label in ("A", "c-d")})]
    predicted_names, expected = ["O"], []
    for length, label in segments:
        span_prefixes = [unit] if length == 1 else [first, *[inner] * (length - 2), last]
        if label:
            expected.append((len(predicted_names), len(predicted_names) + length, label))
        predicted_names += [f"{prefix}-{label}" if label else "O" for prefix in span_prefixes]
    assert decode_tags(data.draw(st.permutations(names)), predicted_names) == expected


@pytest.mark.parametrize(
    ("names", "predicted_names", "expected"),
    [
        ("O A C", "A A C O A", [(0, 2, "A"), (2, 3, "C"), (4, 5, "A")]),
        ("O B-A I-A I-C", "I-A I-A B-A I-C I-C", [(0, 2, "A"), (2, 3, "A"), (3, 5, "C")]),
        ("O B-A I-A B-C", "B-C B-C B-A I-A", [(0, 1, "C"), (1, 2, "C"), (2, 4, "A")]),
        ("O B-A L-A U-A B-C", "B-A L-A B-C O", [(0, 2, "A"), (2, 3, "C")]),
    ],
)
def test_each_label_of_an_incomplete_tag_set_is_predicted(names, predicted_names, expected):
    assert decode_tags(names.split(), predicted_names.split()) == expected
