import pickle

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc, DocBin, Span

from conll_ner.runtime.annotations import LabeledSpan
from conll_ner.runtime.chunks import get_chunks, set_chunks
from conll_ner.runtime.confidence import set_scores
from conll_ner.runtime.span_groups import AlignedSpanGroup

TEXT = "Maria Okafor visited Berlin on Monday."
VOCAB = spacy.blank("en").vocab

# Doc.from_docs skips the placeholder that a Doc without scores has for `to_json`.
pytestmark = pytest.mark.filterwarnings("ignore:.*W101")


def describe_spans(spans):
    return [(span.start_char, span.text, span.label_) for span in spans]


def get_round_trips(doc):
    docbin = DocBin().from_bytes(DocBin(store_user_data=True, docs=[doc]).to_bytes())
    return [
        Doc(doc.vocab).from_bytes(doc.to_bytes()),
        Doc(doc.vocab).from_json(doc.to_json(underscore=["score"])),
        *docbin.get_docs(doc.vocab),
        doc.copy(),
        Doc.from_docs([doc]),
    ]


def merge_tokens(doc, start, end):
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[start:end])


def split_token(doc, index):
    token = doc[index]
    with doc.retokenize() as retokenizer:
        retokenizer.split(token, [token.text[:1], token.text[1:]], [(token, 0), (token, 1)])


def retokenize_randomly(doc, data):
    for _ in range(data.draw(st.integers(1, 3))):
        index = data.draw(st.integers(0, len(doc) - 1))
        if doc[index].is_alpha and len(doc[index]) > 1 and data.draw(st.booleans()):
            split_token(doc, index)
        else:
            merge_tokens(doc, index, index + data.draw(st.integers(1, 3)))


@pytest.mark.parametrize("factory", ["merge_entities", "merge_noun_chunks"])
@pytest.mark.parametrize("position", [{"after": "chunker"}, {"last": True}])
def test_a_doc_serializes_after_a_merging_pipe(nlp, factory, position):
    unmerged = nlp(TEXT)
    expected = describe_spans(unmerged.spans["chunks"])
    nlp.add_pipe("entity_ruler", first=True).add_patterns(
        [{"label": "PER", "pattern": "Maria Okafor"}]
    )
    nlp.add_pipe(factory, **position)
    doc = nlp(TEXT)
    assert doc[0].text == "Maria Okafor"
    for restored in get_round_trips(doc):
        assert describe_spans(restored.spans["chunks"]) == expected
        assert [chunk.text for chunk in restored.noun_chunks] == [
            "Maria Okafor",
            "Berlin",
            "Monday",
        ]
        assert [ent._.score for ent in restored.ents] == [ent._.score for ent in doc.ents]


def test_worker_processes_return_merged_docs(nlp):
    expected = nlp(TEXT)
    nlp.add_pipe("merge_entities")
    nlp.add_pipe("merge_noun_chunks")
    for doc in nlp.pipe([TEXT] * 2, n_process=2, batch_size=1):
        assert len(doc) == len(expected) - 1
        assert describe_spans(doc.spans["chunks"]) == describe_spans(expected.spans["chunks"])
        assert [ent._.score for ent in doc.ents] == [ent._.score for ent in expected.ents]


def test_noun_chunks_follow_a_merge_in_a_deserialized_doc(nlp):
    doc = pickle.loads(pickle.dumps(nlp(TEXT)))
    merge_tokens(doc, 0, 2)
    assert [chunk.text for chunk in doc.noun_chunks] == ["Maria Okafor", "Berlin", "Monday"]


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(1, 3)), max_size=5), st.data())
def test_a_group_keeps_exactly_the_spans_that_tokens_still_cover(ranges, data):
    doc = Doc(VOCAB, words=[letter * 3 for letter in "abcdefgh"], spaces=[True] * 8)
    spans = [doc.char_span(4 * i, 4 * min(i + n, 8) - 1, "X", "Q1", span_id="s") for i, n in ranges]
    scores = [span.start_char / 100 for span in spans]
    doc.spans["predicted"] = AlignedSpanGroup(doc, spans=spans, attrs={"scores": scores})
    set_scores(doc, zip(spans, scores, strict=True))
    originals = describe_spans(spans)
    retokenize_randomly(doc, data)
    expected = [row for row in originals if doc.char_span(row[0], row[0] + len(row[1]))]
    for restored in get_round_trips(doc):
        assert describe_spans(restored.spans["predicted"]) == expected
    group = doc.spans["predicted"]
    assert (
        group.attrs["scores"] == [s._.score for s in group] == [s.start_char / 100 for s in group]
    )
    assert all((span.kb_id_, span.id_) == ("Q1", "s") for span in group)


