import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import Doc, DocBin

from conll_ner.runtime.decoding.open_tags import MAX_SPAN_WORDS, decode_open_spans
from conll_ner.runtime.errors import UserError
from conll_ner.runtime.prompts.labels import LABELS_KEY, normalize_label


def get_spans(doc):
    return [(s.start_char, s.end_char, s.label_, s._.score) for s in doc.spans["open_ner"]]


def build_options(labels, **options):
    return {"component_cfg": {"open_ner": {"labels": labels, **options}}}


@pytest.fixture(scope="module")
def shared_nlp(open_model):
    return spacy.load(open_model, config={"components.open_ner.window": 70})


def test_training_lowers_the_loss_and_stores_the_corpus_labels(open_nlp):
    assert open_nlp.get_pipe("open_ner").labels == ("LOC", "MISC", "ORG", "PER")
    losses = [loss for _, loss in open_nlp.meta["training"]["history"]["loss"]]
    assert np.mean(losses[-20:]) < 0.9 * np.mean(losses[:20])


def test_labels_come_from_the_call_the_doc_or_the_pipe(open_nlp, articles):
    def get_labels(doc):
        return {span.label_ for span in doc.spans["open_ner"]}

    text, low = articles[0], {"threshold": 0.02}
    open_nlp.get_pipe("open_ner").labels = {"PER": "a name", "LOC": None}
    assert get_labels(open_nlp(text, **build_options(None, **low))) == {"PER", "LOC"}
    doc = open_nlp.make_doc(text)
    doc.user_data[LABELS_KEY] = ["ORG"]
    assert get_labels(open_nlp(doc, **build_options(None, **low))) == {"ORG"}
    assert get_labels(open_nlp(doc, **build_options(["Loc"], **low))) == {"Loc"}
    assert {entity.label_ for entity in doc.ents} == {"Loc"}
    (doc,) = open_nlp.pipe([text], **build_options(iter(["PER"]), **low))
    assert get_labels(doc) == {"PER"}


def test_results_are_independent_of_batch_threads_processes_and_label_order(shared_nlp, articles):
    nlp, texts = shared_nlp, [*articles, "", " ".join(articles)]
    expected = [get_spans(nlp(text)) for text in texts]
    assert expected[-1][-1][1] > 0.9 * len(texts[-1])
    assert list(map(get_spans, nlp.pipe(texts))) == expected
    assert list(map(get_spans, nlp.pipe(texts, n_process=2, batch_size=3))) == expected
    assert (
        list(map(get_spans, nlp.pipe(texts, **build_options(["PER", "ORG", "MISC", "LOC"]))))
        == expected
    )
    with ThreadPoolExecutor(4) as pool:
        assert list(map(get_spans, pool.map(nlp, texts))) == expected
    assert get_spans(pickle.loads(pickle.dumps(nlp))(texts[0])) == expected[0]
    with nlp.memory_zone():
        assert get_spans(nlp(texts[0], **build_options(["a new label", "PER"], threshold=0)))
    assert get_spans(nlp(texts[0], **build_options(["a new label", "PER"], threshold=0)))


def test_one_label_per_pass_makes_labels_independent(open_model, articles):
    nlp = spacy.load(open_model, config={"components.open_ner.labels_per_pass": 1})
    combined = get_spans(nlp(articles[0]))
    separate = [
        get_spans(nlp(articles[0], **build_options([x]))) for x in ("LOC", "MISC", "ORG", "PER")
    ]
    assert sorted(combined) == sorted(span for spans in separate for span in spans) != []


def test_int8_has_the_adapter_merged_and_is_shared(open_model, open_nlp, shared_nlp, articles):
    def get_scores(nlp):
        spans = get_spans(nlp(articles[0], **build_options(None, threshold=0.1)))
        return {span[:3]: span[3] for span in spans}

    float_nlp = spacy.load(open_model, config={"components.open_ner.int8": False})
    int8, shared, exact = (n.get_pipe("open_ner").shim for n in (open_nlp, shared_nlp, float_nlp))
    assert int8.uses_int8 and not exact.uses_int8
    assert int8.onnx_backend is shared.onnx_backend
    actual, expected = get_scores(open_nlp), get_scores(float_nlp)
    confident = [key for key, score in expected.items() if score > 0.2]
    assert [actual[key] for key in confident] == pytest.approx(
        [expected[key] for key in confident], abs=0.02
    )
    assert confident and actual != expected


def test_torch_and_onnx_agree(open_model, articles, monkeypatch):
    open_nlp = spacy.load(open_model, config={"components.open_ner.int8": False})
    shim, options = open_nlp.get_pipe("open_ner").shim, build_options(None, threshold=0.5)
    shim.set_calibration(None)
    expected = get_spans(open_nlp(articles[0], **options))
    shim.network.mixed_precision = False
    monkeypatch.setattr(type(shim), "onnx_backend", None)
    actual = get_spans(open_nlp(articles[0], **options))
    assert actual == [(*span[:3], pytest.approx(span[3], abs=1e-3)) for span in expected] != []


