"""The whole pipeline on arbitrary input."""

import gc
import os
import subprocess
import sys
import tracemalloc
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.training import Corpus

from conll_ner import READY_MADE
from conll_ner.catalog import CATALOG
from conll_ner.runtime.tokenization.characters import is_blank

TEXT = "Maria Okafor visited Berlin on Monday."
EXPECTED = ["Maria Okafor", "Berlin"]
UNUSUAL_TOKENS = [
    *("🎉", "👩‍👩‍👧", "❤️", "\u00a0", "\u200b", "\u00ad", "\u0301", "\ufeff", "\u200f", "\0"),
    *("\r\n", "\t", "\u2028", "\n\n", "東京", "שלום", "Москва", "</s>", "<pad>", "İ", "ß"),
]


def get_annotations(doc):
    return doc.to_json(), [entity._.score for entity in doc.ents]


def get_entity_texts(doc):
    return [entity.text for entity in doc.ents if entity.label_ != "DATE"]


@pytest.fixture(scope="module", params=["tiny", *CATALOG])
def directory(request):
    entry = CATALOG.get(request.param)
    return entry.directory if entry else request.getfixturevalue("model")


@pytest.fixture(scope="module")
def nlp(directory):
    return spacy.load(directory)


@pytest.fixture(scope="module")
def divisor(directory):
    """Divides the amount of input for the ready-made pipelines, whose encoders are larger."""
    return 5 if any(directory == entry.directory for entry in CATALOG.values()) else 1


@pytest.fixture(scope="module")
def texts(corpus, divisor):
    articles = [eg.reference.text for eg in Corpus(corpus / "dev.spacy")(spacy.blank("en"))]
    articles = articles[::divisor]
    return [*articles, TEXT, "", " ", "Berlin", TEXT.lower(), " ".join(articles)]


