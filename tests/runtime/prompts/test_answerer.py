import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spacy
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from conll_ner.runtime.decoding.answers import (
    MAX_ANSWER_WORDS,
    find_answer_candidates,
    select_answers,
)
from conll_ner.runtime.errors import UserError

QUESTION = "Who said it"
TEXT = "the bank said on Monday that Maria Okafor would move to Oslo in the spring"


def to_tuples(spans):
    return [(span.start, span.end, span._.score) for span in spans]


@pytest.mark.parametrize("family", ["roberta", "bert", "distilbert", "electra", "modernbert"])
def test_the_answer_is_the_best_span_of_transformers_logits(with_answerer, qa_models, family):
    nlp, answerer = with_answerer(family, int8=False)
    assert bool(answerer.shim.onnx_backend) == (family not in ("electra", "modernbert"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(qa_models[family])
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(qa_models[family])
    inputs = tokenizer(QUESTION, " " + TEXT, return_tensors="pt")
    assert ("token_type_ids" in inputs) == (family in ("bert", "electra"))
    with torch.no_grad():
        output = model(**inputs)
    starts, ends = output.start_logits[0], output.end_logits[0]
    indices = [i for i, sequence in enumerate(inputs.sequence_ids()) if sequence == 1]
    words = inputs.word_ids()
    pairs = [(a, b) for a in indices for b in indices if words[a] <= words[b]]
    first, last = max(pairs, key=lambda pair: starts[pair[0]] + ends[pair[1]])
    if not answerer.shim.onnx_backend:
        answerer.shim.network.mixed_precision = False
    answer = answerer.answer(nlp(TEXT), QUESTION, always=True)
    assert (answer.start, answer.end - 1) == (words[first], words[last])


@pytest.mark.parametrize("family", ["roberta", "bert", "distilbert"])
def test_int8_is_used_only_if_its_vectors_are_close(with_answerer, family, monkeypatch):
    assert with_answerer(family, threads=5)[1].shim.uses_int8
    monkeypatch.setattr("conll_ner.runtime.artifacts.quantization.MAX_CODE", 0.001)
    monkeypatch.setattr("conll_ner.runtime.graphs.prompt_int8.MAX_INT8_ERROR", 0.01)
    nlp, answerer = with_answerer(family, threads=6)
    assert not answerer.shim.uses_int8
    assert answerer.answer(nlp(TEXT), QUESTION, always=True) is not None


def test_half_precision_weights_are_supported(with_answerer, qa_models, tmp_path):
    nlp, answerer = with_answerer()
    expected = answerer.answer(nlp(TEXT), QUESTION, always=True)
    for dtype in (torch.float16, torch.bfloat16):
        directory = shutil.copytree(qa_models["roberta"], tmp_path / str(dtype))
        model = transformers.AutoModelForQuestionAnswering.from_pretrained(directory, dtype=dtype)
        model.save_pretrained(directory)
        nlp, answerer = with_answerer(model=str(directory))
        assert answerer.answer(nlp(TEXT), QUESTION, always=True).text == expected.text


def test_answers_are_independent_of_batch_and_threads_in_long_texts(with_answerer, articles):
    nlp, answerer = with_answerer(window=96)
    docs = [*nlp.pipe(articles), nlp(" ".join(articles))]
    questions = [
        (doc, question) for doc in docs for question in (QUESTION, "Where is the bank now?")
    ]
    expected = [to_tuples(answerer.answers(*each, k=3, always=True)) for each in questions]
    assert list(map(to_tuples, answerer.answer_all(iter(questions), 3, always=True))) == expected
    with ThreadPoolExecutor(4) as pool:
        threaded = pool.map(lambda each: answerer.answers(*each, k=3, always=True), questions)
        assert list(map(to_tuples, threaded)) == expected
    all_answers = answerer.answers(docs[-1], QUESTION, k=10_000, always=True)
    assert max(span.end for span in all_answers) > len(docs[-1]) - 5
    assert [span._.score for span in all_answers] == sorted(
        (s._.score for s in all_answers), reverse=True
    )
    assert len({token.i for span in all_answers for token in span}) == sum(map(len, all_answers))


def test_two_questions_with_the_same_answer_have_separate_scores(with_answerer, nlp):
    nlp, answerer = with_answerer(nlp=nlp)
    doc = nlp("Oslo")
    before = [entity._.score for entity in doc.ents]
    first = answerer.answer(doc, "Where?", always=True)
    score = first._.score
    second = answerer.answer(doc, "Which bank said that?", always=True)
    assert first._.score == score != second._.score
    assert [entity._.score for entity in doc.ents] == before


@pytest.fixture(scope="module")
def shared_nlp(qa_models):
    nlp = spacy.blank("en")
    nlp.add_pipe("answerer", config={"model": str(qa_models["roberta"]), "window": 70})
    return nlp


@settings(max_examples=40)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from(" \n\u200b😀</s>"), max_size=150))
def test_answers_are_valid_spans_for_arbitrary_text(shared_nlp, text):
    for span in shared_nlp.get_pipe("answerer").answers(shared_nlp(text), QUESTION, always=True):
        assert not (span[0].is_space or span[-1].is_space)
        assert 0 <= span._.score <= 1


def test_a_text_without_words_has_no_answer(with_answerer):
    nlp, answerer = with_answerer()
    assert [answerer.answer(nlp(text), QUESTION, always=True) for text in ("", " \n")] == [None] * 2


@given(st.integers(0, 2**32), st.integers(1, 45), st.floats(-3, 9))
def test_decoding_matches_exhaustive_search(seed, words, null_score):
    random = np.random.default_rng(seed)
    scores = random.normal(0, 2, (words, 2)).astype(np.float32)
    segments = (random.random(words) < 0.05).cumsum()
    weights = {
        (a, b + 1): np.exp(float(scores[a, 0]) + float(scores[b, 1]))
        for a in range(words)
        for b in range(a, min(a + MAX_ANSWER_WORDS, words))
        if segments[a] == segments[b]
    }
    best = max(weights, key=weights.get)
    probability = weights[best] / (sum(weights.values()) + np.exp(null_score))
    candidates = find_answer_candidates(scores, null_score, segments, 0, 1)
    assert select_answers(candidates, 1, always=True) == [(*best, pytest.approx(probability))]
    assert bool(select_answers(candidates, 1, always=False)) == (weights[best] > np.exp(null_score))


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("", "question is empty"),
        (" \u200b\n", "question is empty"),
        ("why " * 300, "must fit half a window"),
        ("x" * 10**7, "must fit half a window"),
        ("Who\ud83d?", "half an emoji"),
        (None, "a Doc and then a question"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_invalid_question_is_rejected(with_answerer, question, message):
    nlp, answerer = with_answerer()
    with pytest.raises(UserError, match=message):
        answerer.answer(nlp(TEXT), question)


def test_a_model_without_an_answer_head_is_rejected(with_answerer, encoders):
    nlp, answerer = with_answerer(model=str(encoders["bert"]))
    with pytest.raises(UserError, match="no question-answering head"):
        answerer.answer(nlp(TEXT), QUESTION)
