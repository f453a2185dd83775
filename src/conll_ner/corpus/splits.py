"""Finds the splits of a corpus by their file names, and holds out those that it lacks."""

import json
import random
import re
from pathlib import Path
from typing import Any

from spacy.tokens import Doc

from ..files import walk_directory
from ..runtime.errors import UserError
from .docs import Document
from .formats import brat, inception
from .input_file import describe_option
from .tag_names import NAME_FILES

SPLITS = ("train", "dev", "test")
MANIFEST_FILE, SUMMARY_FILE = "source.json", "conversion.txt"  # beside the converted DocBins

_SPLIT_BY_WORD = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation", "testa"), "dev"),
    **dict.fromkeys(("test", "testing", "testb"), "test"),
}
_NON_DATA_NAME = re.compile(
    r"^([._~]|readme|licen[cs]e|conllpp)|(~|\.(bak|md|pdf|html?|py|ipynb|sh|ya?ml|cfg|ini|db|conf|lock))$"
)
# What Hugging Face's `datasets` writes beside its data.
_DATASET_METADATA = re.compile(r"dataset_(dict|infos)\.json|cache-\w+\.arrow")
_SHARD_NUMBER = re.compile(r"[-_]\d+-of-\d+.*")
_HELD_OUT_FRACTION = 0.1
_MAX_DEV_SIZE = 400  # documents, where the test split is given


def find_splits(path: Path) -> dict[str, list[Path]]:
    """Return the files of each split at `path`. A lone file or unnamed files are all `train`."""
    if path.is_file():
        return {"train": [path]}
    if inception.find_project_file(path):
        return {"train": inception.list_annotation_files(path)}
    entries = _select_data(sorted(path.iterdir()))
    if read_manifest(path):
        entries = [entry for entry in entries if entry.suffix != ".spacy"] or entries
    is_wrapped = len(entries) == 1 and not infer_split(entries[0])
    if is_wrapped and (
        inception.find_project_file(entries[0])
        or "train" in map(infer_split, entries[0].glob("[!.]*"))
    ):
        return find_splits(entries[0])  # such as data/ in a repository of the Hugging Face Hub
    documents = [entry for entry in entries if entry.suffix.lower() == brat.ANNOTATION_SUFFIX]
    if not all(map(infer_split, documents)):  # the name of a document can mention a test
        return {"train": _list_data(path)}
    named = {}
    for split in SPLITS:
        matches = [entry for entry in entries if infer_split(entry) == split and _list_data(entry)]
        matches = [entry for entry in matches if entry.is_file()] or matches
        if len({_SHARD_NUMBER.sub("", entry.name) for entry in matches}) > 1 and not documents:
            raise UserError(
                f"{path} has more than one {split} file: {', '.join(m.name for m in matches)}. "
                f"Move all but one away or, to read them all, into {path / split}."
            )
        if matches:
            named[split] = matches
    if "train" in named:
        return {
            split: [f for e in matches for f in _list_data(e)] for split, matches in named.items()
        }
    files = [e for e in entries if e.is_file()] or [f for e in entries for f in _list_data(e)]
    if not files:
        raise UserError(f"{path} has no data files. Put one there, or train, dev and test files.")
    if named and files != [f for entry in next(iter(named.values())) for f in _list_data(entry)]:
        name = next(iter(named.values()))[0].name
        raise UserError(f"{path} has {name} and no train file. Put 'train' into that file's name.")
    return {"train": files}


def infer_split(path: Path) -> str | None:
    """Return the last split that the name of `path` mentions: `test-corpus.train.txt` is train."""
    words = re.findall(r"[a-z]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", path.name).lower())
    return next((_SPLIT_BY_WORD[word] for word in reversed(words) if word in _SPLIT_BY_WORD), None)


def hold_out_splits(
    documents: list[Document], splits: list[str], seed: int
) -> dict[str, list[Document]]:
    """Partition `documents` into `train` and `splits`. Those with equal words stay together."""
    group_by_words: dict[tuple[str, ...], int] = {}
    groups = [group_by_words.setdefault(_get_words(doc), len(group_by_words)) for doc in documents]
    if (group_count := len(group_by_words)) <= len(splits):
        raise UserError(
            f"Cannot hold out a {' and a '.join(splits)} split from {group_count} different "
            "document(s). Give more, or a file for each split, or "
            f"{describe_option('documents', 'sentences')}."
        )
    size = max(1, round(_HELD_OUT_FRACTION * group_count))
    size = min(size, _MAX_DEV_SIZE) if splits == ["dev"] else size
    sampled_groups = random.Random(seed).sample(range(group_count), size * len(splits))
    split_by_group = {group: splits[i // size] for i, group in enumerate(sampled_groups)}
    partition: dict[str, list[Document]] = {split: [] for split in ("train", *splits)}
    for document, group in zip(documents, groups, strict=True):
        partition[split_by_group.get(group, "train")].append(document)
    return partition


def read_manifest(directory: Path) -> dict[str, Any]:
    """Return the manifest that `convert` wrote in `directory`, or {} if there is none."""
    try:
        manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return manifest if isinstance(manifest, dict) and "docbins" in manifest else {}


def _select_data(paths: list[Path]) -> list[Path]:
    """Return the data among `paths`. In brat's directories, only the annotation files count."""
    directories = {path.parent for path in paths if path.suffix.lower() == brat.ANNOTATION_SUFFIX}
    is_text = (p.suffix.lower() == brat.TEXT_SUFFIX and p.parent in directories for p in paths)
    return [path for path, skip in zip(paths, is_text, strict=True) if not skip and _is_data(path)]


def _is_data(path: Path) -> bool:
    name = path.name.lower()
    if _DATASET_METADATA.fullmatch(name) or (
        name == "state.json" and any(path.parent.glob("*.arrow"))
    ):
        return False
    is_manifest = name == MANIFEST_FILE and read_manifest(path.parent)
    return not (_NON_DATA_NAME.search(name) or name in (*NAME_FILES, SUMMARY_FILE) or is_manifest)


def _list_data(entry: Path) -> list[Path]:
    """Return the data files at `entry`, without hidden directories such as Jupyter's copies."""
    if not entry.is_dir():
        return [entry]
    paths = walk_directory(entry, lambda name: bool(_NON_DATA_NAME.search(name.lower())))
    return _select_data(paths)


def _get_words(document: Document) -> tuple[str, ...]:
    if isinstance(document, Doc):
        return tuple(token.text for token in document)
    return tuple(word for sentence in document for word in sentence.words)
