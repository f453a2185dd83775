"""Imports a model, from its download to the saved pipeline and its card."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spacy.language import Language

from ..corpus.input_file import create_blank_pipeline
from ..files import compute_digest
from ..packaging.card import write_model_card
from ..pipelines import load_pipeline, strip_training_strings
from ..runtime.errors import UserError
from ..runtime.pretrained import hub
from ..runtime.registry import register
from ..runtime.version import __version__
from .checks import CheckData, build_dev_data, build_sample_data, read_dev_corpus
from .classifier import load_classifier, read_config
from .output import create_exists_error, read_fingerprint, stage_directory
from .pipeline import PipelineBuilder, PrintMessage, Settings
from .provenance import UNKNOWN_LICENSE, Provenance

_DEFAULT_LANGUAGE = "en"


def import_model(
    name: str,
    output_directory: Path,
    settings: Settings,
    dev: str | None,
    assets_directory: Path,
    print_message: PrintMessage,
) -> bool:
    """Write the pipeline of the model `name`. Return False if `output_directory` already has it."""
    register()
    existing_fingerprint = read_fingerprint(output_directory)

    def check_config(directory: Path) -> Any:
        with _name_model_in_errors(name):
            return read_config(directory, settings.tag_names)

    with hub.open_model(name, "model", check_config) as directory:
        config, tag_set = check_config(directory)
        provenance = _read_provenance(name, directory, print_message)
    lang = settings.lang or provenance.language or _DEFAULT_LANGUAGE
    nlp = create_blank_pipeline(lang)
    corpus = read_dev_corpus(dev, assets_directory, lang) if dev else None
    inputs = [
        *sorted(filter(Path.is_file, directory.iterdir())),
        *([corpus.path] if corpus else []),
    ]
    fingerprint = compute_digest(__version__, provenance.name, repr(settings), *inputs)
    if existing_fingerprint == fingerprint:
        load_pipeline(str(output_directory.absolute()))  # verifies the checksums
        return False
    if existing_fingerprint:
        raise create_exists_error(output_directory, "was imported from other files or options")
    if not settings.lang:
        origin = "from the model's card" if provenance.language else "since no card states one"
        print_message(f"Language: {lang}, {origin}. --lang sets another.")
    with stage_directory(output_directory) as staged:
        with _name_model_in_errors(name):
            data, has_language = (
                (build_dev_data(nlp, corpus, tag_set.labels), True)
                if corpus
                else build_sample_data(nlp)
            )
        with hub.open_model(str(directory), "model"), _name_model_in_errors(name):
            classifier = load_classifier(directory, config)
        with _name_model_in_errors(name):
            builder = PipelineBuilder(nlp, provenance.name, classifier, tag_set, print_message)
            builder.choose_settings(settings, data)
            builder.export(data, _get_float_reason(settings, lang, has_language))
        if corpus:
            builder.calibrate(data)
        imported = {"architecture": config.model_type, "spacing": builder.spacing}
        _save_pipeline(nlp, staged, provenance, data, imported | {"fingerprint": fingerprint})
    is_unknown = nlp.meta["license"] == UNKNOWN_LICENSE
    print_message(f"License: {'none is stated' if is_unknown else nlp.meta['license']}.")
    return True


@contextmanager
def _name_model_in_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"Cannot import '{name}': {error}") from error


def _read_provenance(name: str, directory: Path, print_message: PrintMessage) -> Provenance:
    repository = None if os.path.isdir(name) else hub.split_revision(name)[0]  # noqa: PTH112
    try:
        if repository:
            hub.download_documents(repository, directory)
    except hub.HubError as error:  # the weights are cached, so the import can proceed offline
        print_message(f"The model's card, which states its license, is unavailable: {error}")
    with _name_model_in_errors(name):
        return Provenance.read(directory, repository)


def _get_float_reason(settings: Settings, lang: str, has_language: bool) -> str | None:
    if not settings.int8:
        return "of --no-int8"
    return None if has_language else f"there is no built-in text in '{lang}' for int8. Give --dev"


def _save_pipeline(
    nlp: Language, directory: Path, provenance: Provenance, data: CheckData, details: dict[str, Any]
) -> None:
    nlp.meta.update(provenance.terms.to_meta(), imported=provenance.to_meta() | details)
    nlp.meta["description"] = f"{provenance.name}, imported with conll-ner."
    if data.corpus:
        nlp.meta["imported"]["dev"] = data.corpus.name
    strip_training_strings(nlp).to_disk(directory)
    for filename, path in provenance.documents.items():
        shutil.copyfile(path, directory / filename)
    write_model_card(directory)
