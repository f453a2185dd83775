import gc
import json
import shutil
from zipfile import ZipFile

import pytest
import spacy
from spacy.training import Example

from conll_ner.runtime.errors import UserError

TEXT = "Maria Okafor said the bank would move to Oslo."
LABELS = {"football club": "a team: it costs $5", "a.b = c": "", "人名": "[x]"}


def predict_spans(nlp):
    doc = nlp(TEXT, component_cfg={"open_ner": {"threshold": 0}})
    answers = nlp.get_pipe("answerer").answers(doc, "Who?", always=True)
    return [(s.text, s.label_, s._.score) for s in (*doc.spans["open_ner"], *answers)]


@pytest.fixture
def prompt_nlp(qa_models, tmp_path):
    """A pipeline with both pipes, on a copy of the model that a test may delete."""
    model = str(shutil.copytree(qa_models["bert"], tmp_path / "model"))
    nlp = spacy.blank("en")
    nlp.add_pipe("open_ner", config={"model": model, "labels": ["drug", "football club"]})
    nlp.add_pipe("answerer", config={"model": model})
    example = Example.from_dict(nlp.make_doc(TEXT), {"entities": [(0, 12, "drug")]})
    optimizer = nlp.initialize(lambda: [example])
    nlp.update([example], sgd=optimizer)
    return nlp


def test_both_pipes_share_and_store_one_base_model(prompt_nlp, tmp_path):
    assert prompt_nlp.get_pipe("open_ner").shim.base is prompt_nlp.get_pipe("answerer").shim.base
    expected = predict_spans(prompt_nlp)
    prompt_nlp.to_disk(tmp_path / "saved")
    prompt_nlp.to_disk(tmp_path / "saved")
    assert len(list(tmp_path.glob("saved/**/model.safetensors"))) == 1
    data, config = prompt_nlp.to_bytes(), prompt_nlp.config
    shutil.rmtree(tmp_path / "model")
    for name in prompt_nlp.pipe_names:
        prompt_nlp.remove_pipe(name)
    gc.collect()
    assert predict_spans(spacy.load(tmp_path / "saved")) == expected
    assert predict_spans(spacy.util.load_model_from_config(config).from_bytes(data)) == expected
    gc.collect()
    answerer_only = spacy.load(tmp_path / "saved", exclude=["open_ner"])
    assert (
        answerer_only.get_pipe("answerer").answer(answerer_only(TEXT), "Who?", always=True)
        is not None
    )


def test_int8_follows_each_update_of_the_adapter(prompt_nlp):
    pipe, before = prompt_nlp.get_pipe("open_ner"), predict_spans(prompt_nlp)
    example = Example.from_dict(prompt_nlp.make_doc(TEXT), {"entities": [(0, 12, "drug")]})
    prompt_nlp.update([example], sgd=prompt_nlp.resume_training())
    after = predict_spans(prompt_nlp)
    assert pipe.shim.uses_int8
    assert predict_spans(prompt_nlp.from_bytes(prompt_nlp.to_bytes())) == after != before


def test_a_pipe_stored_alone_includes_its_base_model(prompt_nlp, tmp_path):
    for name, pipe in prompt_nlp.pipeline:
        pipe.to_disk(tmp_path / "pipes" / name)
    assert len(list(tmp_path.glob("pipes/**/model.safetensors"))) == 2


def test_overwriting_a_pipeline_keeps_only_the_base_models_in_use(prompt_nlp, qa_models, tmp_path):
    expected = predict_spans(prompt_nlp)
    prompt_nlp.to_disk(tmp_path / "saved")
    prompt_nlp.replace_pipe("answerer", "answerer", config={"model": str(qa_models["roberta"])})
    prompt_nlp.to_disk(tmp_path / "saved")
    assert len(list(tmp_path.glob("saved/*/base-*"))) == 2
    prompt_nlp.replace_pipe("answerer", "answerer", config={"model": str(tmp_path / "model")})
    prompt_nlp.to_disk(tmp_path / "saved")
    assert len(list(tmp_path.glob("saved/*/base-*"))) == 1
    assert predict_spans(spacy.load(tmp_path / "saved")) == expected


def test_labels_are_stored_and_can_be_overridden_at_load(prompt_nlp, tmp_path):
    prompt_nlp.get_pipe("open_ner").labels = LABELS
    prompt_nlp.to_disk(tmp_path / "saved")
    assert spacy.load(tmp_path / "saved").get_pipe("open_ner").descriptions == LABELS
    other = spacy.load(tmp_path / "saved", config={"components.open_ner.labels": ["river"]})
    assert other.get_pipe("open_ner").labels == ("river",)


def test_label_descriptions_in_the_config_survive_serialization(open_model, tmp_path):
    nlp, adapter = spacy.blank("en"), str(open_model / "open_ner/adapter.safetensors")
    labels = {label: text for label, text in LABELS.items() if "=" not in label}
    nlp.add_pipe("open_ner", config={"adapter": adapter, "labels": labels})
    nlp.to_disk(tmp_path)
    assert spacy.load(tmp_path).get_pipe("open_ner").descriptions == labels


@pytest.mark.parametrize("label", ["#tag", "a.b = c"])
def test_a_label_that_a_config_cannot_store_is_rejected(label):
    with pytest.raises(UserError, match="set its labels"):
        spacy.blank("en").add_pipe("open_ner", config={"labels": {label: "a description"}})


def test_an_adapter_is_rejected_on_another_base_model(open_model, qa_models):
    nlp, adapter = spacy.blank("en"), str(open_model / "open_ner/adapter.safetensors")
    config = {"adapter": adapter, "model": str(qa_models["roberta"]), "labels": ["PER"]}
    nlp.add_pipe("open_ner", config=config)
    with pytest.raises(UserError, match="other weights"):
        nlp(TEXT)


@pytest.mark.parametrize("file", ["pipe.json", "adapter.safetensors"])
def test_a_damaged_file_is_named(open_model, tmp_path, file):
    path = shutil.copytree(open_model, tmp_path / "copy") / "open_ner" / file
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(UserError, match=f"{file}.* damaged"):
        spacy.load(tmp_path / "copy")


def test_a_newer_format_is_rejected(open_model, tmp_path):
    path = shutil.copytree(open_model, tmp_path / "copy") / "open_ner/pipe.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        spacy.load(tmp_path / "copy")


def test_the_wheel_needs_no_torch(cli, open_model, corpus, tmp_path):
    cli("evaluate", open_model, corpus / "test.spacy", "--output", "scores.json")
    cli("package", open_model, "out", "--metrics", "scores.json", "--name", "open")
    (wheel,) = tmp_path.glob("out/en_open/*.whl")
    with ZipFile(wheel) as files:
        meta = json.loads(files.read("en_open/meta.json"))
    names = " ".join(meta["requirements"])
    assert "onnxruntime" in names and "onnx>" in names
    assert not any(name in names for name in ("torch", "transformers", "conll"))
