"""Fast, accurate named-entity recognition for spaCy."""

from typing import TYPE_CHECKING, Any

from .catalog import CATALOG, DEFAULT_NAME, get_ready_made
from .runtime.version import __version__
from .sharing.names import is_hub_name

if TYPE_CHECKING:
    from spacy.language import Language

__all__ = ["READY_MADE", "__version__", "load"]

READY_MADE = CATALOG[DEFAULT_NAME].directory


def load(name: str = DEFAULT_NAME, **options: Any) -> "Language":
    """Load the ready-made English pipeline `name`. It needs neither a network nor torch.

    `name` is `web` or `web-fast`, with the 18 labels of OntoNotes, or `conll`, with the four of
    CoNLL-2003. `spacy.load("conll_ner")` loads `conll`.
    OWNER/NAME or OWNER/NAME@REVISION is a pipeline on the Hugging Face Hub, which is downloaded
    once. No code from it is run.
    `options` are those of `spacy.load`: `disable`, `enable`, `exclude`, `config` and `vocab`.
    """
    if is_hub_name(name):
        from .sharing.loading import load_hub_pipeline

        return load_hub_pipeline(name, **options)
    directory = get_ready_made(name).require_directory()
    import spacy  # imported lazily, so that the command line starts quickly

    from .runtime.pipeline_files import diagnose_damaged_files
    from .runtime.registry import register

    register()
    with diagnose_damaged_files(directory):
        return spacy.load(directory, **options)
