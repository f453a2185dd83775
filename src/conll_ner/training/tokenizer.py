"""The callback that chooses a new pipeline's tokenizer for its language."""

from collections.abc import Callable

from spacy.language import Language

from ..runtime.tokenizer import configure_tokenizer


def build_fit_tokenizer() -> Callable[[Language], Language]:
    """Return `configure_tokenizer`, as a callback for `initialize.before_init`."""
    return configure_tokenizer
