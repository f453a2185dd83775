"""Reads rows from Parquet."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_jsonable_python

from ...runtime.errors import UserError, quote_value, summarize_error
from .row import BadRow, Row, RowSource, build_row, deduplicate_names

_BATCH_SIZE = 256
_BUFFER_BYTES = 1 << 20  # without a buffer, a row group is read whole


def read_parquet_rows(source: RowSource, file: BinaryIO) -> Iterator[Row | BadRow]:
    """Yield the rows of `file`, numbered from 1."""
    number = 0
    try:
        table = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        names = deduplicate_names((schema := table.schema_arrow).names)
        if (column := source.find_text_field(names)) is None:
            raise UserError(source.describe_missing_field(names))
        if "binary" in str(schema.types[names.index(column)]):
            raise UserError(f"its column {quote_value(column)} holds bytes. Store it as strings.")
        for stored_batch in table.iter_batches(_BATCH_SIZE, use_threads=False):
            batch = stored_batch.rename_columns(names)
            for index, fields in enumerate(to_json_rows(batch)):
                number += 1
                yield build_row(source, number, fields, arrow_row=(batch, index))
    except (pa.ArrowException, UnicodeError) as error:
        cause = summarize_error(error)
        raise UserError(f"this is not valid Parquet: {cause}. Write it again.") from error


def to_json_rows(table: Any) -> list[dict[str, Any]]:
    """Return the rows of the Arrow `table` or record batch, with values of JSON types."""
    for i, field in enumerate(table.schema):
        has_unit = isinstance(field.type, pa.TimestampType | pa.Time64Type | pa.DurationType)
        if has_unit and field.type.unit == "ns":  # Python's datetime has no nanoseconds
            table = table.set_column(i, field.name, table.column(i).cast(pa.string()))
    rows: list[dict[str, Any]] = to_jsonable_python(
        table.to_pylist(), bytes_mode="base64", inf_nan_mode="null", serialize_unknown=True
    )
    return rows
