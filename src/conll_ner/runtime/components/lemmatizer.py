"""The `lemmatizer` pipe: spaCy's rule-based lemmatizer and its exceptions, behind a cache."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import srsly
from spacy.attrs import LEMMA, MORPH, ORTH, POS, TAG
from spacy.language import Language
from spacy.pipeline import Lemmatizer, Pipe
from spacy.tokens import Doc
from spacy.training import Example

from ..checksums import (
    Files,
    add_header,
    read_files,
    reraise_as_damaged,
    unpack_files,
    verify_files,
    write_files,
)
from ..errors import UserError
from ..lemma_rules import (
    LemmaExceptions,
    dump_rules,
    find_rule_lemmatizer,
    load_rule_pipes,
    parse_rules,
)
from .head import Scorer
from .token_labels import fill_attributes, score_token_attributes

MAX_CACHED_LEMMAS = 100_000
_MAX_CACHED_LENGTH = 40  # characters

_FACTORY = "conll_ner_lemmatizer"
_CFG, _RULES = _FILES = "cfg", "rules"
_KEY_ATTRIBUTES: Any = [ORTH, TAG, POS, MORPH]
_KEY_TYPE = np.dtype((np.void, 8 * len(_KEY_ATTRIBUTES)))


def make_lemmatizer(nlp: Language, name: str, scorer: Scorer | None) -> "RuleLemmatizer":
    """Create the pipe of the factory `conll_ner_lemmatizer`."""
    lemmatizer: Any = nlp.create_pipe("lemmatizer", f"{name}_rules", config={"mode": "rule"})
    return RuleLemmatizer(lemmatizer, name, scorer)


def has_rule_lemmatizer(nlp: Language) -> bool:
    """Return whether `nlp` can be the `source` of a `conll_ner_lemmatizer`."""
    return find_rule_lemmatizer(nlp) is not None or _find_our_lemmatizer(nlp) is not None


def _find_our_lemmatizer(nlp: Language) -> Any:
    """The pipe is found by its factory, because its class may be from another wheel's runtime."""
    pipes = (pipe for name, pipe in nlp.pipeline if nlp.get_pipe_meta(name).factory == _FACTORY)
    return next(pipes, None)


