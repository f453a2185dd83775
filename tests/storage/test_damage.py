"""A missing or corrupt file is named, in each way of loading a pipeline."""

import gc
import json
import pickle
import re
import shutil
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import pytest
import spacy
import srsly
from hypothesis import given
from hypothesis import strategies as st

import conll_ner
from conll_ner.catalog import CATALOG
from conll_ner.pipelines import load_pipeline
from conll_ner.runtime.artifacts.adapter import Adapter
from conll_ner.runtime.checksums import add_header, verify_files
from conll_ner.runtime.errors import DamagedFileError, UserError


def truncate(content):
    return content[: len(content) // 2]


def zero_second_half(content):
    return truncate(content).ljust(len(content), b"\0")


def zero_one_byte(content):
    index = re.compile(rb"[^\0]").search(content, len(content) // 10).start()
    return content[:index] + b"\0" + content[index + 1 :]


def delete(content):
    return None


def assert_each_file_is_named(load, paths, *damages):
    assert paths
    for path, damage in product(paths, damages):
        original = path.read_bytes()
        path.unlink()
        if (damaged := damage(original)) is not None:
            path.write_bytes(damaged)
        with pytest.raises(UserError, match=rf"{re.escape(str(path))} is (damaged|missing)"):
            load()
        path.write_bytes(original)


def list_pipe_files(directory):
    """Return a base model's files first: once it has loaded, it is not read again."""
    paths = [*directory.glob("*/base-*/*"), *directory.glob("*/*")]
    return [path for path in paths if path.is_file() and path.parent.name != "vocab"]


@pytest.fixture(scope="module")
def saved_pipelines(format_1_project, tmp_path_factory):
    directory = tmp_path_factory.mktemp("format 2")
    for name in ("roberta", "bilstm-crf", "open_ner"):
        spacy.load(format_1_project / "pipelines" / name).to_disk(directory / name)
    return directory


@pytest.fixture
def pipeline(saved_pipelines, tmp_path):
    return shutil.copytree(saved_pipelines / "roberta", tmp_path / "pipeline")


def load_pipes(directory):
    """Return a function that loads the pipes alone, which is faster than `spacy.load`."""
    nlp = spacy.util.load_model_from_config(spacy.util.load_config(directory / "config.cfg"))
    return lambda: [p.from_disk(directory / name, exclude=["vocab"]) for name, p in nlp.pipeline]


@pytest.mark.parametrize("name", ["roberta", "bilstm-crf", "open_ner"])
def test_each_file_of_each_pipe_is_verified(saved_pipelines, tmp_path, name):
    directory = shutil.copytree(saved_pipelines / name, tmp_path / name)
    paths, load = list_pipe_files(directory), load_pipes(directory)
    gc.collect()
    for path in paths:
        damages = [truncate, zero_second_half, zero_one_byte]
        if not (path.name == "model.safetensors" and path.with_name("int8.safetensors").exists()):
            damages.append(delete)
        assert_each_file_is_named(load, [path], *damages)
    load()


@pytest.mark.parametrize("name", ["roberta", "open_ner"])
def test_each_truncated_file_of_format_1_is_named(format_1_project, tmp_path, name):
    directory = shutil.copytree(format_1_project / "pipelines" / name, tmp_path / name)
    gc.collect()
    assert_each_file_is_named(load_pipes(directory), list_pipe_files(directory), truncate)


def test_spacy_load_verifies_the_weights_and_the_tokenizer(pipeline):
    load = partial(spacy.load, pipeline)
    assert_each_file_is_named(load, [pipeline / "encoder/int8.safetensors"], zero_one_byte)
    spacy.blank("xx").tokenizer.to_disk(pipeline / "tokenizer")
    with pytest.raises(DamagedFileError, match=r"tokenizer is damaged.*delete .*checksums\.json"):
        load()
    (pipeline / "checksums.json").unlink()
    assert load()("Maria Okafor visited Berlin.").ents


def test_the_files_that_spacy_writes_are_named(pipeline):
    names = ["meta.json", "tokenizer", "vocab/strings.json", "config.cfg"]
    paths = [pipeline / name for name in names]
    assert_each_file_is_named(lambda: load_pipeline(str(pipeline)), paths, zero_second_half, delete)


def test_the_command_line_names_the_file(cli, pipeline):
    (pipeline / "ner/cfg").unlink()
    Path("text.txt").write_text("Maria Okafor visited Berlin.")
    error = cli("tag", "text.txt", "--model", pipeline, fails=True)
    assert error.startswith(f"Error: {pipeline / 'ner/cfg'} is missing.")


def test_the_ready_made_pipeline_is_verified(monkeypatch, tmp_path):
    directory = shutil.copytree(conll_ner.READY_MADE, tmp_path / "ready")
    monkeypatch.setitem(CATALOG, "conll", replace(CATALOG["conll"], directory=directory))
    paths = [directory / name for name in ("encoder/int8.safetensors", "ner/model", "tokenizer")]
    assert_each_file_is_named(conll_ner.load, paths, zero_second_half)


def test_the_meta_and_the_config_can_be_edited(pipeline):
    srsly.write_json(
        pipeline / "meta.json", srsly.read_json(pipeline / "meta.json") | {"notes": "x"}
    )
    config = pipeline / "config.cfg"
    config.write_text(config.read_text().replace("threshold = 0.0", "threshold = 0.5"))
    nlp = spacy.load(pipeline)
    assert (nlp.meta["notes"], nlp.get_pipe("ner").threshold) == ("x", 0.5)


def test_bytes_are_verified(pipeline):
    nlp = spacy.load(pipeline)
    for name, file in (("encoder", "int8.safetensors"), ("ner", "model")):
        pipe = nlp.get_pipe(name)
        content = pipe.to_bytes()
        files = srsly.msgpack_loads(content)
        with pytest.raises(DamagedFileError, match=rf"{name}.{file} is damaged"):
            pipe.from_bytes(srsly.msgpack_dumps(files | {file: zero_second_half(files[file])}))
        with pytest.raises(DamagedFileError, match=f"'{name}' is damaged"):
            pipe.from_bytes(truncate(content))
        pipe.from_bytes(content)


def test_an_adapter_file_is_verified_without_its_pipe(saved_pipelines):
    content = (saved_pipelines / "open_ner/open_ner/adapter.safetensors").read_bytes()
    Adapter.from_bytes(content, "mine")
    index = len(content) // 2
    flipped = content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]
    with pytest.raises(DamagedFileError, match="mine is damaged: its checksum"):
        Adapter.from_bytes(flipped, "mine")


@pytest.mark.parametrize("header", [{}, [], {"format": "1"}, {"format": None}])
@pytest.mark.parametrize("name", ["ner/cfg", "encoder/encoder.json"])
def test_a_header_without_a_format_version_is_named(pipeline, name, header):
    (pipeline / name).write_text(json.dumps(header))
    with pytest.raises(DamagedFileError, match="no valid format version") as raised:
        load_pipes(pipeline)()
    assert str(pipeline / name) in str(pickle.loads(pickle.dumps(raised.value)))


@given(
    st.dictionaries(st.text("aé"), st.floats(allow_nan=False) | st.text("aé\n")),
    st.binary(min_size=1),
    st.data(),
)
def test_any_flipped_bit_is_detected_or_changes_no_value(values, weights, data):
    values = {"values": values}
    files = add_header("header", values, {"weights": weights})
    expected = verify_files("header", files, Path())
    assert expected["values"] == values["values"]
    name = data.draw(st.sampled_from(sorted(files)))
    content = bytearray(files[name])
    content[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    try:
        actual = verify_files("header", files | {name: bytes(content)}, Path())
    except UserError:
        return
    assert (name, actual) == ("header", expected)
