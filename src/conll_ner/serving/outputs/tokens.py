"""Writes the formats that need tokens: CoNLL columns and DocBin."""

import struct
import zlib
from collections import Counter
from contextlib import ExitStack
from itertools import chain
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import srsly
from spacy.tokens import DocBin

from ...corpus.docs import mark_sentences
from ...corpus.table import DOCSTART
from ...corpus.writing import format_column_lines
from ...runtime.errors import UserError
from ..batches import TaggedRow
from .formats import Batches
from .records import dump_other_fields, encode_text

_HEADER_KEYS = ("version", "attrs")  # equal in each DocBin
_FIXMAP, _BIN_32, _ARRAY_32 = 0x80, 0xC6, 0xDD  # msgpack's type codes
_MAX_MESSAGE_BYTES = 2**31 - 1  # msgpack's limit when reading


def write_conll(batches: Batches, file: BinaryIO) -> None:
    """Write each non-blank Doc to `file` as a document of token and tag columns."""
    for _, _, doc in chain.from_iterable(batches):
        if doc is not None and doc.text.strip():
            if not doc.has_annotation("SENT_START"):
                mark_sentences(doc)
            spans = [(entity.start_char, entity.end_char, entity.label_) for entity in doc.ents]
            lines = f"{DOCSTART} O", "", *format_column_lines(doc, spans), ""
            file.write(encode_text("\n".join(lines)))


def write_docbin(batches: Batches, file: BinaryIO) -> None:
    """Write one DocBin to `file`, in constant memory: its msgpack values are spooled to disk."""
    template, pack = _build_message([]), srsly.msgpack.Packer(use_bin_type=True).pack
    with ExitStack() as stack:
        spools = {key: stack.enter_context(TemporaryFile()) for key in template}
        lengths: Counter[str] = Counter()
        for message in map(_build_message, batches):
            for key in message.keys() - _HEADER_KEYS:
                value = message[key]
                spools[key].writelines([value] if isinstance(value, bytes) else map(pack, value))
                lengths[key] += len(value)
            if sum(spool.tell() for spool in spools.values()) > _MAX_MESSAGE_BYTES:
                raise UserError("A DocBin holds about 15 million tokens. Tag the input in parts.")
        compressor = zlib.compressobj()
        file.write(compressor.compress(bytes([_FIXMAP | len(template)])))
        for key, value in template.items():
            type_code = _BIN_32 if isinstance(value, bytes) else _ARRAY_32
            prefix = struct.pack(">BI", type_code, lengths[key])
            file.write(compressor.compress(pack(key)))
            file.write(compressor.compress(pack(value) if key in _HEADER_KEYS else prefix))
            spools[key].seek(0)
            while chunk := spools[key].read(1 << 20):
                file.write(compressor.compress(chunk))
        file.write(compressor.flush())


def _build_message(batch: list[TaggedRow]) -> Any:
    """Return the unpacked msgpack map of a DocBin of `batch`."""
    docbin = DocBin(store_user_data=True)
    for row, _, doc in batch:
        if doc is not None:
            doc.user_data["fields"] = encode_text(dump_other_fields(row)).decode()
            docbin.add(doc)
    return srsly.msgpack_loads(zlib.decompress(docbin.to_bytes()), use_list=False)
