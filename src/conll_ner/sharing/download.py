"""Downloads the files of a pipeline into the Hub's cache."""

import re
from pathlib import Path

from ..runtime.errors import UserError
from ..runtime.pretrained import hub
from .safety import CONFIG_FILE, META_FILE, read_safe_config

_ROOT_FILES = (CONFIG_FILE, "checksums.json", "tokenizer", "tokenizer/cfg")
_NESTED_FILE = re.compile(r"[\w-]+(/\w[\w.-]*)+")


def download_pipeline(name: str) -> Path:
    """Return the cached snapshot of OWNER/NAME[@REVISION]. Once it is cached, it needs no request.

    meta.json is downloaded last, so that an interrupted download never looks complete.
    """
    repository, revision = hub.split_revision(name)
    cached = [hub.find_cached_file(repository, file, revision) for file in (CONFIG_FILE, META_FILE)]
    if cached[0] and cached[1]:
        return cached[0].parent
    filenames = hub.list_repository_files(repository, revision)
    if not filenames >= {CONFIG_FILE, META_FILE}:
        remedy = f"If it is a token classifier, convert it: conll-ner import {name} DIRECTORY"
        raise UserError(f"its repository has no {CONFIG_FILE} and {META_FILE}. {remedy}")
    snapshot = hub.download_file(repository, CONFIG_FILE, revision).parent
    directories = {"vocab", *read_safe_config(snapshot)["components"]}
    for filename in sorted(filenames - {CONFIG_FILE}):
        is_nested = _NESTED_FILE.fullmatch(filename) and filename.partition("/")[0] in directories
        if is_nested or filename in _ROOT_FILES:
            hub.download_file(repository, filename, snapshot.name)  # the commit, if a branch moves
    return hub.download_file(repository, META_FILE, snapshot.name).parent