@pytest.mark.parametrize(
    "unusual", [*UNUSUAL_TOKENS, "x" * 20_000], ids=lambda unusual: ascii(unusual[:8])
)
def test_entities_are_predicted_around_unusual_tokens(nlp, unusual):
    # Directly before a name, a ready-made pipeline may read a letter as an initial.
    is_initial = unusual in ("ß", "İ") and nlp.path.is_relative_to(READY_MADE.parent)
    gap = " it said. " if is_initial else " "
    text = f"{TEXT} {unusual}{gap}{TEXT}"
    doc = nlp(text)
    assert doc.text == text
    assert [name for name in get_entity_texts(doc) if name in EXPECTED] == EXPECTED * 2


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMaria Okafor visited Berlin on Monday.",
        "Maria Okafor\u200b visited \u200eBerlin\u200e on Monday.\u200b",
        "Maria\u200bOkafor visited\u200bBerlin on Monday.",
        "Maria\u00a0Okafor visited\u00a0Berlin on Monday.",
        "Maria Oka\u00adfor visited Ber\u200blin on Monday.",
    ],
    ids=ascii,
)
def test_invisible_marks_change_neither_an_entity_nor_its_score(nlp, text):
    def describe_entities(doc):
        return [(e[0].text[0], e[-1].text[-1], e.label_, e._.score) for e in doc.ents]

    assert describe_entities(nlp(text)) == describe_entities(nlp(TEXT))


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*TEXT.split(), *UNUSUAL_TOKENS, " ", "\n"]) | st.text(max_size=4)))
def test_any_text_gets_spans_with_true_offsets_and_no_blank_ends(nlp, parts):
    text = " ".join(parts[: len(parts) // 2]) + "".join(parts[len(parts) // 2 :])
    doc = nlp(text)
    assert doc.text == text
    assert all(token.tag_ and token.pos_ for token in doc)
    assert all(0 <= entity._.score <= 1 for entity in doc.ents)
    for spans in (doc.ents, doc.spans["chunks"], list(doc.noun_chunks)):
        assert all(a.end <= b.start for a, b in pairwise(spans))
        for span in spans:
            assert text[span.start_char : span.end_char] == span.text == span.text.strip()
            assert not (is_blank(span[0].text) or is_blank(span[-1].text))


def test_decomposed_accents_give_the_same_entities(nlp):
    def describe_entities(text):
        return [(e.start, e.end, e.label_, e._.score) for e in nlp(text).ents]

    text = "Maria Müller visited Zürich on Monday."
    assert describe_entities(unicodedata.normalize("NFD", text)) == describe_entities(text) != []


@pytest.mark.parametrize("window", [40, 47, 64])
@pytest.mark.parametrize("end", [". ", " and "])
def test_no_entity_is_lost_or_split_at_a_window_boundary(directory, divisor, window, end):
    nlp = spacy.load(directory, config={"components.encoder.model.window": window})
    count = 300 // divisor
    assert get_entity_texts(nlp((TEXT[:-1] + end) * count)) == EXPECTED * count


def test_a_text_past_the_limit_is_refused_before_any_work(nlp):
    with pytest.raises(ValueError, match="E088"):
        nlp("a " * nlp.max_length)


def test_results_depend_neither_on_the_batch_nor_on_threads(nlp, texts, divisor):
    # In float32, the size of a batch can move a score's last digit.
    unbatched = [
        (doc, pytest.approx(s, abs=2e-4)) for doc, s in map(get_annotations, map(nlp, texts))
    ]
    assert sum(len(doc.get("ents", [])) for doc, _ in unbatched) > 100 // divisor
    for size in (3, 128):
        assert [get_annotations(doc) for doc in nlp.pipe(texts[::-1], batch_size=size)][
            ::-1
        ] == unbatched
    with ThreadPoolExecutor(8) as pool:
        assert [get_annotations(doc) for doc in pool.map(nlp, texts * 3)] == unbatched * 3


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_worker_processes_match_the_parent_after_it_has_run(directory, start, tmp_path):
    if start == "fork" and sys.platform == "win32":
        pytest.skip("Windows cannot fork")
    code = f"""
import multiprocessing, sys, spacy
multiprocessing.set_start_method({start!r})
nlp, texts = spacy.load(sys.argv[1]), [{TEXT + " "!r} * 100, "", {TEXT!r}] * 2
def get_annotations(docs):
    return [(d.to_json(), list(map(str, d.noun_chunks))) for d in docs]
in_parent, in_workers = list(nlp.pipe(texts)), list(nlp.pipe(texts, n_process=2, batch_size=1))
pairs = [pair for a, b in zip(in_parent, in_workers) for pair in zip(a.ents, b.ents)]
difference = max(abs(a._.score - b._.score) for a, b in pairs)
print(get_annotations(in_parent) == get_annotations(in_workers) and difference < 2e-4)
"""
    environment = dict(os.environ)
    if directory != READY_MADE:  # importing torch takes most of the time, so only one case does
        (tmp_path / "torch.py").write_text("raise ImportError")
        paths = [str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment["PYTHONPATH"] = os.pathsep.join(paths)
    output = subprocess.check_output(
        [sys.executable, "-c", code, directory], text=True, timeout=240, env=environment
    )
    assert output.strip() == "True"


def test_memory_zones_leak_nothing_and_labels_outlive_them(directory, divisor, monkeypatch):
    monkeypatch.setattr("conll_ner.runtime.tokenization.subwords.MAX_CACHED_TOKENS", 50)
    nlp, usage = spacy.load(directory), []
    monkeypatch.setattr("conll_ner.runtime.tokenization.roles.MAX_CACHED_TOKENS", 50)
    monkeypatch.setattr("conll_ner.runtime.tokenization.rule_based.MAX_CACHED_SUFFIXES", 50)
    monkeypatch.setattr("conll_ner.runtime.components.lemmatizer.MAX_CACHED_LEMMAS", 50)
    tracemalloc.start()
    for zone in range(4):
        with nlp.memory_zone():
            docs = list(nlp.pipe(f"{TEXT} Ref x{zone}y{i}\n" for i in range(200 // divisor)))
            assert [e.label_ for e in docs[0].ents][:2] in (["PER", "LOC"], ["PERSON", "GPE"])
            assert (docs[0][-1].tag_, next(docs[0].noun_chunks).label_) == ("_SP", "NP")
            del docs
        gc.collect()
        snapshot = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.Filter(True, "*/runtime/*")]
        )
        usage.append((len(nlp.vocab.strings), sum(trace.size for trace in snapshot.traces)))
    tracemalloc.stop()
    assert usage[3][0] == usage[1][0]
    assert usage[3][1] - usage[1][1] < 30_000
