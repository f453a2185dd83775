"""A lemmatizer's data: the tables of spaCy's rule mode, and an attribute ruler's exceptions."""

import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import spacy
import srsly
from spacy.language import Language
from spacy.lookups import Lookups
from spacy.matcher import Matcher
from spacy.pipeline import AttributeRuler, Lemmatizer
from spacy.tokens import Span
from spacy.util import get_package_path, is_package, load_config, load_meta
from spacy.vocab import Vocab

from .errors import UserError

# An attribute ruler's rule: `patterns` for a Matcher, `attrs`, and the `index` of their token.
Rule = dict[str, Any]

# The lemma cache is keyed by these attributes, or by ones that determine them.
_PATTERN_KEYS = {"ORTH", "TEXT", "LOWER", "TAG", "POS", "MORPH"}
_RULER_FACTORY, _LEMMATIZER_FACTORY = "attribute_ruler", "lemmatizer"


class LemmaExceptions:
    """Matches an attribute ruler's lemma rules, of which the last one that matches wins."""

    def __init__(self, vocab: Vocab, rules: list[Rule]) -> None:
        self._rules = rules
        self._matcher = Matcher(vocab, validate=False)
        for number, rule in enumerate(rules, 1):
            self._matcher.add(number, rule["patterns"])
        patterns = [pattern for rule in rules for pattern in rule["patterns"]]
        self.max_length = max(map(len, patterns), default=1)
        self.uses_tags = any("TAG" in token for pattern in patterns for token in pattern)
        # On a token's lower-case text, these are much faster than the Matcher.
        self.word_filter = _compile_filter(each for each in patterns if len(each) == 1)
        self.phrase_filter = _compile_filter(each for each in patterns if len(each) > 1)

    def find_lemmas(self, span: Span) -> dict[int, str]:
        """Return the lemmas of the matches inside `span`, by token index in the Doc."""
        lemmas = {}
        for number, start, end in sorted(self._matcher(span, allow_missing=True)):
            rule = self._rules[number - 1]
            lemmas[span[start:end][rule["index"]].i] = rule["attrs"]["LEMMA"]
        return lemmas


def _compile_filter(patterns: Iterable[list[dict[str, Any]]]) -> re.Pattern[str]:
    """Return a regex that is found in each lower-case word that may start one of `patterns`."""
    words, expressions = [], []
    for pattern in patterns:
        match pattern[0].get("LOWER"):
            case str(word):
                words.append(word)
            case {"IN": alternatives}:
                words.extend(alternatives)
            case {"REGEX": str(expression)} if "(?" not in expression:
                expressions.append(expression)
            case _:
                expressions.append("")
    return re.compile("|".join([rf"^(?:{'|'.join(map(re.escape, words))})\Z", *expressions]))


def find_rule_lemmatizer(nlp: Language) -> Lemmatizer | None:
    """Return spaCy's lemmatizer in `nlp`, if it has an enabled one in rule mode."""
    pipes = (pipe for _, pipe in nlp.pipeline if isinstance(pipe, Lemmatizer))
    return next((pipe for pipe in pipes if pipe.mode == "rule"), None)


def load_rule_pipes(source: str, factories: Iterable[str]) -> Language:
    """Load the pipeline `source` with only its lemmatizer, attribute rulers and `factories`."""
    directory = Path(source)
    if is_package(source):
        package = get_package_path(source)
        meta = load_meta(package / "meta.json")
        directory = package / f"{meta['lang']}_{meta['name']}-{meta['version']}"
    if not (directory / "config.cfg").is_file():
        raise UserError(
            f"The lemmatizer's source '{source}' is neither an installed spaCy pipeline nor the "
            "directory of one."
        )
    components = load_config(directory / "config.cfg")["components"]
    kept = {_RULER_FACTORY, _LEMMATIZER_FACTORY, *factories}
    excluded = [name for name, block in components.items() if block.get("factory") not in kept]
    return spacy.load(directory, exclude=[*excluded, "vocab", "tokenizer"])


def dump_rules(nlp: Language, lemmatizer: Lemmatizer) -> bytes:
    """Return the tables that `lemmatizer` reads and the lemma rules of `nlp`, compressed."""
    lookups = Lookups()
    required, optional = lemmatizer.get_lookups_config("rule")
    for name in filter(lemmatizer.lookups.has_table, [*required, *optional]):
        lookups.set_table(name, lemmatizer.lookups.get_table(name))
    for words in lookups.get_table("lemma_index", {}).values():
        words.sort()  # so that they compress better
    rulers: list[Any] = [pipe for _, pipe in nlp.pipeline if isinstance(pipe, AttributeRuler)]
    exceptions = [
        rule | {"attrs": {"LEMMA": rule["attrs"]["LEMMA"]}}
        for ruler in rulers
        for rule in ruler.patterns
        if _is_lemma_rule(rule)
    ]
    content = srsly.msgpack_dumps({"lookups": lookups.to_bytes(), "exceptions": exceptions})
    return zlib.compress(content, 9)


def _is_lemma_rule(rule: Any) -> bool:
    """A rule that needs a parse, or another attribute that these pipelines lack, is dropped."""
    tokens = (token for pattern in rule["patterns"] for token in pattern)
    return "LEMMA" in rule["attrs"] and all(token.keys() <= _PATTERN_KEYS for token in tokens)


def parse_rules(content: bytes, vocab: Vocab) -> tuple[Lookups, LemmaExceptions]:
    """Return the tables and the exceptions in `content`, which `dump_rules` returned."""
    values = srsly.msgpack_loads(zlib.decompress(content))
    lookups = Lookups().from_bytes(values["lookups"])
    index = lookups.get_table("lemma_index", {})
    for pos in list(index):  # spaCy would search a list of up to 60,000 words for each candidate
        index[pos] = frozenset(index[pos])
    return lookups, LemmaExceptions(vocab, values["exceptions"])
