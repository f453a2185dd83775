"""Parquet and Arrow files, with the label names that Hugging Face's `datasets` stores in them."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from ...extras import require_extra
from ...runtime.errors import summarize_error
from ..articles import Article
from ..input_file import ARROW_SUFFIXES, InputFile, Line
from ..schemas import parse_records
from ..schemas.fields import Record
from ..standoff.annotation import Annotation

_BATCH_SIZE = 256
_UNLABELED_TAG = "-"  # for -1, with which a test split withholds its labels


def matches_file(file: InputFile) -> bool:
    """Return whether `file` has the suffix of Parquet or Arrow."""
    return file.path.suffix.lower() in ARROW_SUFFIXES


def read_file(file: InputFile) -> Sequence[Article | Annotation]:
    """Return the content of the rows of `file`."""
    require_extra("parquet", f"Reading {file.path}")
    return parse_records(file, _read_records(file))


def _read_records(file: InputFile) -> Iterator[tuple[Line, Record]]:
    import pyarrow as pa

    from ..rows.parquet import to_json_rows

    try:
        with file.path.open("rb") as handle:
            schema, batches = _open_batches(handle)
            features = {} if file.options.tag_names else _read_label_features(file, schema)
            rows = (
                row
                for batch in batches
                for offset in range(0, len(batch), _BATCH_SIZE)
                for row in to_json_rows(batch.slice(offset, _BATCH_SIZE))
            )
            for number, row in enumerate(rows, start=1):
                yield number, _decode_labels(features, row)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise file.create_error(
            None,
            f"this is not valid Parquet or Arrow: {summarize_error(error)}.",
            "Write it again. If it is a Git LFS pointer, run 'git lfs pull'.",
        ) from error


def _open_batches(handle: BinaryIO) -> tuple[Any, Iterator[Any]]:
    """Return the schema and the record batches of Parquet, or of an Arrow file or stream."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    signature = handle.read(6)
    handle.seek(0)
    if signature.startswith(b"PAR1"):
        table = pq.ParquetFile(handle)
        return table.schema_arrow, table.iter_batches(_BATCH_SIZE, use_threads=False)
    if signature == b"ARROW1":
        reader = pa.ipc.open_file(handle)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    stream = pa.ipc.open_stream(handle)
    return stream.schema, iter(stream)


def _read_label_features(file: InputFile, schema: Any) -> Record:
    """Return the description of each column that has a `ClassLabel`."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        labeled = {key: value for key, value in features.items() if "ClassLabel" in str(value)}
    except (KeyError, ValueError, TypeError, AttributeError):
        return {}
    if labeled:
        file.add_note("The names of the tags are from the file's metadata")
    return labeled


def _decode_labels(feature: Any, value: Any) -> Any:
    """Return `value` with the name of each number that `feature` describes as a `ClassLabel`."""
    if isinstance(feature, list) and feature:  # how releases before 4 write a list of objects
        feature = feature[0]
    if not isinstance(feature, dict):
        return value
    if "_type" in feature and "feature" in feature:
        return _decode_labels(feature["feature"], value)
    if isinstance(value, list):
        return [_decode_labels(feature, item) for item in value]
    if isinstance(value, dict):
        return {key: _decode_labels(feature.get(key), item) for key, item in value.items()}
    if isinstance(names := feature.get("names"), list) and isinstance(value, int):
        return _UNLABELED_TAG if value < 0 else names[value] if value < len(names) else value
    return value
