"""Builds articles from sentences with one tag per token, and notes each repair."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..runtime.annotations import LabeledSpan
from ..runtime.decoding.tag_scheme import parse_tags
from ..runtime.errors import quote_value
from ..runtime.tokenization.layout import TokenKind, get_token_kind
from .articles import Article, Sentence
from .input_file import InputFile, Line, describe_option
from .invalid_records import check_error_rate
from .limits import check_length
from .tag_names import UNKNOWN_TAGS, describe_valid_tags, normalize_tags

_MAX_SENTENCE_LENGTH = 200  # tokens, where a file has no sentence boundaries


class TaggedSentence(NamedTuple):
    """The lists have one item per token, or are empty if the file lacks that annotation."""

    words: list[str]
    lines: Sequence[Line]
    entity_layers: list[list[str]]  # several for nested entities
    pos: list[str]
    chunks: list[str]
    starts_article: bool
    document_id: str | None = None  # joins sentences that are not adjacent


def build_articles(file: InputFile, tagged: list[TaggedSentence]) -> list[Article]:
    """Group `tagged` by its document markers. Without markers, sentences may have been shuffled."""
    if not (tagged := _drop_invalid_sentences(file, _gather_documents(tagged))):
        return []
    labels = [(), *[file.options.labels] * len(tagged[0].entity_layers)]
    all_tags = [
        _normalize_column(file, tagged, *pair)
        for pair in zip(_list_columns(tagged), labels, strict=True)
    ]
    if not (tagged := _drop_invalid_sentences(file, tagged)):
        return []
    chunks, *entities = (
        _parse_column(file, tagged, column, standard_tags)
        for column, standard_tags in zip(_list_columns(tagged), all_tags, strict=True)
    )
    sentences = [_build_sentence(file, *row) for row in zip(tagged, chunks, *entities, strict=True)]
    grouping = file.options.documents
    has_markers = any(sentence.starts_article for sentence in tagged[1:])
    uses_markers = grouping == "marks" or (has_markers and not grouping)
    if len(sentences) == 1 and len(sentences[0].words) > _MAX_SENTENCE_LENGTH and not uses_markers:
        file.add_note("No sentence boundaries: split after periods, and each part is a document")
        return [[part] for part in _split_sentence(sentences[0])]
    if not uses_markers and not grouping and len(tagged) > 1:
        file.add_note(
            "Only one document marker, so each sentence is a document. If the file is one "
            f"document, {describe_option('documents', 'marks')}"
            if tagged[0].starts_article
            else "No document markers, so each sentence is a document"
        )
    starts = [i for i, s in enumerate(tagged) if not i or s.starts_article or not uses_markers]
    articles = [sentences[start:end] for start, end in pairwise([*starts, len(tagged)])]
    for start, article in zip(starts, articles, strict=True):
        with file.locate_errors(tagged[start].lines[0]):
            check_length(sum(sum(map(len, s.words)) + len(s.words) + 2 for s in article))
    return articles


def _gather_documents(tagged: list[TaggedSentence]) -> list[TaggedSentence]:
    """Move each sentence up to the earlier ones of its document."""
    if not any(sentence.document_id for sentence in tagged):
        return tagged
    documents: dict[str | int, list[TaggedSentence]] = {}
    for index, sentence in enumerate(tagged):
        document = documents.setdefault(sentence.document_id or index, [])
        document.append(sentence._replace(starts_article=False) if document else sentence)
    return [sentence for document in documents.values() for sentence in document]


def _drop_invalid_sentences(file: InputFile, tagged: list[TaggedSentence]) -> list[TaggedSentence]:
    if not (invalid_lines := {error.line for error in file.invalid_records}):
        return tagged
    valid, starts_article = [], False
    for sentence in tagged:
        starts_article |= sentence.starts_article
        if invalid_lines.isdisjoint(sentence.lines):
            valid.append(sentence._replace(starts_article=starts_article))
            starts_article = False
    return valid


def _list_columns(tagged: list[TaggedSentence]) -> list[Sequence[list[str]]]:
    """Return the chunk tags of each sentence, and then each layer of entity tags."""
    layers = zip(*(sentence.entity_layers for sentence in tagged), strict=True)
    return [[sentence.chunks for sentence in tagged], *layers]


def _build_sentence(
    file: InputFile, tagged: TaggedSentence, chunks: list[LabeledSpan], *layers: list[LabeledSpan]
) -> Sentence:
    words, tags = tagged.words, tagged.entity_layers[0] if layers else []
    if not all(words):
        for word, line in zip(words, tagged.lines, strict=True):
            if not word:
                file.add_note("Read an empty word as a space", line)
        words = [word or " " for word in words]
    is_complete = UNKNOWN_TAGS.isdisjoint(tags)
    return Sentence(
        words,
        sorted(set().union(*layers)) if layers else None,
        tagged.pos or None,
        chunks if tagged.chunks else None,
        unknown=() if is_complete else tuple(i for i, t in enumerate(tags) if t in UNKNOWN_TAGS),
    )


def _normalize_column(
    file: InputFile,
    tagged: list[TaggedSentence],
    column: Sequence[list[str]],
    labels: tuple[str, ...],
) -> dict[str, str]:
    """Return the standard form of each valid tag in `column`, and record the others as invalid."""
    first_lines: dict[str, Line] = {}
    for sentence, tags in zip(tagged, column, strict=True):
        if not first_lines.keys() >= set(tags):
            for tag, line in zip(tags, sentence.lines, strict=True):
                first_lines.setdefault(tag, line)
    standard_tags = normalize_tags(file, first_lines, labels)
    if invalid_tags := first_lines.keys() - standard_tags.keys():
        tag_by_line = {
            line: tag
            for sentence, tags in zip(tagged, column, strict=True)
            for tag, line in zip(tags, sentence.lines, strict=False)
            if tag in invalid_tags
        }
        remedy = describe_valid_tags(labels)
        for line, tag in tag_by_line.items():
            file.add_invalid_record(line, f"unknown tag {quote_value(tag)}.", remedy)
        line_count = sum(len(set(sentence.lines)) for sentence in tagged)
        check_error_rate(file, len(tag_by_line), line_count)
    return standard_tags


def _parse_column(
    file: InputFile,
    tagged: list[TaggedSentence],
    column: Sequence[list[str]],
    standard_tags: dict[str, str],
) -> list[list[LabeledSpan]]:
    """Return the spans of each sentence, whose tags are in `column`."""
    has_end_tags = any(tag[0] in "ELSU" for tag in standard_tags.values())
    all_spans, begin_count, missing_begins, missing_ends = [], 0, [], []
    for sentence, tags in zip(tagged, column, strict=True):
        normalized = [standard_tags[tag] for tag in tags]
        all_spans.append(spans := parse_tags(normalized))
        for start, end, _ in spans:
            if normalized[start][0] in "BSU":
                begin_count += 1
            else:
                missing_begins.append((sentence, tags, start))
            if has_end_tags and normalized[end - 1][0] in "BI":
                missing_ends.append((sentence, tags, end - 1))
    for message, tokens, is_repair in (
        # In IOB1 and IOE, most spans start with I-.
        ("a span starts without a B- tag", missing_begins, begin_count >= len(missing_begins)),
        ("a span ends without an end tag", missing_ends, begin_count > 0),
    ):
        for sentence, tags, i in tokens if is_repair else []:
            detail = quote_value(f"{sentence.words[i]} {tags[i]}")
            file.add_note(f"Repaired: {message}", sentence.lines[i], detail)
    return all_spans


def _split_sentence(sentence: Sentence) -> Iterator[Sentence]:
    """Split `sentence` after periods and at the maximum length, but not inside a span."""
    spans = [*(sentence.entities or []), *(sentence.chunks or [])]
    inside = {i for start, end, _ in spans for i in range(start + 1, end)}
    starts = [0]
    for i, previous_word in enumerate(sentence.words[:-1], start=1):
        is_full = i - starts[-1] >= _MAX_SENTENCE_LENGTH
        if (is_full or get_token_kind(previous_word) == TokenKind.STOP) and i not in inside:
            starts.append(i)
    unknown = set(sentence.unknown)
    for start, end in pairwise([*starts, len(sentence.words)]):
        yield Sentence(
            sentence.words[start:end],
            sentence.entities and _slice_spans(sentence.entities, start, end),
            sentence.pos and sentence.pos[start:end],
            sentence.chunks and _slice_spans(sentence.chunks, start, end),
            unknown=tuple(i - start for i in range(start, end) if i in unknown),
        )


def _slice_spans(spans: list[LabeledSpan], start: int, end: int) -> list[LabeledSpan]:
    first, last = (bisect_left(spans, index, key=lambda span: span.start) for index in (start, end))
    return [span.shift(-start) for span in spans[first:last]]
