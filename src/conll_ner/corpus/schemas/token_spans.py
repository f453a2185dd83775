"""Records with a list of tokens, and spans that count tokens."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from sys import intern
from typing import Any

from ...runtime.annotations import LabeledSpan
from ...runtime.errors import quote_value
from ..articles import Article, Sentence
from ..input_file import InputError, InputFile, Line, describe_option
from ..overlaps import resolve_overlaps
from ..standoff.annotation import NO_LABEL, OffsetSpan
from ..standoff.conventions import Convention, parse_convention
from ..tag_names import name_numbered_labels
from .fields import Record, get_first, parse_spans, to_list

Records = Iterable[tuple[Line, Record]]


def parse_token_spans(
    file: InputFile,
    records: Records,
    word_key: str,
    span_keys: Sequence[str],
    default_convention: Convention,
) -> list[Article]:
    """Return the articles in `records`, whose spans are under the first of `span_keys`."""
    options = file.options
    convention = parse_convention(options.offsets) if options.offsets else default_convention
    rows, label_lines, empty_errors, overrun_errors, span_count = [], {}, [], [], 0
    has_single_token_span = False
    for line, record in records:
        try:
            words = [word or " " for word in get_token_values(file, line, record, word_key)]
            items = _get_span_items(file, line, record, word_key, span_keys)
            spans = convention.shift_spans(parse_spans(file, line, items))
            span_count += len(spans)
            has_single_token_span |= any(span.end - span.start == 1 for span in spans)
            for span in spans:
                label_lines[span.label] = line
                if not 0 <= span.start < span.end <= len(words):
                    error = _create_range_error(file, line, span, len(words), convention)
                    empty_errors += [error] * (span.start == span.end)
                    overrun_errors += [error] * (span.end == len(words) + 1)
                    raise error
            rows.append((get_document_id(record), _build_sentence(file, line, words, spans)))
        except InputError as error:
            file.invalid_records.append(error)
    if 20 * len(empty_errors) > span_count and not convention.is_inclusive:
        # The longer spans fit but lack their last token, so skipping these would not help.
        file.invalid_records.clear()
        problem = f"{empty_errors[0].problem} The offsets have inclusive ends."
        raise file.create_error(empty_errors[0].line, problem, "Convert with --offsets inclusive.")
    if overrun_errors and convention.is_inclusive and not has_single_token_span:
        file.invalid_records.clear()
        problem = f"{overrun_errors[0].problem} The offsets have exclusive ends."
        raise file.create_error(overrun_errors[0].line, problem, "Convert with --offsets exact.")
    names = name_numbered_labels(file, label_lines)
    articles: dict[Hashable, Article] = {}
    for index, (document_id, sentence) in enumerate(rows):
        if names:
            entities = [s._replace(label=names[s.label]) for s in sentence.entities or []]
            sentence = replace(sentence, entities=entities)
        is_alone = document_id is None or options.documents == "sentences"
        articles.setdefault(index if is_alone else document_id, []).append(sentence)
    return list(articles.values())


def get_document_id(record: Record) -> str | None:
    """Return the id of the document that `record` is a sentence of, if it has one."""
    value = get_first(record, ("document_id", "doc_id"))
    return None if value is None else str(value)


def is_flat_list(value: Any) -> bool:
    """Return whether `value` is a list of strings and integers."""
    return isinstance(value, list) and all(isinstance(item, str | int) for item in value)


def get_token_values(
    file: InputFile, line: Line, record: Record, key: str, token_count: int | None = None
) -> list[str]:
    """Return `record[key]`: the tokens or, given their `token_count`, a value for each."""
    if not is_flat_list(values := record.get(key)):
        option = describe_option("word-column" if token_count is None else "tag-column", "NAME")
        remedy = f"Give a list with an item for each token. If it has another name, {option}."
        raise file.create_error(line, f"{quote_value(key)} is {quote_value(values)}.", remedy)
    strings = list(map(intern, map(str, record[key])))
    if token_count not in (None, len(strings)):
        problem = f"{token_count} tokens, but {len(strings)} {key}."
        raise file.create_error(line, problem, "Give one for each token.")
    file.check_text(line, " ".join(strings))
    return strings


def _get_span_items(
    file: InputFile, line: Line, record: Record, word_key: str, span_keys: Sequence[str]
) -> list[Any]:
    if not isinstance(value := get_first(record, span_keys), list | dict):
        raise file.create_error(
            line,
            f"there are no tags beside {quote_value(word_key)}.",
            "Give 'ner_tags', or 'spans' that count tokens. If the tags have another key, "
            f"{describe_option('tag-column', 'NAME')}.",
        )
    return to_list(value)


def _create_range_error(
    file: InputFile, line: Line, span: OffsetSpan, token_count: int, convention: Convention
) -> InputError:
    start, end = span.start + convention.origin, span.end + convention.origin
    position = "at" if convention.is_inclusive else "after"
    return file.create_error(
        line,
        f"the span {start} to {end - convention.is_inclusive} does not fit {token_count} tokens.",
        f"Count tokens from {convention.origin}, and end a span {position} its last token.",
    )


def _build_sentence(
    file: InputFile, line: Line, words: list[str], spans: Sequence[OffsetSpan]
) -> Sentence:
    entities = [LabeledSpan(*s[:3]) for s in spans if s.label != NO_LABEL and not s.is_rejected]
    entities = resolve_overlaps(file, line, entities, words, " ")
    unknown = {i for span in spans if span.label == NO_LABEL for i in range(span.start, span.end)}
    if unknown:
        unknown -= {i for start, end, _ in entities for i in range(start, end)}
    return Sentence(words or [" "], entities, unknown=tuple(sorted(unknown)))
