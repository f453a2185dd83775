"""Data augmentation: varies the case, spacing and layout of Docs, and keeps their annotations."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from spacy.language import Language
from spacy.training import Example

from ..corpus.typography import curl_quotes, infer_spaces
from .tables import build_table
from .words import NO_GRAMMAR, Sentence, Word, make_example, read_sentences, to_inside_tag

Augment = Callable[[Language, Example], Iterable[Example]]

_WRAP_WIDTH_RANGE = (40, 100)
_CASE_RETENTION = 0.3  # the fraction of words that `careless_case` leaves unchanged
_TREEBANK_FRACTION = 0.5  # of the `pretokenized` Docs, which get the Penn Treebank's quotes


@dataclass
class Augmenter:
    """Each field is the probability that a Doc gets that transformation. Uses Python's `random`."""

    natural_spacing: float = 0.3
    curly_quotes: float = 0.15
    lower_case: float = 0.04
    upper_case: float = 0.03
    careless_case: float = 0.02
    lone_sentences: float = 0.15
    no_line_breaks: float = 0.1
    hard_wrapped: float = 0.1
    pretokenized: float = 0.0
    tables: float = 0.0

    def __post_init__(self) -> None:
        self._token_cache: dict[str, list[str]] = {}

    def __call__(self, nlp: Language, example: Example) -> Iterator[Example]:
        reference = example.reference
        sentences = read_sentences(reference)
        if _occurs(self.tables) and (table := build_table(sentences)):
            yield make_example(nlp, table, reference)
        case = _sample(lower=self.lower_case, upper=self.upper_case, careless=self.careless_case)
        if case:
            sentences = [[Word(_recase(w.text, case), *w[1:]) for w in s] for s in sentences]
        layout = _sample(lone=self.lone_sentences, flat=self.no_line_breaks, wrap=self.hard_wrapped)
        quotes = _sample(curly=self.curly_quotes, straight=self.natural_spacing)
        # Wrapping needs natural spacing, because in pretokenized text each line is a sentence.
        if reference.has_unknown_spaces and (quotes or layout == "wrap"):
            sentences = [self._restore_spacing(nlp, s, curly=quotes == "curly") for s in sentences]
        if layout:
            sentences = [line for sentence in sentences if (line := _collapse_spaces(sentence))]
        if layout == "wrap":
            sentences = _wrap_lines(sentences, random.randint(*_WRAP_WIDTH_RANGE))
        elif _occurs(self.pretokenized):
            sentences = _space_all_words(sentences, _occurs(_TREEBANK_FRACTION))
        for article in [[sentence] for sentence in sentences] if layout == "lone" else [sentences]:
            yield make_example(nlp, article, reference)

    def _restore_spacing(self, nlp: Language, sentence: Sentence, curly: bool) -> Sentence:
        """Return `sentence` with natural spacing, its words split by the tokenizer of `nlp`."""
        texts = [word.text for word in sentence if not word.text.isspace()]
        spaces = iter(infer_spaces(texts))
        new_texts = iter(curl_quotes(texts) if curly else texts)
        result: Sentence = []
        for word in sentence:
            if word.text.isspace():
                result[-1:] = [last._replace(space=False) for last in result[-1:]]
                result.append(word._replace(space=False))
                continue
            text, entity, chunk = next(new_texts), word.entity, word.chunk
            if text not in self._token_cache:
                self._token_cache[text] = [token.text for token in nlp.make_doc(text)]
            for part in self._token_cache[text]:
                # The POS tag of `well-known` does not apply to its hyphen.
                is_tagged = part == text or any(map(str.isalnum, part))
                grammar = word.grammar if is_tagged else NO_GRAMMAR
                source_index = word.source_index if part == text else -1
                result.append(
                    Word(part, False, entity, chunk, grammar, source_index, word.parent_index)
                )
                entity, chunk = to_inside_tag(entity), to_inside_tag(chunk)
            result[-1] = result[-1]._replace(space=next(spaces))
        return result


build_augmenter = Augmenter  # the entry point of `conll_ner.RealText.v1`


def _sample(**probabilities: float) -> str | None:
    """Return a keyword with its probability, or None with the remaining probability."""
    remainder = max(0.0, 1 - sum(probabilities.values()))
    return random.choices([*probabilities, None], [*probabilities.values(), remainder])[0]


def _occurs(probability: float) -> bool:
    return probability > 0 and random.random() < probability


def _recase(text: str, case: str) -> str:
    if case == "careless" and random.random() < _CASE_RETENTION:
        return text
    return text.upper() if case == "upper" else text.lower()


def _collapse_spaces(sentence: Sentence) -> Sentence:
    """Return `sentence` with one space in place of each run of white space."""
    line: Sentence = []
    for word in sentence:
        if not word.text.isspace() or word.entity.startswith("B"):
            line.append(word)
        elif line:
            line[-1] = line[-1]._replace(space=True)
    return line


def _space_all_words(sentences: list[Sentence], has_treebank_quotes: bool) -> list[Sentence]:
    """Return `sentences` with a space after each word, as in a Doc that is made of bare words."""

    def get_text(word: Word) -> str:
        if has_treebank_quotes and word.text in '"“”':
            return "''" if word.space or word.text == "”" else "``"
        return word.text

    return [[Word(get_text(word), True, *word[2:]) for word in s] for s in sentences]


def _wrap_lines(sentences: list[Sentence], width: int) -> list[Sentence]:
    """Return `sentences` as running text, with a line break at the last space before `width`."""
    wrapped: list[Sentence] = []
    column = 0
    for sentence in sentences:
        wrapped.append([])
        for word in sentence:
            line = wrapped[-1] or (wrapped[-2] if len(wrapped) > 1 else [])
            if column + len(word.text) > width and line and line[-1].space:
                entity, chunk = ("O" if t.startswith("B") else t for t in (word.entity, word.chunk))
                line[-1] = line[-1]._replace(space=False)
                line.append(Word("\n", False, entity, chunk))
                column = 0
            wrapped[-1].append(word)
            column += len(word.text) + word.space
    return wrapped
