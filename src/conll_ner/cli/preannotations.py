"""Connects the writers of pre-annotations to the pipeline and the output of a command."""

from functools import partial
from pathlib import Path

from ..files import write_text
from ..pipelines import find_pipe_names
from ..runtime.annotations import OPEN_NER_KEY
from ..serving.annotator import Annotator
from ..serving.outputs.formats import Format, Writer
from ..serving.outputs.preannotations.doccano import write_doccano
from ..serving.outputs.preannotations.label_studio import write_label_studio
from ..serving.outputs.preannotations.prodigy import write_prodigy
from .terminal import error_console


def get_config_path(output_format: Format, output: Path | None) -> Path | None:
    """Return the path of Label Studio's labeling config for `output`, unless that is a stream."""
    if output_format != Format.LABEL_STUDIO or output is None:
        return None
    return None if output.exists() and not output.is_file() else output.with_suffix(".config.xml")


def get_preannotation_writer(
    output_format: Format, annotator: Annotator, model: str, config_path: Path | None
) -> Writer:
    """Return the writer of `output_format` for the predictions of `annotator`.

    Label Studio's labeling config goes to `config_path`, or else to standard error.
    """
    if output_format == Format.LABEL_STUDIO:
        on_config = partial(_write_config, config_path)
        return partial(write_label_studio, labels=_list_labels(annotator), on_config=on_config)
    # The annotators get the file, so it has no local directory names.
    name = Path(model).absolute().name if annotator.query.needs_trained_pipes else OPEN_NER_KEY
    write = write_doccano if output_format == Format.DOCCANO else write_prodigy
    return partial(write, model_name=name)


def _list_labels(annotator: Annotator) -> list[str]:
    nlp, query = annotator.nlp, annotator.query
    if requested := [*sorted(query.selected_labels or ()), *(query.labels or ())]:
        return requested
    open_types = (nlp.pipe_labels[name] for name in find_pipe_names(nlp, OPEN_NER_KEY))
    return sorted(set(annotator.pipeline_labels).union(*open_types))


def _write_config(path: Path | None, config: str) -> None:
    if path:
        write_text(path, config)
    error_console.print(f"Labeling config: {path}" if path else config)