class RuleLemmatizer(Pipe):
    """Like spaCy's lemmatizer, it keeps the lemmas that a token already has."""

    def __init__(self, lemmatizer: Lemmatizer, name: str, scorer: Scorer | None) -> None:
        self.vocab, self.name, self.scorer = lemmatizer.vocab, name, scorer
        self.compressed_rules = b""
        self._lemmatizer = lemmatizer
        self._lemmatizer.cache = _DisabledCache()  # spaCy's has no size limit
        self._exceptions = LemmaExceptions(self.vocab, [])
        # It holds strings, not their IDs, which are invalid after a `memory_zone`.
        self._cache: dict[bytes, str] = {}

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]] | None = None,
        *,
        nlp: Language | None = None,
        source: str | None = None,
    ) -> None:
        """Copy the tables and exceptions of `source`, a spaCy pipeline's name or directory."""
        if source is None:
            self._require_rules()
            return
        pipeline = load_rule_pipes(source, [_FACTORY])
        if pipeline.lang != self.vocab.lang:
            raise UserError(
                f"The source '{source}' of '{self.name}' has the language '{pipeline.lang}', but "
                f"this pipeline has '{self.vocab.lang}'."
            )
        if (ours := _find_our_lemmatizer(pipeline)) is not None:
            self._load_rules(ours.compressed_rules)
        elif (lemmatizer := find_rule_lemmatizer(pipeline)) is not None:
            self._load_rules(dump_rules(pipeline, lemmatizer))
        else:
            raise UserError(f"The source '{source}' of '{self.name}' has no rule-based lemmatizer.")

    def __call__(self, doc: Doc) -> Doc:
        """Set `token.lemma_` in `doc`."""
        try:
            lemmas = self._find_lemmas(doc)
            lemma_ids = np.fromiter(map(doc.vocab.strings.add, lemmas), np.uint64, len(doc))
            fill_attributes(doc, [LEMMA], lemma_ids[:, None])
        except Exception as error:
            self.get_error_handler()(self.name, self, [doc], error)
        return doc

    def _find_lemmas(self, doc: Doc) -> list[str]:
        cache, exceptions = self._cache, self._exceptions
        table: Any = doc.to_array(_KEY_ATTRIBUTES)
        keys = table.view(_KEY_TYPE).ravel().tolist()
        lemmas: list[Any] = list(map(cache.get, keys))
        if None not in lemmas:
            return lemmas
        self._require_inputs(table)
        if len(cache) >= MAX_CACHED_LEMMAS:
            cache.clear()
        phrase_lemmas: dict[int, str] = {}
        for index in [index for index, lemma in enumerate(lemmas) if lemma is None]:
            if (lemma := cache.get(keys[index])) is None:
                word = doc[index].lower_
                lemma = self._compute_lemma(doc, index, word)
                if exceptions.phrase_filter.search(word):  # such as `let's`, so it is not cached
                    phrase = doc[index : index + exceptions.max_length]
                    phrase_lemmas |= exceptions.find_lemmas(phrase)
                elif len(word) <= _MAX_CACHED_LENGTH and table[index, 1:3].all():
                    cache[keys[index]] = lemma
            lemmas[index] = lemma
        for index, lemma in phrase_lemmas.items():
            lemmas[index] = lemma
        return lemmas

    def _compute_lemma(self, doc: Doc, index: int, word: str) -> str:
        if self._exceptions.word_filter.search(word) and (
            lemmas := self._exceptions.find_lemmas(doc[index : index + 1])
        ):
            return lemmas[index]
        return self._lemmatizer.lemmatize(doc[index])[0]

    def _require_inputs(self, table: Any) -> None:
        self._require_rules()
        _, has_tags, has_pos, _ = table.any(axis=0).tolist()
        if not has_pos or (self._exceptions.uses_tags and not has_tags):
            attribute, pipe = ("tag_", "tagger") if has_pos else ("pos_", "morphologizer")
            raise UserError(
                f"'{self.name}' needs token.{attribute}, which this Doc lacks. Keep the pipe that "
                f"sets it, such as '{pipe}', enabled and before it, or disable '{self.name}' too."
            )

    def _require_rules(self) -> None:
        if not self.compressed_rules:
            raise UserError(
                f"'{self.name}' has no rules. Set initialize.components.{self.name}.source to a "
                "spaCy pipeline that has a rule-based lemmatizer, and call nlp.initialize()."
            )

    def _load_rules(self, content: bytes) -> None:
        if content:
            self._lemmatizer.lookups, self._exceptions = parse_rules(content, self.vocab)
        self.compressed_rules, self._cache = content, {}

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        """Return the pipe's files as msgpack."""
        return bytes(srsly.msgpack_dumps(self._dump_files()))

    def from_bytes(self, bytes_data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """Load `bytes_data`, which `to_bytes` returned."""
        return self._load_files(unpack_files(bytes_data, self.name), Path(self.name))

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Write the pipe's files to the directory `path`."""
        write_files(Path(path), self._dump_files())

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Verify and load the files in the directory `path`."""
        return self._load_files(read_files(Path(path), _FILES), Path(path))

    def _dump_files(self) -> Files:
        return add_header(_CFG, {}, {_RULES: self.compressed_rules})

    def _load_files(self, files: Files, directory: Path) -> Self:
        verify_files(_CFG, files, directory)
        with reraise_as_damaged(directory / _RULES):
            self._load_rules(files[_RULES])
        return self


class _DisabledCache(dict[Any, Any]):
    def __setitem__(self, key: Any, value: Any) -> None:
        """Store nothing."""


def make_lemma_scorer() -> Scorer:
    """Return the scorer of `lemma_acc`."""
    return _score_lemmas


def _score_lemmas(examples: Iterable[Example], **options: Any) -> dict[str, Any]:
    return score_token_attributes(examples, "lemma")
