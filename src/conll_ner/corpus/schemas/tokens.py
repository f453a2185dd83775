"""Records with a list of tokens: detects their schema, and parses a tag for each token."""

from ...runtime.errors import quote_value
from ..articles import Article
from ..input_file import InputError, InputFile
from ..standoff.conventions import Convention
from ..table import DOCSTART, TAG_NAMES, normalize_name
from ..tagged import TaggedSentence, build_articles
from . import gliner
from .fields import Record
from .token_spans import Records, get_document_id, get_token_values, is_flat_list, parse_token_spans

WORD_KEYS = ("tokens", "words", "tokenized_text")

_SYNTAX_KEYS = ("pos_tags", "chunk_tags")


def parse_tokenized_records(
    file: InputFile, first: Record, records: Records
) -> list[Article] | None:
    """Return the articles in `records`, or None, without consuming any, if `first` is raw text."""
    options = file.options
    if gliner.matches_record(first):
        return gliner.parse_records(file, records)
    word_keys = [options.word_column] if options.word_column else WORD_KEYS
    if not (word_key := next((key for key in word_keys if is_flat_list(first.get(key))), None)):
        return None
    keys = {normalize_name(key): key for key, value in first.items() if is_flat_list(value)}
    tag_key = options.tag_column or next((keys[name] for name in TAG_NAMES if name in keys), None)
    tags = first.get(tag_key or "")
    has_tags = is_flat_list(tags) and bool(tags or not first[word_key])
    if tag_key and (has_tags or (tags is None and "text" not in first)):
        return _parse_tagged_records(file, first, records, word_key, tag_key)
    if "text" in first:
        return None
    span_keys = [options.tag_column] if options.tag_column else ["spans", "entities"]
    return parse_token_spans(file, records, word_key, span_keys, Convention())


def _parse_tagged_records(
    file: InputFile, first: Record, records: Records, word_key: str, tag_key: str
) -> list[Article]:
    keys = {tag_key}
    for key in filter(first.__contains__, _SYNTAX_KEYS):
        if isinstance(tags := first[key], list) and tags and all(isinstance(t, str) for t in tags):
            keys.add(key)
        else:
            file.add_note(f"'{key}' has no tag names, and is not read")
    sentences, previous_id, starts_article = [], None, False
    for line, record in records:
        try:
            words = get_token_values(file, line, record, word_key)
            tags, pos, chunks = (
                get_token_values(file, line, record, key, len(words)) if key in keys else []
                for key in (tag_key, *_SYNTAX_KEYS)
            )
        except InputError as error:
            file.invalid_records.append(error)
            continue
        document_id = get_document_id(record)
        starts_article |= document_id != previous_id or words == [DOCSTART]
        previous_id = document_id
        if words and words != [DOCSTART]:
            lines = [line] * len(words)
            sentences.append(
                TaggedSentence(words, lines, [tags], pos, chunks, starts_article, document_id)
            )
            starts_article = False
    if not sentences and not file.invalid_records:
        raise file.create_error(None, f"it has no tokens. Fill {quote_value(word_key)}.")
    return build_articles(file, sentences)
