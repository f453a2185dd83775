"""Measures `open_ner` and `answerer` against the same QA model in transformers."""

from collections.abc import Sequence
from functools import partial
from itertools import batched, product
from math import ceil
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import spacy
from spacy.scorer import PRFScore
from spacy.tokens import Doc
from typer import Option

from conll_ner.corpus.docs import read_docbin
from conll_ner.corpus.questions import Question, read_questions
from conll_ner.evaluation.answers import score_answers
from conll_ner.runtime.errors import UserError
from conll_ner.runtime.prompts.base_model import DEFAULT_MODEL

from .reference_qa import ReferenceQa
from .table import Table
from .texts import NewsFile, Size, count_words, read_news, take_words
from .timing import time_interleaved, time_task

QaModel = Annotated[str, Option(help="The QA model of `answerer` and of the baseline.")]
LABELS = [
    *("person", "company", "city", "country", "date", "disease", "drug", "football club", "law"),
    *("political party", "university", "river", "film", "book", "animal", "food", "award"),
    *("amount of money", "language", "job title"),
]


def score_answerer(
    file: Path, model: QaModel = DEFAULT_MODEL, size: Size = 1, int8: bool = True, peer: bool = True
) -> None:
    """Measure the exact match, F1 and speed of `answerer` on FILE, in SQuAD's format."""
    if not (questions := read_questions(file)):
        raise UserError(f"{file} has no questions. Pass a file in SQuAD's JSON format.")
    questions, nlp = questions[: ceil(size * len(questions))], spacy.blank("en")

    def answer_with_pipe(answerer: Any, texts: Sequence[str], contexts: Sequence[str]) -> list[str]:
        docs = {context: nlp(context) for context in contexts}
        pairs = zip(map(docs.get, contexts), texts, strict=True)
        return [spans[0].text for spans in answerer.answer_all(pairs, always=True)]

    def record_answers(name: str, batch: Sequence[Question]) -> None:
        texts = contenders[name]([q.text for q in batch], [q.context for q in batch])
        answers[name].update(zip((q.id for q in batch), texts, strict=True))

    answerer = nlp.add_pipe("answerer", config={"model": model, "int8": int8})
    contenders: dict[str, Any] = {"answerer": partial(answer_with_pipe, answerer)}
    if peer:
        contenders["transformers"] = ReferenceQa(model)
    answers: dict[str, dict[str, str]] = {name: {} for name in contenders}
    for answer in contenders.values():
        answer(["What is it?"] * 8, ["A warm-up. " * 70] * 8)
    batches, table = list(batched(questions, ceil(len(questions) / 10))), Table(file.name)
    tasks = {name: [partial(record_answers, name, b) for b in batches] for name in contenders}
    for name, seconds in time_interleaved(tasks).items():
        scores = score_answers(questions, answers[name])
        cells = {"Exact match": 100 * scores["answers_exact"], "F1": 100 * scores["answers_f"]}
        cells["Questions/s"] = len(questions) / sum(seconds)
        table.add_cells(name, {column: f"{value:.2f}" for column, value in cells.items()})
    print(table)


def score_open_types(
    docbins: list[Path], max_passages: int = 100, int8: bool = True, one_label: bool = True
) -> None:
    """Measure the F1 of `open_ner` on DOCBINS, with all labels in one pass and one per pass."""
    nlp, table = spacy.blank("en"), Table("Entity F1")
    pipe: Any = nlp.add_pipe("open_ner", config={"ents": True, "int8": int8})
    for path in docbins:
        gold = list(read_docbin(path).get_docs(nlp.vocab))
        pipe.labels = sorted({entity.label_ for doc in gold for entity in doc.ents})
        label_counts = {"All labels": len(pipe.labels)} | ({"One label": 1} if one_label else {})
        for row, label_count in label_counts.items():
            pipe.labels_per_pass = label_count
            docs = (Doc(nlp.vocab, words=[t.text for t in doc]) for doc in gold[:max_passages])
            score = PRFScore()
            for pair in zip(pipe.pipe(docs), gold, strict=False):
                score.score_set(*({(e.start, e.end, e.label_) for e in doc.ents} for doc in pair))
            table.add_cells(f"{row} per pass", {path.stem: f"{100 * score.fscore:.2f}"})
    print(table)


def time_open_ner(news: NewsFile, size: Size = 1) -> None:
    """Time `open_ner` with five labels beside its base model alone, in torch and in float32."""
    nlp, reference, articles = spacy.blank("en"), ReferenceQa(DEFAULT_MODEL), iter(read_news(news))
    nlp.add_pipe("open_ner", config={"labels": LABELS[:5]})
    rounds = [take_words(articles, 2000 * size) for _ in range(4)]
    tasks: dict[str, Any] = {
        "open_ner": [partial(list, nlp.pipe(texts)) for texts in rounds],
        "Bare model": [reference.prepare_bare_pass(texts) for texts in rounds],
    }
    table = Table("Five labels")
    for name, seconds in time_interleaved(tasks).items():
        speeds = [count_words(texts) / s for texts, s in zip(rounds, seconds, strict=True)]
        table.add_cells(name, {"Words/s": f"{median(speeds[1:]):,.0f}"})  # after a warm-up
    print(table)


def time_prompts(news: NewsFile, model: QaModel = DEFAULT_MODEL, size: Size = 1) -> None:
    """Time `open_ner` with 1, 5 and 20 labels, and `answerer` on a short and a long text."""
    articles = [text for text in read_news(news) if 300 < len(text.split()) < 500][:8]
    sentence = next(s for s in "\n".join(articles).splitlines() if 20 < len(s.split()) < 28)
    articles = [text[: ceil(size * len(text))] for text in articles]
    nlp, reference = spacy.blank("en"), ReferenceQa(model)
    pipe: Any = nlp.add_pipe("open_ner", config={"labels": LABELS[:1]})
    answerer: Any = nlp.add_pipe("answerer", config={"model": model})
    answerer.answer(nlp("A warm-up. " * 700), "What?"), reference(["What?"], ["A warm-up."])

    def tag_texts(name: str, texts: list[str], labels: list[str]) -> object:
        if name == "transformers":
            questions = [f"Which {label} is mentioned?" for label in labels]
            return reference(questions * len(texts), [text for text in texts for _ in labels])
        pipe.labels, pipe.labels_per_pass = labels, len(labels) if name == "open_ner" else 1
        return list(nlp.pipe(texts))

    tags, answers = Table("Words/s on articles; ms per sentence"), Table("One question, ms")
    for count, name in product((1, 5, 20), ("open_ner", "one label per pass", "transformers")):
        texts = articles if name == "open_ner" else articles[: max(1, 5 // count)]
        tag = partial(tag_texts, name, labels=LABELS[:count])
        latency = median(time_task(partial(tag, [sentence])) for _ in range(5))
        speed = count_words(texts) / time_task(partial(tag, texts))
        tags.add_cells(name, {f"Labels: {count}": f"{speed:,.0f}; {1000 * latency:,.0f}"})
    for text, rounds in ((sentence, 9), ("\n\n".join(articles), 1)):
        tasks: dict[str, Any] = {
            "answerer": [lambda t=text: answerer.answer(nlp.make_doc(t), "Who spoke?")] * rounds,
            "transformers": [partial(reference, ["Who spoke?"], [text])] * rounds,
        }
        for name, seconds in time_interleaved(tasks).items():
            column = f"{count_words([text]):,} words"
            answers.add_cells(name, {column: f"{1000 * median(seconds):,.0f}"})
    print(tags, answers, sep="\n")
