"""The distillation text. That of `conll` is news, open text, and passages from other domains."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from zlib import crc32

import srsly

from conll_ner.corpus.formats import read_articles
from conll_ner.corpus.records.text import read_text
from conll_ner.corpus.texts import read_texts
from conll_ner.corpus.typography import detokenize
from conll_ner.files import stage_output

TEXT_FILE = "text.jsonl"

_CASED = ("crossner-*-train", "gum-train", "pile-ner-sample", "re3d-train", "ultra-fine-train")
_HELD_OUT_FILES = (
    "conll2003/eng.testa",
    "conll2003/eng.testb",
    "uner-ewt/dev.iob2",
    "wikineural/val.conllu",
)
_UNCASED = "multiconer2-en-train"
_COMMON_NOUNS = {  # MultiCoNER's types that are not proper names
    *("anatomical structure", "clothing", "disease", "drink", "food", "medical procedure"),
    *("medication or vaccine", "other product", "symptom"),
}
_FUNCTION_WORDS = {"a", "an", "and", "at", "de", "for", "in", "of", "on", "the", "to", "'s"}
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "``": '"', "''": '"'}
_NGRAM_LENGTH = 12  # a shared n-gram marks a duplicate; formulaic news phrases are shorter


def hash_text(text: str) -> int:
    """Return the sort key that mixes the sources of the texts."""
    return crc32(text.encode())


def write_texts(texts: Iterable[str], work_directory: Path) -> None:
    """Write `texts` to `TEXT_FILE` in `work_directory`, for `distill`."""
    with stage_output(work_directory / TEXT_FILE) as draft:
        srsly.write_jsonl(draft, ({"text": text} for text in texts))


def build_distillation_texts(data_directory: Path) -> list[str]:
    """Return the texts in `data_directory`, without the lines that overlap a dev or test text."""
    news = read_texts([data_directory / "text"])
    passages = (p for name in _CASED for p in _read_passages(data_directory, name))
    cased = [_join_tokens(passage["tokens"]) for passage in passages]
    casings = _infer_casings([*news, *cased])
    uncased = _read_passages(data_directory, _UNCASED)
    truecased = [_join_tokens(_truecase(passage, casings)) for passage in uncased]
    excluded = set().union(*map(_extract_ngrams, _read_held_out(data_directory)))
    filtered = (
        "\n".join(line for line in text.split("\n") if excluded.isdisjoint(_extract_ngrams(line)))
        for text in (*news, *cased, *truecased, *read_texts([data_directory / "open-text"]))
    )
    return sorted(filter(None, filtered), key=hash_text)


def _read_held_out(data_directory: Path) -> Iterator[str]:
    """Yield the sentences of each dev and test set."""
    for name in _HELD_OUT_FILES:
        for article in read_articles(data_directory / name):
            yield from (" ".join(sentence.words) for sentence in article)
    for pattern in ("*-dev", "*-test"):
        yield from (" ".join(p["tokens"]) for p in _read_passages(data_directory, pattern))


def _read_passages(data_directory: Path, pattern: str) -> Iterator[dict[str, Any]]:
    pattern = f"open-ner/{pattern}.jsonl.gz"
    if not (files := sorted(data_directory.glob(pattern))):
        raise SystemExit(f"No file in {data_directory} matches {pattern}. See docs/development.md.")
    for file in files:
        yield from map(json.loads, read_text(file).strip().split("\n"))


def _join_tokens(tokens: list[str]) -> str:
    return detokenize([_ESCAPES.get(token, token) for token in tokens])


def _infer_casings(texts: Iterable[str]) -> dict[str, str]:
    """Map each lower-cased word to its most frequent casing in the middle of a sentence."""
    counts = Counter(word for text in texts for word in re.findall(r"(?<=[a-z,] )\w+", text))
    return {word.lower(): word for word, _ in reversed(counts.most_common())}


def _truecase(passage: dict[str, Any], casings: dict[str, str]) -> list[str]:
    """Truecase `passage`, since the teachers are less accurate on lower-cased text."""
    words: list[str] = [casings.get(token, token) for token in passage["tokens"]]
    capitalized = {0} | {
        i
        for start, end, label in passage["spans"]
        for i in range(start, end)
        if label not in _COMMON_NOUNS and (i == start or words[i] not in _FUNCTION_WORDS)
    }
    return [w[:1].upper() + w[1:] if i in capitalized else w for i, w in enumerate(words)]


def _extract_ngrams(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return set(zip(*(words[i:] for i in range(_NGRAM_LENGTH)), strict=False))
