"""Normalizes tags that have no prefix, have no label, or are numbers, and numbered labels."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from ..runtime.decoding.tag_scheme import is_tag
from ..runtime.errors import UserError, quote_value
from .input_file import InputFile, Line, describe_option
from .records.text import read_text

UNKNOWN_TAGS = {"-", "?"}  # spaCy writes the first
NAME_FILES = ("labels.txt", "label.json", "dataset_info.json")  # beside a file of numbered tags

_DEFAULT_LABEL = "ENTITY"
_FEATURE_KEYS = ("ner_tags", "tags", "labels", "spans", "entities")
_OUTSIDE_NAMES = ("o", "other", "none", "out", "outside")  # where no tag is O
_SEVERAL_TAGS = re.compile(r"[\s,|'](O([\s,|']|$)|[BI]-\w)")
_MISSPELLED_TAG = re.compile(r"^[bielsu][-_.]|^[BIELSU]\W*_|^[BI]\W|[-_][BI]$")


def normalize_tags(
    file: InputFile, first_lines: Mapping[str, Line], labels: tuple[str, ...]
) -> dict[str, str]:
    """Map each valid tag in `first_lines` to its standard form, with one of any `labels`."""
    names = {tag: tag for tag in first_lines if tag not in UNKNOWN_TAGS}
    if names and all(map(str.isdecimal, names)):
        name_by_number = _read_tag_names(file, first_lines[next(iter(names))])
        if unnamed := next((tag for tag in names if tag not in name_by_number), None):
            message = f"tag {unnamed} has no name. Give one for each number."
            raise file.create_error(first_lines[unnamed], message)
        names = {tag: name_by_number[tag] for tag in names}
    if several := next(filter(_SEVERAL_TAGS.search, names), None):
        raise file.create_error(
            first_lines[several],
            f"{quote_value(several)} is several tags. Give each token a row and one tag, or give "
            "JSONL with lists of 'tokens' and 'ner_tags'.",
        )
    outside = {tag: name for tag, name in names.items() if name.casefold() in _OUTSIDE_NAMES}
    if "O" not in outside.values() and len(set(map(str.casefold, outside.values()))) == 1:
        file.add_note(f"No tag is O, so {quote_value(min(outside.values()))} means no entity")
        names |= dict.fromkeys(outside, "O")
    entity_tags, template = set(names.values()) - {"O"}, "{}"
    if entity_tags <= set("BIESLU") and entity_tags & {"B", "I"}:
        file.add_note(f"The tags have no labels, so each entity gets the label {_DEFAULT_LABEL}")
        template = f"{{}}-{_DEFAULT_LABEL}"
    elif "O" in names.values() and entity_tags and all(map(_is_bare_label, entity_tags)):
        file.add_note("The tags have no B- or I-, so adjacent tokens with one label form an entity")
        template = "I-{}"
    standard_tags = dict.fromkeys(UNKNOWN_TAGS, "O")
    for tag, name in names.items():
        name = name if name == "O" else re.sub("^M-", "I-", template.format(name))  # BMES
        if is_tag(name) and (not labels or name == "O" or name[2:] in labels):
            standard_tags[tag] = name
    return standard_tags


def describe_valid_tags(labels: tuple[str, ...]) -> str:
    """Return the remedy for a tag that `normalize_tags` does not accept with `labels`."""
    label = f"one of {', '.join(labels)}" if labels else "a label"
    return (
        f"Write the letter O, or B-, I-, L-, U-, E- or S- and {label}, or - where it is not known. "
        "If the tags are in another column, or this is a header, "
        f"{describe_option('tag-column', 'NUMBER_OR_NAME')}."
    )


def name_numbered_labels(file: InputFile, label_lines: Mapping[str, Line]) -> dict[str, str]:
    """Map each label of spans in `label_lines` to its name, or return {} if none is needed."""
    numbers = list(filter(None, label_lines))
    if not (numbers and all(map(str.isdecimal, numbers))):
        return {}
    if not (file.options.tag_names or list_name_files(file.path.parent)):
        remedy = describe_option("tag-names", "1=PER,2=LOC")
        file.add_note(f"The labels are numbers. To name them, {remedy}")
        return {}
    names = _read_tag_names(file, label_lines[numbers[0]])
    if unnamed := next((number for number in numbers if names.get(number, "O") == "O"), None):
        remedy = (
            f"Give one for each number, from 0, or {describe_option('tag-names', '1=PER,2=LOC')}."
        )
        raise file.create_error(label_lines[unnamed], f"label {unnamed} has no name.", remedy)
    return {number: names[number] for number in numbers}


def list_name_files(directory: Path) -> list[Path]:
    """Return the files in `directory` that may name numbered tags, in order of precedence."""
    return [path for name in NAME_FILES if (path := directory / name).is_file()]


def _is_bare_label(name: str) -> bool:
    is_tag_like = is_tag(name) or _MISSPELLED_TAG.search(name)
    return name[:1].isalpha() and len(name) > 1 and not is_tag_like


def _read_tag_names(file: InputFile, line: Line) -> dict[str, str]:
    """Return the name of each number. Corpora differ in their order, so it is never guessed."""
    if file.options.tag_names:
        names = file.options.tag_names.split(",")
        pairs = [name.partition("=") for name in names]
        if all(number.strip().isdecimal() and name.strip() for number, _, name in pairs):
            return {number.strip(): name.strip() for number, _, name in pairs}
    elif name_files := list_name_files(file.path.parent):
        file.add_note(f"The names of the tags are from {name_files[0].name}")
        names = _read_name_file(name_files[0])
    else:
        raise file.create_error(
            line,
            "the tags are numbers, and their names are not given. List the names in order, one per "
            f"line, in {NAME_FILES[0]} beside this file, or "
            f"{describe_option('tag-names', 'O,B-PER,I-PER')}.",
        )
    return {str(number): name.strip() for number, name in enumerate(names)}


def _read_name_file(path: Path) -> list[str]:
    text = read_text(path)
    if path.suffix == ".txt":
        return list(filter(str.strip, text.split("\n")))
    try:
        names = json.loads(text)
        if "features" in names:  # Hugging Face's dataset_info.json
            features = names["features"]
            feature = next(features[key] for key in _FEATURE_KEYS if key in features)
            feature = feature[0] if isinstance(feature, list) else feature["feature"]
            names = feature.get("label", feature)["names"]
        ordered = sorted(names, key=names.__getitem__) if isinstance(names, dict) else names
        return list(map(str.strip, ordered))
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        remedy = f"List them in order, one per line, in {NAME_FILES[0]}."
        raise UserError(f"{path}: it names no tags. {remedy}") from error
