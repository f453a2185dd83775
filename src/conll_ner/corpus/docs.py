"""Builds Docs from articles, and reads DocBins."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from spacy.attrs import ENT_IOB, IS_SPACE, SENT_START
from spacy.tokens import Doc, DocBin, Span
from spacy.util import filter_spans
from spacy.vocab import Vocab

from ..runtime.annotations import (
    CHUNKS_KEY,
    ENTITIES_KEY,
    IOB_INSIDE,
    LabeledSpan,
    get_all_entities,
)
from ..runtime.errors import UserError
from ..runtime.tokenization.layout import BreakLevel, compute_break_levels, get_token_kind
from ..runtime.upos import SPACE_TAG, get_universal_tags
from .articles import Article
from .input_file import InputFile
from .limits import check_length

Document = Article | Doc  # a DocBin's Docs are passed on unchanged

_REMEDY = "Make one with 'spacy project run convert' or 'conll-ner convert FILE OUT'."


def make_doc(vocab: Vocab, article: Article, tagset: Collection[str] = ()) -> Doc:
    """Return one Doc for `article`. `tagset` holds the POS tags of the whole corpus.

    In tokenized text, a line-break token follows each sentence. Headlines and table rows have no
    final period, and spaCy hides sentence starts from a pipeline that it trains or scores, so the
    line breaks give it the layout that real text has.
    """
    words: list[str] = []
    pos: list[str] = []
    sentence_starts: list[bool | int | None] = []
    entities: list[LabeledSpan] = []
    chunks: list[LabeledSpan] = []
    unknown: list[int] = []
    for sentence in article:
        entities += [span.shift(len(words)) for span in sentence.entities or []]
        chunks += [span.shift(len(words)) for span in sentence.chunks or []]
        unknown += [len(words) + i for i in sentence.unknown]
        words += [*sentence.words, "\n"]
        pos += [*sentence.pos, SPACE_TAG] if sentence.pos else []
        sentence_starts += [True] + [False] * len(sentence.words)
    if spaces := article[0].spaces:
        doc = Doc(vocab, words=article[0].words, spaces=spaces)
    else:
        # Given `spaces`, spaCy's Corpus would tokenize the text again and lose the gold tokens.
        universal = get_universal_tags(words, pos, tagset) if pos else None
        doc = Doc(vocab, words=words, tags=pos or None, pos=universal, sent_starts=sentence_starts)
    if article[0].entities is not None:
        spans = [Span(doc, *entity) for entity in entities]
        if article[0].nested:
            set_nested_entities(doc, spans, unknown)
        else:
            doc.set_ents(spans, missing=[doc[i : i + 1] for i in unknown])
    if article[0].chunks is not None:
        doc.spans[CHUNKS_KEY] = [Span(doc, *chunk) for chunk in chunks]
    if spaces:
        mark_sentences(doc)
    return doc


def set_nested_entities(doc: Doc, spans: list[Span], unknown: Iterable[int]) -> None:
    """Store `spans` in the entities' span group, and the longest disjoint ones in `doc.ents`.

    The token indices in `unknown` that no entity covers get no entity annotation.
    """
    doc.set_ents([])
    doc.spans[ENTITIES_KEY] = spans
    doc.spans[ENTITIES_KEY] = distinct_spans = list(get_all_entities(doc))
    outer_spans = filter_spans(distinct_spans)
    covered = {i for span in outer_spans for i in range(span.start, span.end)}
    doc.set_ents(outer_spans, missing=[doc[i : i + 1] for i in unknown if i not in covered])


def create_vocab() -> Vocab:
    """Return a Vocab that computes only `is_space`, and so is faster than a language's."""
    getters: Any = {IS_SPACE: str.isspace}
    return Vocab(lex_attr_getters=getters)


def make_docs(documents: Sequence[Document]) -> Iterator[Doc]:
    """Yield a Doc for each of `documents`."""
    vocab = create_vocab()
    articles = (document for document in documents if isinstance(document, list))
    tagset = {tag for article in articles for sentence in article for tag in sentence.pos or []}
    for document in documents:
        yield document if isinstance(document, Doc) else make_doc(vocab, document, tagset)


def mark_sentences(doc: Doc) -> None:
    """Set the sentence starts of `doc` from punctuation and line breaks, outside entities."""
    levels = compute_break_levels(np.array([get_token_kind(token.text) for token in doc]))
    starts = (levels >= BreakLevel.LINES) & (doc.to_array(ENT_IOB) != IOB_INSIDE)
    doc.from_array([SENT_START], np.where(starts, 1, -1).astype(np.uint64))


def has_only_chunks(path: Path) -> bool:
    """Return whether the DocBins at `path` annotate chunks and no entities."""
    docs = (doc for file in list_docbin_files(path) for doc in read_docbin(file).get_docs(Vocab()))
    return all(CHUNKS_KEY in doc.spans and not doc.has_annotation("ENT_IOB") for doc in docs)


def check_docbins(path: Path) -> None:
    """Raise if spaCy's Corpus would read `path` as empty, or fail without naming the file."""
    for file in list_docbin_files(path) or [path / "*.spacy"]:
        if file.exists() and file.suffix != ".spacy":
            raise UserError(f"{file} is not a DocBin: its name must end in .spacy. {_REMEDY}")
        read_docbin(file)


def read_docbin(file: Path) -> DocBin:
    """Return the DocBin in `file`. Raise if it is missing, damaged or empty."""
    if not file.is_file():
        raise UserError(f"There is no DocBin at {file}. {_REMEDY}")
    try:
        docbin = DocBin().from_disk(file)
    except (ValueError, KeyError, TypeError):
        docbin = DocBin()
    if not any(map(len, docbin.tokens)):
        raise UserError(f"{file} is not a DocBin, or is empty or truncated. {_REMEDY}")
    return docbin


def load_docs(file: InputFile, docbin: DocBin, vocab: Vocab) -> list[Doc]:
    """Return the non-empty Docs in `docbin`. One that is too long is an error in `file`."""
    docs = [doc for doc in docbin.get_docs(vocab) if len(doc)]
    with file.locate_errors(None):
        check_length(max((doc[-1].idx + len(doc[-1]) for doc in docs), default=0))
    return docs


def list_docbin_files(path: Path) -> list[Path]:
    """Return the DocBins under the directory `path`, or else `path` itself."""
    return sorted(path.rglob("*.spacy")) if path.is_dir() else [path]