@given(st.data())
def test_chunks_stay_disjoint_and_cover_their_text(data):
    doc = Doc(VOCAB, words=[letter * 3 for letter in "abcdefgh"], spaces=[True] * 8)
    set_chunks(
        doc, [LabeledSpan(*row) for row in [(0, 2, "NP"), (2, 3, "PP"), (4, 7, "NP")]], "last_noun"
    )
    originals = [(chunk.text, chunk.label_) for chunk in doc.spans["chunks"]]
    retokenize_randomly(doc, data)
    chunks = get_chunks(Doc(VOCAB).from_bytes(doc.to_bytes()))
    assert not doc.spans["chunks"].has_overlap
    for text, label in originals:
        assert any(text in chunk.text and chunk.label_ in (label, "NP") for chunk in chunks)


def test_a_group_can_be_indexed_and_edited_when_the_token_count_is_unchanged():
    def build_doc():
        doc = Doc(VOCAB, words=["New", "York", "and", "Oslo", "too"])
        doc.spans["predicted"] = AlignedSpanGroup(doc, spans=[doc[0:2], doc[2:3]])
        merge_tokens(doc, 0, 2)
        split_token(doc, 3)
        return doc

    indexed, appended, extended, assigned = (build_doc() for _ in range(4))
    assert indexed.spans["predicted"][1].text == "and"
    appended.spans["predicted"].append(appended[2:3])
    extended.spans["predicted"] += [extended[2:3]]
    assigned.spans["predicted"][1] = assigned[2:3]
    for doc in (appended, extended):
        assert [span.text for span in doc.spans["predicted"]] == ["New York", "and", "Oslo"]
    assert [span.text for span in assigned.spans["predicted"]] == ["New York", "Oslo"]


@pytest.mark.parametrize("other_key_count", [0, 1000])
def test_an_entity_that_a_merge_extends_keeps_its_score(other_key_count):
    doc = Doc(VOCAB, words=["Siemens", "itself", "and", "the", "Lima", "office"])
    doc.user_data.update({("._.", "note", i, None): i for i in range(other_key_count)})
    doc.ents = [Span(doc, 0, 1, "ORG"), Span(doc, 4, 5, "LOC")]
    doc.spans["predicted"] = AlignedSpanGroup(doc)
    set_scores(doc, zip(doc.ents, [0.75, 0.5], strict=True))
    merge_tokens(doc, 3, 6)
    merge_tokens(doc, 0, 2)
    assert [(ent.text, ent._.score) for ent in doc.ents] == [("Siemens itself", 0.75)]
    assert Span(doc, 0, 1, "PER")._.score is None
    for restored in get_round_trips(doc):
        assert [(ent.text, ent._.score) for ent in restored.ents] == [("Siemens itself", 0.75)]


def test_open_ner_spans_follow_a_merge(encoders):
    nlp = spacy.blank("en")
    open_ner = nlp.add_pipe("open_ner", config={"model": str(encoders["roberta"])})
    doc = nlp.make_doc(TEXT)
    spans = [
        Span(doc, 0, 2, "person", span_id="open_ner"),
        Span(doc, 6, 7, "x", span_id="open_ner"),
    ]
    open_ner.set_annotations([doc], [list(zip(spans, [0.75, 0.5], strict=True))])
    merge_tokens(doc, 0, 2)
    for restored in get_round_trips(doc):
        scored = [(span.text, span._.score) for span in restored.spans["open_ner"]]
        assert scored == [("Maria Okafor", 0.75), (".", 0.5)]
