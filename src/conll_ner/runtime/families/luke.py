"""LUKE as a span classifier. It has no ONNX graph."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..artifacts.model_artifact import ModelArtifact
from ..tokenization.span_lengths import MAX_SPAN_WORDS_KEY, SpanTokenizer
from .family import ModelFamily

if TYPE_CHECKING:
    from ..networks.network import Network


class LukeFamily(ModelFamily):
    """A LUKE that is used as a plain encoder belongs to the generic family."""

    def matches(self, config: Mapping[str, Any]) -> bool:
        """Return whether `config` is that of a span classifier."""
        return MAX_SPAN_WORDS_KEY in config

    def build_tokenizer(self, artifact: ModelArtifact) -> SpanTokenizer:
        """Return the tokenizer that is stored in `artifact`."""
        max_words = json.loads(artifact.config_json)[MAX_SPAN_WORDS_KEY]
        return SpanTokenizer(*artifact.tokenizer_arguments, max_words)

    def build_network(self, artifact: ModelArtifact, mixed_precision: bool) -> "Network":
        """Return the torch module that is stored in `artifact`."""
        from ..networks.luke import Luke

        return Luke.from_artifact(artifact, mixed_precision)
