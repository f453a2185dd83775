"""The `answerer` pipe: extractive question answering over a Doc."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.tokens import Doc, Span

from ..batching.doc_batch import iter_batches
from ..confidence import SCORE_DIGITS, register_score_extension, set_scores
from ..decoding.answers import AnswerCandidate, find_answer_candidates, select_answers
from ..errors import UserError, validate_text
from ..memory_zone import share_memory_zone
from ..models.prompt_shim import PromptShim
from ..prompts.text import EncodedText, TextWindow
from ..tokenization.characters import get_visible_text, is_blank
from ..tokenization.template import WindowOutput
from ..tokenizer import extend_tokenizer
from .prompt_storage import PromptStorageMixin

_MAX_BATCH_WINDOWS = 4096  # bounds the memory
_MAX_CHARACTERS_PER_SUBWORD = 20  # a longer question is rejected before tokenization


@dataclass
class _Query:
    question: str
    prompt: list[int]
    text: EncodedText
    windows: list[TextWindow]

    def __len__(self) -> int:
        return len(self.windows)


def make_answerer(
    nlp: Language, name: str, model: str, window: int, threads: int, int8: bool
) -> "Answerer":
    """Return the pipe `name`. `model` is a question-answering model's Hub name or directory."""
    share_memory_zone(nlp)
    extend_tokenizer(nlp)
    return Answerer(name, PromptShim(model, None, threads, int8), window)


class Answerer(PromptStorageMixin, Pipe):
    """It does not annotate the Docs that pass through the pipeline. Call `answer` for that."""

    def __init__(self, name: str, shim: PromptShim, window: int) -> None:
        self.name, self.shim, self.window = name, shim, window
        register_score_extension()

    def __call__(self, doc: Doc) -> Doc:
        """Return `doc` unchanged."""
        return doc

    def answer(self, doc: Doc, question: str, *, always: bool = False) -> Span | None:
        """Return the answer to `question` in `doc`, or None. `always` forces the best candidate."""
        return next(iter(self.answers(doc, question, k=1, always=always)), None)

    def answers(self, doc: Doc, question: str, k: int = 5, *, always: bool = False) -> list[Span]:
        """Return the `k` best disjoint answers to `question` in `doc`, best first."""
        return self.answer_all([(doc, question)], k, always=always)[0]

    def answer_all(
        self, questions: Iterable[tuple[Doc, str]], k: int = 1, *, always: bool = False
    ) -> list[list[Span]]:
        """Return `answers` for each pair in `questions`. All are validated before any is run."""
        if k < 1:
            raise UserError(f"k is {k}. Set it to 1 or more.")
        queries = self._iter_queries(list(map(_validate_pair, questions)))
        batches = iter_batches(queries, _MAX_BATCH_WINDOWS, _MAX_BATCH_WINDOWS)
        return [spans for batch in batches for spans in self._answer_queries(batch, k, always)]

    def _encode_question(self, question: str) -> list[int]:
        base, max_length = self.shim.base, self.shim.get_content_length(self.window) // 2
        if not base.has_answer_head:
            raise UserError(
                f"'{base.name}' has no question-answering head. Set 'model' to one that was "
                "trained for extractive question answering."
            )
        text = " ".join(get_visible_text(question).split())
        is_too_long = len(text) > max_length * _MAX_CHARACTERS_PER_SUBWORD
        if is_too_long or len(ids := base.tokenizer.encode(text)) > max_length:
            raise UserError(
                f"The question {text!r:.60} is too long: it must fit half a window, {max_length} "
                f"subwords, or about {max_length * 2 // 3} words. Move quotations into the text."
            )
        return ids or [base.tokenizer.unknown_id]

    def _iter_queries(self, pairs: list[tuple[Doc, str]]) -> Iterator[_Query]:
        text, prompts = None, [self._encode_question(question) for _, question in pairs]
        for (doc, question), prompt in zip(pairs, prompts, strict=True):
            if text is None or doc is not text.doc:
                text = EncodedText(doc, self.shim.base.tokenizer)
            max_length = self.shim.get_content_length(self.window) - len(prompt)
            yield _Query(question, prompt, text, text.get_windows(max_length, overlapping=True))

    def _answer_queries(self, queries: list[_Query], k: int, always: bool) -> Iterator[list[Span]]:
        windows = [(query, window) for query in queries for window in query.windows]
        candidates: list[list[AnswerCandidate]] = [[] for _ in windows]

        def decode_window(index: int, output: WindowOutput) -> None:
            query, (window, words, subword_end) = windows[index]
            scores = np.maximum.reduceat(output.text[:subword_end], window.first_subwords)
            segments, null_score = query.text.segments[words], float(output.summary.sum())
            candidates[index] = find_answer_candidates(scores, null_score, segments, words.start, k)

        inputs = [window.input._replace(prompt=query.prompt) for query, window in windows]
        self.shim.run_windows(inputs, decode_window)
        remaining = iter(candidates)
        for query in queries:
            text, query_candidates = query.text, list(chain(*islice(remaining, len(query))))
            scored_spans = [
                (text.build_span(start, end, query.question, self.name), round(score, SCORE_DIGITS))
                for start, end, score in select_answers(query_candidates, k, always=always)
            ]
            set_scores(text.doc, scored_spans)
            yield [span for span, _ in scored_spans]


def _validate_pair(pair: object) -> tuple[Doc, str]:
    match pair:
        case (Doc() as doc, str() as question):
            if is_blank(question):
                raise UserError("The question is empty. Give one, such as 'Who founded it?'.")
            return doc, validate_text(question, "The question")
    raise UserError("Give a Doc and then a question, as in answer(nlp(text), 'Who founded it?').")
