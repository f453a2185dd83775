"""A Doc that is tokenized once, and then split into windows for any prompt."""

from typing import NamedTuple

from spacy.tokens import Doc, Span

from ..batching.doc_batch import DocBatch
from ..batching.packed_batch import WindowInput
from ..batching.windows import split_windows
from ..tokenization.layout import SpanBoundary
from ..tokenization.subwords import SubwordTokenizer


class TextWindow(NamedTuple):
    """A window of an `EncodedText`, and the words that it predicts."""

    input: WindowInput
    words: slice
    subword_end: int  # of the last of those words, in `input.ids`


class EncodedText:
    """The subwords of `doc`. Its words are the tokens that are neither white space nor markup."""

    def __init__(self, doc: Doc, tokenizer: SubwordTokenizer) -> None:
        batch = DocBatch([doc])
        self.doc, self.encoding = doc, tokenizer(doc, unwrap=True)
        self.word_indices = batch.word_indices
        # The segment index of each word. No span crosses from one segment to the next.
        boundaries = batch.get_word_boundaries()[self.word_indices]
        self.segments = (boundaries != SpanBoundary.NONE).cumsum()

    def get_windows(self, max_length: int, *, overlapping: bool = False) -> list[TextWindow]:
        """Return windows of at most `max_length` subwords, without prompts.

        Each word is predicted by one window or, if `overlapping`, by all that have its subwords.
        """
        encoding, tokens = self.encoding, self.word_indices
        word_starts, word_ends = encoding.offsets[tokens], encoding.offsets[tokens + 1]
        windows = []
        for window in split_windows(encoding.offsets, encoding.breaks, max_length):
            rows = slice(window.subword_start, window.subword_end)
            start, end = tokens.searchsorted([window.start, window.end])
            if overlapping:
                start = word_starts.searchsorted(rows.start)
                end = word_ends.searchsorted(rows.stop, "right")
            if start < end:
                words, subword_end = slice(int(start), int(end)), word_ends[end - 1] - rows.start
                ids, shapes = encoding.ids[rows], encoding.shapes[rows]
                content = WindowInput(ids, shapes, tokens[words], word_starts[words] - rows.start)
                windows.append(TextWindow(content, words, int(subword_end)))
        return windows

    def build_span(self, start: int, end: int, label: str, pipe_name: str) -> Span:
        """Return the words `start:end`. Its ID `pipe_name` keeps its score apart from others."""
        first, last = self.word_indices[start], self.word_indices[end - 1]
        return Span(self.doc, first, last + 1, label, span_id=pipe_name)
