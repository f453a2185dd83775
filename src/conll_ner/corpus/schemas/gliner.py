"""GLiNER's training data: tokens, and spans of tokens whose ends are inclusive."""

from ..articles import Article
from ..input_file import InputFile
from ..standoff.conventions import Convention
from .fields import Record
from .token_spans import Records, parse_token_spans

_WORD_KEY, _SPAN_KEY = "tokenized_text", "ner"


def matches_record(record: Record) -> bool:
    """Return whether `record` has GLiNER's keys, with spans rather than a tag for each token."""
    spans = record.get(_SPAN_KEY)
    has_spans = isinstance(spans, list) and all(isinstance(span, list | dict) for span in spans)
    return has_spans and _WORD_KEY in record


def parse_records(file: InputFile, records: Records) -> list[Article]:
    """Return an article for each of `records`."""
    return parse_token_spans(file, records, _WORD_KEY, [_SPAN_KEY], Convention(is_inclusive=True))
