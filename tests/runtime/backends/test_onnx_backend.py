import gc
import os
import shutil
import subprocess
import sys
import weakref
from operator import length_hint

import pytest
import spacy
from spacy.training import Example

from conll_ner.runtime.backends import onnx_backend
from conll_ner.runtime.errors import UserError

TEXT = "Maria Okafor visited Berlin on Monday."


def run_python(code, *arguments, env=None):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.check_output(command, text=True, timeout=120, env=env).strip()


@pytest.fixture
def int8_only_model(model, tmp_path):
    directory = shutil.copytree(model, tmp_path / "model")
    (directory / "encoder/model.safetensors").unlink()
    return directory


def test_inference_needs_no_torch_and_writes_no_telemetry_but_training_raises(
    int8_only_model, tmp_path
):
    code = f"""
import sys
sys.modules["torch"] = sys.modules["transformers"] = sys.modules["onnx"] = None
import spacy
nlp = spacy.load(sys.argv[1])
print(spacy.load(sys.argv[1]).from_bytes(nlp.to_bytes())({TEXT!r}).ents)
try:
    nlp.update([spacy.training.Example.from_dict(nlp.make_doc("Oslo"), {{}})])
except ValueError as error:
    print(error)
"""
    (home := tmp_path / "home").mkdir()
    env = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_", "CI"))}
    entities, error = run_python(code, int8_only_model, env=env | {"HOME": str(home)}).splitlines()
    assert entities == "(Maria Okafor, Berlin)"
    assert error.startswith("Training needs torch")
    assert list(home.iterdir()) == []  # ONNX Runtime's telemetry would store an id here


def test_training_an_int8_only_pipeline_replaces_its_export(int8_only_model):
    def get_labels(nlp):
        return [entity.label_ for entity in nlp(TEXT).ents]

    spacy.util.fix_random_seed(0)
    nlp = spacy.load(int8_only_model)
    optimizer = nlp.resume_training()
    assert get_labels(nlp) == ["PER", "LOC"]
    example = Example.from_dict(nlp.make_doc(TEXT), {"entities": [(0, 12, "PER"), (21, 27, "ORG")]})
    for _ in range(15):
        nlp.update([example], sgd=optimizer, exclude=["tagger", "chunker"])
    nlp.to_disk(int8_only_model)
    assert get_labels(nlp) == get_labels(spacy.load(int8_only_model)) == ["PER", "ORG"]
    assert not list(int8_only_model.rglob("*.onnx"))


@pytest.mark.parametrize("mixed_precision", [True, False])
def test_int8_runs_unless_it_is_disabled(model, mixed_precision):
    nlp = spacy.load(model, config={"components.encoder.model.mixed_precision": mixed_precision})
    assert nlp.get_pipe("encoder").shim.uses_int8 == mixed_precision
    assert [entity.text for entity in nlp(TEXT).ents] == ["Maria Okafor", "Berlin"]


@pytest.mark.parametrize("file", ["int8.safetensors", "float32.onnx"])
@pytest.mark.parametrize("fraction", [None, 0, 0.5])
def test_a_missing_or_truncated_file_is_named(int8_only_model, file, fraction):
    path = int8_only_model / "encoder" / file
    content = path.read_bytes()
    path.unlink() if fraction is None else path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(UserError, match=f"(?s){file}.*again"):
        spacy.load(int8_only_model, config={"components.encoder.model.mixed_precision": False})


def test_prefetching_gives_the_same_result_and_retains_no_doc(model, monkeypatch):
    serial, parallel = (
        spacy.load(model, config={"components.encoder.model.threads": n}) for n in (1, 3)
    )
    texts = [f"{TEXT} " * (i % 40) for i in range(80)]
    for nlp in (serial, parallel):
        nlp.add_pipe("merge_noun_chunks", after="chunker")
    assert [d.to_json() for d in parallel.pipe(texts)] == [d.to_json() for d in serial.pipe(texts)]
    submitted, submit = [], onnx_backend.OnnxBackend.submit
    monkeypatch.setattr(
        onnx_backend.OnnxBackend, "submit", lambda *args: submitted.append(1) or submit(*args)
    )
    unconsumed = list(parallel.pipe(texts, disable=parallel.pipe_names[1:]))
    assert submitted
    last = weakref.ref(unconsumed[-1])
    del unconsumed
    gc.collect()
    assert last() is None


@pytest.mark.parametrize(("batch_size", "expected_count"), [(1, 1), (2, 2), (512, 3)])
def test_a_long_stream_is_read_ahead_by_one_pass_for_each_thread(model, batch_size, expected_count):
    nlp = spacy.load(model, config={"components.encoder.model.threads": 2})
    texts = iter([f"{TEXT} " * 220] * 5)  # each is a pass
    docs = nlp.pipe(texts, batch_size=batch_size)
    assert len(next(docs).ents) > 220
    assert 5 - length_hint(texts) == expected_count
    assert len(list(docs)) == 4


def test_a_thread_can_tag_after_the_main_thread_has_ended(model):
    code = f"""
import sys, threading, spacy
nlp = spacy.load(sys.argv[1], config={{"components.encoder.model.threads": 2}})
def serve():
    threading.main_thread().join()
    print(len(nlp({TEXT + " "!r} * 1000).ents))
threading.Thread(target=serve).start()
"""
    assert run_python(code, model) == "2000"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows cannot fork")
def test_a_forked_process_tags_and_exits(model):
    code = f"""
import os, sys, spacy
nlp = spacy.load(sys.argv[1], config={{"components.encoder.model.threads": 3}})
def tag():
    return [len(doc.ents) for doc in (nlp({TEXT!r}), nlp({TEXT + " "!r} * 1000))]
before = tag()
if not os.fork():
    same = tag() == before
    del nlp
    sys.exit(7 if same else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]), tag())
"""
    assert run_python(code, model) == "7 [2, 2000]"
