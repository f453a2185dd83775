"""Labels the terms in corpora with their WordNet hypernyms, as training data for open_ner.

python scripts/wordnet_types.py WORDNET_DICT_DIRECTORY OUTPUT.jsonl.gz CORPUS [CORPUS ...]

Annotated corpora have a few hundred types. This yields thousands, such as `chemical element` for
`oxygen`, so that the adapter generalizes to unseen labels. Only the text of a corpus is used. The
labels are automatic, and only terms with a single sense are labeled.
"""

import random
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import srsly

from conll_ner.corpus.formats import read_documents
from conll_ner.corpus.input_file import InputFile, ReadOptions

# The lexicographer files for acts, animals, artifacts, the body, cognition, communication, food,
# natural objects, phenomena, plants, processes, units, states and substances. In the others, such
# as that for people, only instances count: `a lawyer` is not an entity.
TERM_FILES = {4, 5, 6, 8, 9, 10, 13, 17, 19, 20, 22, 23, 26, 27}
TYPE_HYPONYM_COUNTS = range(8, 1500)  # a synset with more hyponyms is too general for a type
MAX_HYPERNYM_DISTANCE = 4  # from a term to its type
MAX_TERM_LENGTH = 4
SENTENCE_LENGTHS = range(6, 45)
MAX_SENTENCES_PER_TYPE, MAX_SENTENCES_PER_TERM = 16, 3
MAX_WORDS_PER_TERM = 16  # in a selected sentence, counting the terms below both limits


class Synset(NamedTuple):
    lemmas: list[str]
    lexicographer_file: int
    hypernyms: list[str]
    is_instance: bool


class WordNet:
    """The nouns of WordNet 3.0. A synset's `key` is its offset in data.noun."""

    def __init__(self, directory: Path) -> None:
        def read_rows(name: str) -> list[list[str]]:
            lines = (directory / name).read_text(encoding="utf-8").splitlines()
            return [line.partition("|")[0].split() for line in lines if line[0] != " "]

        self.synsets = {row[0]: parse_synset(row) for row in read_rows("data.noun")}
        self.get_ancestors = cache(self._find_ancestors)
        self.hyponym_counts = Counter(a for key in self.synsets for a in self.get_ancestors(key))
        non_nouns = {row[0] for pos in ("verb", "adj", "adv") for row in read_rows(f"index.{pos}")}
        frequent = {row[0].partition("%")[0] for row in read_rows("cntlist.rev") if int(row[2]) > 3}
        self.senses = {row[0]: row[-int(row[2]) :] for row in read_rows("index.noun")}
        self.terms: dict[str, str] = {}
        for lemma, (key, *other_senses) in self.senses.items():
            if other_senses or lemma in non_nouns or len(lemma) <= 3:
                continue
            synset = self.synsets[key]
            is_specific = lemma not in frequent and self.hyponym_counts[key] < 100
            if synset.is_instance or (is_specific and synset.lexicographer_file in TERM_FILES):
                cased_lemma = next(name for name in synset.lemmas if name.lower() == lemma)
                self.terms[cased_lemma.replace("_", " ")] = key

    def _find_ancestors(self, key: str) -> dict[str, int]:
        """Map each transitive hypernym of `key` to its shortest distance."""
        distances: dict[str, int] = {}
        for parent in self.synsets[key].hypernyms:
            for ancestor, distance in ({parent: 0} | self.get_ancestors(parent)).items():
                distances[ancestor] = min(distances.get(ancestor, distance + 1), distance + 1)
        return distances

    def find_types(self, key: str) -> Iterator[str]:
        """Yield the hypernyms of `key` that are suitable as entity types."""
        for ancestor, distance in self.get_ancestors(key).items():
            is_specific = self.hyponym_counts[ancestor] in TYPE_HYPONYM_COUNTS
            if distance <= MAX_HYPERNYM_DISTANCE and is_specific and self.get_label(ancestor):
                yield ancestor

    def get_label(self, key: str) -> str | None:
        """Return a lemma whose first sense is `key`, if there is one."""
        names = (name.lower() for name in self.synsets[key].lemmas)
        return next((name.replace("_", " ") for name in names if self.senses[name][0] == key), None)

    def find_terms(self, words: list[str]) -> Iterator[tuple[int, int, str]]:
        """Yield (start, end, key) of the longest terms, unless they may be in a longer name."""
        start = 0
        while start < len(words):
            for end in range(min(start + MAX_TERM_LENGTH, len(words)), start, -1):
                text = " ".join(words[start:end])
                text_forms = text, text.removesuffix("s"), text.lower() * (start == 0)
                if key := next(filter(None, map(self.terms.get, text_forms)), None):
                    adjacent = words[max(start - 1, 1) : start] + words[end : end + 1]
                    if not any(w == "-" or (w.istitle() and text[0].isupper()) for w in adjacent):
                        yield start, end, key
                    start = end - 1
                    break
            start += 1


def parse_synset(row: list[str]) -> Synset:
    """Parse the fields of a line of data.noun."""
    lemmas_end = 4 + 2 * int(row[3], 16)
    pointers = row[lemmas_end + 1 :]
    pairs = zip(pointers[::4], pointers[1::4], strict=True)
    hypernyms = [key for symbol, key in pairs if symbol[0] == "@"]
    return Synset(row[4:lemmas_end:2], int(row[1]), hypernyms, "@i" in pointers)


def read_sentences(paths: list[Path]) -> Iterator[list[str]]:
    """Yield the words of each sentence in `paths` whose length is in `SENTENCE_LENGTHS`."""
    for path in paths:
        for article in read_documents(InputFile(path, ReadOptions(nested=True))):
            for words in [s.words for s in article] if isinstance(article, list) else []:
                ends = [i + 1 for i, word in enumerate(words[:-1]) if word == "."]
                parts = (words[start:end] for start, end in pairwise([0, *ends, len(words)]))
                yield from (part for part in parts if len(part) in SENTENCE_LENGTHS)


def label_sentences(wordnet: WordNet, sentences: list[list[str]]) -> Iterator[dict[str, Any]]:
    """Yield records for a sample of `sentences`, within the limits per type and per term."""
    rng = random.Random(0)
    counts: Counter[str] = Counter()
    for words in rng.sample(sentences, len(sentences)):
        terms, selected = list(wordnet.find_terms(words)), []
        for *_, key in terms:
            types = [t for t in wordnet.find_types(key) if counts[t] < MAX_SENTENCES_PER_TYPE]
            if types and counts[f"term {key}"] < MAX_SENTENCES_PER_TERM:
                selected.append((f"term {key}", rng.choice(types)))
        if len(selected) * MAX_WORDS_PER_TERM >= len(words):
            counts.update(name for pair in selected for name in pair)
            spans = [
                [start, end, wordnet.get_label(type_key)]
                for start, end, key in terms
                for type_key in dict.fromkeys(type_key for _, type_key in selected)
                if type_key in wordnet.get_ancestors(key)
            ]
            yield {"tokens": words, "spans": spans}


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    wordnet_directory, output, *corpora = map(Path, sys.argv[1:])
    records = list(label_sentences(WordNet(wordnet_directory), list(read_sentences(corpora))))
    srsly.write_gzip_jsonl(output, records, append=False)
    labels = [label for record in records for *_, label in record["spans"]]
    print(f"{len(records):,} sentences, {len(labels):,} spans, {len(set(labels)):,} types")
