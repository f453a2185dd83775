import random

import pytest
import spacy
from spacy.tokens import Doc, Span
from spacy.training import Corpus, Example

from conll_ner.runtime.optimizer import get_rate_factor
from conll_ner.training.batching import build_batcher, build_window_reader


@pytest.mark.parametrize("sentence_starts", [True, False])
def test_windows_keep_every_token_and_span_in_batches_within_the_budget(
    model, corpus, sentence_starts
):
    nlp = spacy.load(model, config={"components.encoder.model.window": 40})
    doc = Doc.from_docs([eg.reference for eg in Corpus(corpus / "dev.spacy")(nlp)])
    words = [token.text for token in doc]
    if not sentence_starts:
        tags = [f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type else "O" for t in doc]
        words = [word if word not in ".\n" else "and" for word in words]
        chunks = [(chunk.start, chunk.end, chunk.label_) for chunk in doc.spans["chunks"]]
        doc = Doc(nlp.vocab, words=words, ents=tags)
        doc.spans["chunks"] = [Span(doc, *chunk) for chunk in chunks]
    random.seed(0)
    read = build_window_reader(lambda _: [Example(Doc(nlp.vocab, words=words), doc)])
    windows = list(read(nlp))
    assert len(windows) > len(doc) / 40
    assert [token.text for eg in windows for token in eg.predicted] == words
    assert [e.text for eg in windows for e in eg.reference.ents] == [e.text for e in doc.ents]
    chunks = [chunk.text for eg in windows for chunk in eg.reference.spans["chunks"]]
    assert chunks == [chunk.text for chunk in doc.spans["chunks"]]
    batches = list(build_batcher(200)(windows))
    tokenizer = nlp.get_pipe("encoder").shim.tokenizer
    assert sum(map(len, batches)) == len(windows)
    assert all(
        len(b) * max(len(tokenizer(eg.predicted).ids) + 2 for eg in b) <= 200 for b in batches
    )


def test_the_rate_warms_up_then_decays_and_is_positive_at_the_last_step():
    factors = [get_rate_factor(step, 10, warmup=0.2) for step in range(11)]
    assert factors == [0.5, 1, 1, 7 / 8, 6 / 8, 5 / 8, 4 / 8, 3 / 8, 2 / 8, 1 / 8, 0]
