"""Finds or downloads a corpus, and verifies CoNLL-2003 by its published counts."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pooch
from requests import RequestException

from ..files import stage_output
from ..runtime.errors import UserError
from .articles import Counts, count_articles
from .docs import Document
from .formats import list_source_files, read_documents
from .input_file import InputFile, Notes, ReadOptions
from .splits import SPLITS, find_splits, hold_out_splits, infer_split
from .tag_names import list_name_files

CONLL2003 = "conll2003"
CONLLPP = "conllpp"  # CoNLL-2003's test split with corrected labels, read as a fourth split
CONLLPP_NAME = "conllpp_test.txt"
SAMPLE = "sample"
DIRECTORY_VARIABLE = "CONLL2003_DIR"

_URL = "https://raw.githubusercontent.com/synalp/NER/master/corpus/CoNLL-2003"
_CONLLPP_URL = "https://raw.githubusercontent.com/ZihanWangKi/CrossWeigh/master/data"
_OFFICIAL_NAMES = {"train": "eng.train", "dev": "eng.testa", "test": "eng.testb"}
_OFFICIAL_COUNTS = {
    "train": Counts(946, 203_621, 23_499),
    "dev": Counts(216, 51_362, 5_942),
    "test": Counts(231, 46_435, 5_648),
    CONLLPP: Counts(231, 46_435, 5_702),
}
_OFFICIAL_LABELS = ("LOC", "MISC", "ORG", "PER")
_REMEDY = (
    f"Put eng.train, eng.testa and eng.testb into assets/{CONLL2003}, or name their directory in "
    f"{DIRECTORY_VARIABLE} or with --vars.corpus DIRECTORY. To try the workflow without them: "
    f"spacy project run all . --vars.corpus {SAMPLE}"
)


@dataclass
class CorpusSource:
    name: str
    path: Path
    files: dict[str, list[Path]]  # by split; a split without files is held out from `train`
    is_official: bool = False
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: Notes = field(default_factory=dict)

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys([*SPLITS, *self.files]))

    @property
    def held_out(self) -> list[str]:
        return [split for split in SPLITS if split not in self.files]

    def list_inputs(self) -> list[Path]:
        """Return the data files of all splits, and the files of tag names beside them."""
        paths = (path for split_files in self.files.values() for path in split_files)
        files = list(dict.fromkeys(file for path in paths for file in list_source_files(path)))
        directories = sorted({file.parent for file in files})
        return files + [file for directory in directories for file in list_name_files(directory)]

    def read_split(self, split: str) -> list[Document]:
        """Return the documents of `split`, after missing splits are held out from `train`."""
        if self.held_out and split in ("train", *self.held_out):
            return self._train_partition[split]
        return self.read_files(split)

    def read_files(self, split: str) -> list[Document]:
        """Return all the documents in the files of `split`."""
        files = (InputFile(path, self.options, self.notes) for path in self.files[split])
        if self.is_official:
            return _read_official(next(files), split)
        return read_documents(*files)

    @cached_property
    def _train_partition(self) -> dict[str, list[Document]]:
        return hold_out_splits(self.read_files("train"), self.held_out, self.options.seed)


def find_corpus(corpus: str, assets: Path) -> CorpusSource | None:
    """Return `corpus`: `conll2003`, `sample` or a path. None if CoNLL-2003 is not downloaded."""
    if corpus == SAMPLE:
        return _open_source(assets / SAMPLE)
    if corpus != CONLL2003:
        source = _open_source(Path(corpus).expanduser())
        names = {split: files[0].name for split, files in source.files.items()}
        return _make_official(source) if names == _OFFICIAL_NAMES else source
    if configured := os.environ.get(DIRECTORY_VARIABLE):
        return _make_official(_open_source(Path(configured).expanduser()))
    for directory in (assets / CONLL2003, assets):
        if _list_splits(directory) >= {*SPLITS}:
            return _make_official(_open_source(directory))
    return None


def require_corpus(corpus: str, assets: Path, options: ReadOptions | None = None) -> CorpusSource:
    """Return `corpus`, to be read with `options`. Raise if it is not downloaded."""
    if source := find_corpus(corpus, assets):
        return replace(source, options=options or ReadOptions())
    raise UserError(f"CoNLL-2003 was not found. Run 'spacy project run fetch'. Or: {_REMEDY}")


def download_conll2003(assets: Path, url: str = _URL) -> None:
    """Download the files of CoNLL-2003 that `assets` lacks from the directory at `url`."""
    for split, name in _OFFICIAL_NAMES.items():
        if split not in _list_splits(assets / CONLL2003):
            _download_split(url, assets / CONLL2003 / name, split, _REMEDY)


def download_conllpp(assets: Path, url: str = _CONLLPP_URL) -> None:
    """Download CoNLL++ into `assets` from the directory at `url`."""
    _download_split(url, assets / CONLL2003 / CONLLPP_NAME, CONLLPP, "Continuing without CoNLL++.")


def _download_split(url: str, target: Path, split: str, remedy: str) -> None:
    """Counts replace checksums, because valid copies differ in line endings and tag schemes."""
    with stage_output(target) as staged:
        try:
            pooch.HTTPDownloader(timeout=30)(f"{url}/{target.name}", str(staged), None)
            _read_official(InputFile(staged), split)
        except (RequestException, UserError) as error:
            if isinstance(error, UserError):
                cause = "it is not the corpus"
            elif error.response is None:
                cause = "the connection failed"
            else:
                cause = f"the server answered {error.response.status_code}"
            raise UserError(f"Cannot download {url}/{target.name}: {cause}. {remedy}") from error


def _list_splits(directory: Path) -> set[str | None]:
    return {infer_split(path) for path in directory.glob("[!.]*") if path.name != CONLLPP_NAME}


def _open_source(path: Path) -> CorpusSource:
    if not path.exists():
        remedy = f"Give '{CONLL2003}', '{SAMPLE}' or a path as the corpus."
        raise UserError(f"There is no file or directory {path.absolute()}. {remedy}")
    return CorpusSource(path.resolve().name, path, find_splits(path))


def _make_official(source: CorpusSource) -> CorpusSource:
    if source.held_out:
        raise UserError(f"{source.path} has no {source.held_out[0]} file. {_REMEDY}")
    candidates = (source.path / CONLLPP_NAME, source.path.resolve().parent / CONLLPP / "test.txt")
    conllpp = next((path for path in candidates if path.is_file()), None)
    files = source.files | ({CONLLPP: [conllpp]} if conllpp else {})
    return CorpusSource(CONLL2003, source.path, files, is_official=True)


def _read_official(file: InputFile, split: str) -> list[Document]:
    options = replace(file.options, labels=_OFFICIAL_LABELS)
    documents = read_documents(replace(file, options=options))
    counts = count_articles([document for document in documents if isinstance(document, list)])
    if counts != _OFFICIAL_COUNTS[split]:
        raise UserError(
            f"{file.path} has {counts}, but CoNLL-2003's {split} split has "
            f"{_OFFICIAL_COUNTS[split]}. Replace it with a complete copy. If the difference is "
            "intended, name the files train.txt, dev.txt and test.txt, and give their directory "
            "with --vars.corpus DIRECTORY."
        )
    return documents
