"""Makes a subword tokenizer mark the spaces before tokens as the model saw them in training.

Most token classifiers are trained on lists of words, so a tokenizer that adds a prefix space
gave one to each comma, and a tokenizer that adds none gave none to any word. The rule is stored
as a normalizer in tokenizer.json.
"""

import json
import re
from typing import Any, Literal

from tokenizers import Regex, Tokenizer, normalizers

from ..runtime.tokenization.subwords import SubwordTokenizer

Spacing = Literal["text", "words", "none"]  # a space as in the text, before each token, or never

_UNSPACED_LANGUAGES = ("ja", "th", "zh")


def list_spacings(tokenizer: SubwordTokenizer, lang: str) -> list[Spacing]:
    """Return the spacings that `tokenizer` can have been trained with, the most likely first."""
    if not (step := _find_space_step(tokenizer)):
        return ["text"]  # WordPiece discards spaces
    if not (step.get("add_prefix_space") or step.get("prepend_scheme", "never") != "never"):
        return ["text", "words", "none"]
    return ["text", "words"] if lang in _UNSPACED_LANGUAGES else ["words", "text"]


def apply_spacing(tokenizer: SubwordTokenizer, spacing: Spacing) -> SubwordTokenizer:
    """Return a tokenizer like `tokenizer` with `spacing`, which `list_spacings` returned."""
    if spacing == "text":
        return tokenizer
    backend = Tokenizer.from_str(tokenizer.tokenizer_json)
    marker = _find_space_step(tokenizer).get("replacement", " ")
    spaces = f" {re.escape(marker.strip())}"
    steps = [
        normalizers.Replace(Regex(r"\A\n+\z"), ""),  # a list of words has no line breaks
        *filter(lambda step: step is not None, [backend.normalizer]),
        normalizers.Replace(Regex(rf"\A[{spaces}](?=[^{spaces}])"), ""),
        *([normalizers.Prepend(marker)] if spacing == "words" else []),
    ]
    backend.normalizer = normalizers.Sequence(steps)
    return SubwordTokenizer(backend.to_str(), tokenizer.unknown_id, tokenizer.padding_id)


def _find_space_step(tokenizer: SubwordTokenizer) -> dict[str, Any]:
    """Return the settings of the pre-tokenizer that encodes spaces, if there is one."""
    root = json.loads(tokenizer.tokenizer_json)["pre_tokenizer"] or {"pretokenizers": []}
    steps = root.get("pretokenizers", [root])
    return next((step for step in steps if step["type"] in ("ByteLevel", "Metaspace")), {})
