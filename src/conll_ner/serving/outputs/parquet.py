"""Writes Parquet. Rows are spooled to disk, since the column types depend on all of them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain, groupby
from tempfile import TemporaryFile
from typing import Any, BinaryIO
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq

from ...corpus.rows.parquet import to_json_rows
from ...corpus.rows.row import ENTS_FIELD, Row
from ..batches import TaggedRow
from .formats import Batches
from .records import choose_result_field, dump_json, encode_text

_OFFSETS = dict.fromkeys(("start", "end"), pa.int64())
_ENTITY = pa.struct(_OFFSETS | {"label": pa.string(), "text": pa.string(), "score": pa.float64()})
_ENTITIES = pa.list_(_ENTITY)
_SPOOLED_RESULTS = uuid4().hex  # the name of the entity column, until all input columns are known
_ROW_GROUP_BYTES = 16 << 20
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, UnicodeError)


def write_parquet(batches: Batches, file: BinaryIO, result_field: str = ENTS_FIELD) -> None:
    """Write the rows to `file`. A column whose values fit no one type exactly becomes text."""
    types: dict[str, Any] = {}
    with TemporaryFile() as spool:
        table_count = 0
        for table in chain.from_iterable(map(_build_tables, batches)):
            for field in table.schema:
                types[field.name] = _unify_types(types.get(field.name, field.type), field.type)
            with pa.ipc.new_stream(spool, table.schema) as stream:
                stream.write_table(table)
            table_count += 1
        types.pop(_SPOOLED_RESULTS, None)

        def read_tables() -> Iterator[Any]:
            spool.seek(0)
            return (pa.ipc.open_stream(spool).read_all() for _ in range(table_count))

        for table in read_tables():
            for name in types.keys() & {*table.column_names}:
                try:
                    table[name].cast(types[name])
                except _CONVERSION_ERRORS:
                    types[name] = pa.string()
        fields = pa.schema(types | {_SPOOLED_RESULTS: _ENTITIES})
        schema = pa.schema(types | {choose_result_field(result_field, types): _ENTITIES})
        with pq.ParquetWriter(file, schema) as writer:
            row_group, byte_count = [], 0
            for number, table in enumerate(read_tables(), start=1):
                row_group.append(pa.table([_cast_column(table, field) for field in fields], schema))
                byte_count += table.nbytes
                if byte_count >= _ROW_GROUP_BYTES or number == table_count:
                    writer.write_table(pa.concat_tables(row_group))
                    row_group, byte_count = [], 0


def _build_tables(batch: list[TaggedRow]) -> Iterator[Any]:
    """Yield `batch` as tables. Rows that were read from Parquet keep their types."""
    for _, group in groupby(
        batch, lambda tagged: tagged.row.arrow_row and id(tagged.row.arrow_row[0])
    ):
        rows, spans, _ = zip(*group, strict=True)
        if rows[0].arrow_row:
            selected = pa.concat_batches(
                [row.arrow_row[0].slice(row.arrow_row[1], 1) for row in rows]
            )
            columns = dict(zip(selected.schema.names, selected.columns, strict=True))
        else:
            records = list(map(_get_exact_fields, rows))
            names = dict.fromkeys(name for record in records for name in record)
            columns = {_to_text(n): _build_array([r.get(n) for r in records]) for n in names}
        yield pa.table(columns | {_SPOOLED_RESULTS: pa.array(spans, _ENTITIES)})


def _get_exact_fields(row: Row) -> dict[str, Any]:
    """Return the fields of `row`, with the JSON source of each that float64 would round."""
    if not (row.json and _has_inexact_number(row.json)):
        return row.fields
    sources = row.encode_fields().items()
    return row.fields | {name: source for name, source in sources if _has_inexact_number(source)}


def _has_inexact_number(source: str) -> bool:
    """Return whether float64 changes a digit of a number in the JSON `source`."""
    literals: list[str] = []
    json.loads(source, parse_float=literals.append)
    try:
        for literal in literals:
            if repr(number := float(literal)) != literal:
                exact = Decimal(literal)
                rounded = f"{number:.{len(exact.as_tuple().digits)}g}"
                if exact not in (Decimal(repr(number)), Decimal(rounded)):
                    return True
    except ArithmeticError:  # an exponent beyond Decimal's range
        return True
    return False


def _build_array(values: list[Any]) -> Any:
    with suppress(*_CONVERSION_ERRORS):
        array = pa.array(values)
        # Arrow would convert true to 1.0, and Parquet cannot store a struct without fields.
        boolean_flags = {isinstance(value, bool) for value in values if value is not None}
        if len(boolean_flags) < 2 and "struct<>" not in str(array.type):
            return array
    return pa.array(list(map(_to_text, values)), pa.string())


def _to_text(value: Any) -> Any:
    text = value if isinstance(value, str) else dump_json(value)
    return None if value is None else encode_text(text).decode()


def _unify_types(*types: Any) -> Any:
    with suppress(*_CONVERSION_ERRORS):
        schemas = [pa.schema({"": data_type}) for data_type in types]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return pa.string()


def _cast_column(table: Any, field: Any) -> Any:
    if field.name not in table.column_names:
        return pa.nulls(len(table), field.type)
    if field.type == pa.string() != table[field.name].type:
        records = to_json_rows(table.select([field.name]))
        return pa.array([_to_text(record[field.name]) for record in records], field.type)
    return table[field.name].cast(field.type)