def test_spans_on_the_same_tokens_have_separate_scores(nlp, open_nlp, articles):
    plain = [(e.start, e.end, e.label_, e._.score) for e in nlp(articles[0]).ents]
    nlp.add_pipe("open_ner", source=open_nlp).ents = False
    doc = nlp(articles[0], **build_options(None, threshold=0))
    spans = doc.spans["open_ner"]
    assert len({(span.start, span.end) for span in spans}) < len(spans)
    assert {e[:3] for e in plain} & {(span.start, span.end, span.label_) for span in spans}
    assert [span._.score for span in spans] == spans.attrs["scores"]
    assert [(e.start, e.end, e.label_, e._.score) for e in doc.ents] == plain
    (loaded,) = DocBin(store_user_data=True, docs=[doc]).get_docs(nlp.vocab)
    assert get_spans(loaded) == get_spans(doc)
    assert doc.to_json(underscore=["score"])["spans"]["open_ner"]


def test_setting_ents_keeps_other_pipes_entities(open_nlp, articles):
    before = open_nlp(articles[0])
    scores = {span[:3]: span[3] for span in get_spans(before)}
    assert all(scores[e.start_char, e.end_char, e.label_] == e._.score for e in before.ents)
    ruler = open_nlp.add_pipe("entity_ruler", first=True)
    ruler.add_patterns([{"label": "MINE", "pattern": before.ents[0][0].text}])
    after = open_nlp(articles[0])
    assert after.ents[0].label_ == "MINE"
    assert len(after.ents) > 1
    assert get_spans(after) == get_spans(before)


def test_the_span_group_keeps_its_doc_alive_until_it_is_released(open_nlp, articles):
    spans = open_nlp(articles[0], **build_options(None, threshold=0)).spans["open_ner"]
    gc.collect()
    assert spans[0]._.score > 0
    doc = weakref.ref(spans.doc)
    del spans
    gc.collect()
    assert doc() is None


def test_the_threshold_only_drops_spans(open_nlp, articles):
    low, high = (
        get_spans(open_nlp(articles[0], **build_options(None, threshold=t))) for t in (0.05, 0.5)
    )
    assert [span for span in low if span[3] >= 0.5] == high != low


@settings(max_examples=40)
@given(
    st.text(st.characters(codec="utf-8") | st.sampled_from(" \n\u200b😀</s>"), max_size=200),
    st.sampled_from(["</s>", "a; b", "人名", "${x}", "😀"]),
)
def test_spans_are_valid_for_arbitrary_text(shared_nlp, text, label):
    doc = shared_nlp(text, **build_options([label, "PER"], threshold=0))
    assert doc.text == text
    for span in doc.spans["open_ner"]:
        assert not (span[0].is_space or span[-1].is_space or "\n\n" in span.text)
        assert 0 < span._.score <= 1


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(1, MAX_SPAN_WORDS)), max_size=6), st.data()
)
def test_a_span_with_uniform_probabilities_is_decoded_whole(layout, data):
    spans, end = [], 0
    for gap, length in layout:
        spans.append((end + gap, end := end + gap + length, data.draw(st.floats(0.2, 1))))
    tags = np.zeros((end + 1, 2, 2), dtype=np.float32)
    for start, end, score in spans:
        tags[start, 0], tags[start + 1 : end, 1] = score, score
    expected = [(a, b, i, pytest.approx(s, rel=1e-4)) for a, b, s in spans for i in range(2)]
    assert list(zip(*decode_open_spans(tags, 0.1), strict=True)) == expected


@given(st.integers(0, 2**32))
def test_spans_of_one_label_never_overlap(seed):
    tags = np.random.default_rng(seed).dirichlet([1, 1, 1], (30, 2)).transpose(0, 2, 1)[:, 1:]
    starts, ends, labels, _ = decode_open_spans(tags, 0)
    spans = list(zip(starts[labels == 1], ends[labels == 1], strict=True))
    assert all(first[1] <= second[0] for first, second in pairwise(spans))
    assert ends.max() <= 30


@pytest.mark.parametrize("label", ["FOOTBALL_CLUB", "FootballClub", " Football\u00a0club\n"])
def test_a_label_is_normalized_to_lowercase_words(label):
    assert normalize_label(label) == "football club"


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([], "no labels"),
        ("drug", "Give a list"),
        (["drug", " "], "not a valid label"),
        ([1], "not a valid label"),
        ({"drug": 1}, "not a string"),
        ({"drug": "very " * 400}, "too long"),
        (["x" * 10**6], "too long"),
        (["\ud83d"], "half an emoji"),
        (map(str, range(10**9)), "more than 500 labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_labels_are_rejected(open_nlp, labels, message):
    with pytest.raises(UserError, match=message):
        open_nlp("Oslo", **build_options(labels))


def test_many_labels_take_several_passes(shared_nlp):
    labels = [f"kind {number}" for number in range(60)]
    doc = Doc(shared_nlp.vocab, words=["Maria", "Okafor", "left", "Oslo"])
    (scored,) = shared_nlp.get_pipe("open_ner").predict([doc], labels=labels, threshold=0)
    assert {span.label_ for span, _ in scored} == set(labels)


def test_a_model_without_an_adapter_raises(qa_models):
    nlp = spacy.blank("en")
    nlp.add_pipe("open_ner", config={"labels": ["drug"], "model": str(qa_models["bert"])})
    with pytest.raises(UserError, match="no adapter for"):
        nlp("Aspirin")
