import json
import shutil

import numpy as np
import pytest
import spacy
from spacy.training import Example
from thinc.api import Adam

from conll_ner.runtime.errors import UserError

TEXT = "Maria Okafor visited Berlin on Monday."


def get_vectors(nlp, text):
    return nlp.get_pipe("encoder").model.predict([nlp.make_doc(text)])[0]


def build_pipeline(encoder, **settings):
    nlp = spacy.blank("en")
    nlp.add_pipe(
        "conll_ner_encoder", "encoder", config={"model": {"name": str(encoder), **settings}}
    )
    nlp.add_pipe("conll_ner_ner", "ner")
    return nlp


@pytest.mark.parametrize("family", ["roberta", "bert", "modernbert"])
def test_each_family_trains_with_thincs_optimizer_and_survives_serialization(
    encoders, family, tmp_path
):
    spacy.util.fix_random_seed(0)
    nlp = build_pipeline(encoders[family], word_shapes=family == "bert")
    examples = [
        Example.from_dict(nlp.make_doc(TEXT), {"entities": [(0, 12, "PER"), (21, 27, "LOC")]})
    ]
    optimizer = nlp.initialize(lambda: examples, sgd=Adam(0.003))
    before = get_vectors(nlp, TEXT)
    for _ in range(25):
        nlp.update(examples, sgd=optimizer)
    doc = nlp(TEXT)
    assert not np.allclose(get_vectors(nlp, TEXT), before, atol=0.1)
    assert [(e.text, e.label_) for e in doc.ents] == [("Maria Okafor", "PER"), ("Berlin", "LOC")]
    nlp.to_disk(tmp_path)
    from_bytes = build_pipeline("nowhere").from_bytes(nlp.to_bytes())
    for loaded in (spacy.load(tmp_path), from_bytes):
        assert np.array_equal(get_vectors(loaded, TEXT), get_vectors(nlp, TEXT))
        assert loaded(TEXT).to_json() == doc.to_json()


def test_every_token_of_a_long_text_gets_a_vector(nlp):
    assert get_vectors(nlp, "Berlin and Paris " * 2000).any(axis=1).sum() == 6000


def test_settings_can_be_overridden_at_load(model):
    nlp = spacy.load(model, config={"components.encoder.model.mixed_precision": False})
    assert not nlp.get_pipe("encoder").shim.network.uses_bfloat16


@pytest.mark.parametrize("file", ["encoder/encoder.json", "ner/cfg"])
def test_a_newer_format_is_rejected(model, tmp_path, file):
    path = shutil.copytree(model, tmp_path / "model") / file
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        spacy.load(tmp_path / "model")


def test_an_uninitialized_encoder_raises(encoders):
    with pytest.raises(UserError, match="initialize"):
        build_pipeline(encoders["bert"])(TEXT)


def test_window_length_is_capped_by_the_position_embeddings(model):
    nlp = spacy.load(model, config={"components.encoder.model.window": 5000})
    assert get_vectors(nlp, "Berlin and Paris " * 500).any(axis=1).all()


def test_a_window_below_the_minimum_is_rejected(model):
    with pytest.raises(UserError, match="Windows of 8 subwords are too short"):
        spacy.load(model, config={"components.encoder.model.window": 8})(TEXT)


@pytest.mark.parametrize("missing_file", ["model.safetensors", "tokenizer.json"])
def test_an_incomplete_encoder_directory_is_rejected(encoders, tmp_path, missing_file):
    directory = shutil.copytree(encoders["roberta"], tmp_path / "encoder")
    (directory / missing_file).unlink()
    with pytest.raises(UserError, match="Cannot load the encoder"):
        build_pipeline(directory).initialize()
