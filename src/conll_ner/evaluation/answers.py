"""Scores an `answerer` by exact match and F1, as SQuAD's evaluation script does."""

import re
import string
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

from ..corpus.questions import Question
from ..pipelines import Pipeline
from .scores import Scores

_REMOVE_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")


def evaluate_answers(
    pipeline: Pipeline, questions: Sequence[Question], path: Path, *, always: bool
) -> tuple[Scores, dict[str, str]]:
    """Return the scores on `questions` from `path`, and the answers. `always` forbids "none"."""
    nlp = pipeline.nlp
    answerer: Any = nlp.get_pipe(nlp.pipe_names[0])
    answerer.answer(nlp.make_doc("Loads the model."), "What?")
    start_time = perf_counter()
    docs = {text: nlp.make_doc(text) for text in dict.fromkeys(q.context for q in questions)}
    spans = answerer.answer_all(((docs[q.context], q.text) for q in questions), always=always)
    speed = len(questions) / (perf_counter() - start_time)
    answers = {q.id: best[0].text if best else "" for q, best in zip(questions, spans, strict=True)}
    scores = score_answers(questions, answers) | {"questions_per_second": speed}
    return scores | {"measured": pipeline.get_provenance(path.name, path)}, answers


def score_answers(questions: Sequence[Question], answers: Mapping[str, str]) -> Scores:
    """Score `answers`, by the ID of each of `questions`. An empty string means no answer."""

    def average_scores(group: Sequence[Question]) -> Scores:
        exact, f1 = zip(*(_score_answer(answers[q.id], q.answers) for q in group), strict=True)
        return {"questions": len(group), "answers_exact": fmean(exact), "answers_f": fmean(f1)}

    groups = {
        "with an answer": [question for question in questions if question.answers],
        "without one": [question for question in questions if not question.answers],
    }
    by_kind = {k: average_scores(v) for k, v in groups.items()} if all(groups.values()) else {}
    return average_scores(questions) | {"answers_by_kind": by_kind}


def format_answer_rows(scores: Scores) -> Iterator[tuple[str, ...]]:
    """Yield the table of `scores`, header first."""
    yield "Questions", "Number", "Exact match", "F1"
    for name, row in (*scores["answers_by_kind"].items(), ("all", scores)):
        percentages = (f"{100 * row[key]:.2f}" for key in ("answers_exact", "answers_f"))
        yield name, f"{row['questions']:,}", *percentages


def _score_answer(answer: str, references: Sequence[str]) -> tuple[bool, float]:
    words = _normalize_answer(answer)
    candidates = list(filter(None, map(_normalize_answer, references))) or [[]]
    return words in candidates, max(_compute_f1(words, expected) for expected in candidates)


def _normalize_answer(answer: str) -> list[str]:
    return _ARTICLES.sub(" ", answer.lower().translate(_REMOVE_PUNCTUATION)).split()


def _compute_f1(predicted: list[str], expected: list[str]) -> float:
    total = len(predicted) + len(expected)
    return 2 * (Counter(predicted) & Counter(expected)).total() / total if total else 1.0
