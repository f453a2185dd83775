"""Reads a model's license, credit and language from its card."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import constants, metadata_load
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from spacy.util import get_lang_class
from yaml import YAMLError  # type: ignore[import-untyped]

from ..runtime.errors import UserError, summarize_error
from ..runtime.pretrained.hub import DOCUMENT_PATTERNS
from ..terms import Source, Terms

UNKNOWN_LICENSE = "LicenseRef-unknown"

_ORIGINAL_CARD = "ORIGINAL_README.md"
_HEADER_START = re.compile(rb"\W*---\s+[\w-]+:")
_MULTILINGUAL = "xx"


@dataclass(frozen=True)
class Provenance:
    """The origin of a model. A local model has no `revision`, and its `name` has no path."""

    name: str
    revision: str | None
    header: dict[str, Any]  # of its card
    documents: dict[str, Path]  # its card and license files, by their names in the pipeline

    @classmethod
    def read(cls, directory: Path, repository: str | None) -> "Provenance":
        """Read `directory`, which is a snapshot of the Hub's `repository` or else local."""
        paths = [p for pattern in DOCUMENT_PATTERNS for p in directory.glob(pattern) if p.is_file()]
        card = directory / constants.REPOCARD_NAME
        try:
            header = metadata_load(card) if card in paths else None
            if header is None and card in paths and _HEADER_START.match(card.read_bytes()):
                raise ValueError("it is not between two lines that have only ---")
        except (ValueError, YAMLError) as error:
            raise UserError(
                f"the license cannot be read from the header of {card}: {summarize_error(error)}. "
                "Correct the header in a copy of the model."
            ) from error
        documents = {_ORIGINAL_CARD if path == card else path.name: path for path in paths}
        name = repository or re.sub(r"[^\w.-]+", "-", directory.resolve().name)
        return cls(name, directory.name if repository else None, header or {}, documents)

    @property
    def terms(self) -> Terms:
        """The model's license as an SPDX expression, and its credit."""
        identifiers = [
            next(iter(self._get_strings("license_name")), name) if name == "other" else name
            for name in self._get_strings("license")
        ]
        terms = Terms(tuple(map(_to_spdx, identifiers)) or (UNKNOWN_LICENSE,))
        owner = self.name.rpartition("/")[0]
        url = f"https://huggingface.co/{self.name}" if self.revision else ""
        return terms | Terms(sources=(Source(self.name, owner, terms.expression, url),))

    @property
    def language(self) -> str | None:
        """spaCy's code for the card's language: `xx` for several, or for one that spaCy lacks."""
        if not (names := self._get_strings("language")):
            return None
        # YAML reads the code of Norwegian, `no`, as false.
        codes = {"nb" if name in ("False", "no") else name.partition("-")[0] for name in names}
        code = codes.pop().lower()
        if not codes and re.fullmatch("[a-z]{2,3}", code):
            with suppress(ImportError):
                return get_lang_class(code).lang
        return _MULTILINGUAL

    def to_meta(self) -> dict[str, Any]:
        """Return the entries of `meta["imported"]` that the card cites."""
        link = next(iter(self._get_strings("license_link")), None)
        meta = {"name": self.name, "revision": self.revision, "license_link": link}
        return meta | {"datasets": self._get_strings("datasets"), "documents": [*self.documents]}

    def _get_strings(self, key: str) -> list[str]:
        value = self.header.get(key)
        values = value if isinstance(value, list) else [value]
        return [str(each) for each in values if isinstance(each, str | int) and each != ""]


def _to_spdx(identifier: str) -> str:
    try:
        return str(canonicalize_license_expression(identifier))
    except InvalidLicenseExpression:
        # `openrail++` is not `openrail`, and SPDX allows no plus sign here.
        return "LicenseRef-" + re.sub(r"[^A-Za-z0-9.]+", "-", identifier.replace("+", "-plus"))
