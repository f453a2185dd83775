import numpy as np
import pytest
import spacy
from spacy.training import Example
from thinc.api import Adam

TEXT = "Maria Okafor visited Berlin on Monday."
EXPECTED = [("Maria Okafor", "PER"), ("Berlin", "LOC")]


def get_entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


def get_vectors(nlp, name):
    return nlp.get_pipe(name).model.predict([nlp.make_doc(TEXT)])[0]


def build_pipeline(encoders, upstreams):
    """Two encoders of one width, and a `ner` head for each of `upstreams`."""
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    for family in ("roberta", "bert"):
        nlp.add_pipe("conll_ner_encoder", family, config={"model": {"name": str(encoders[family])}})
    for index, upstream in enumerate(upstreams):
        config = {"model": {"tok2vec": {"upstream": upstream}}}
        nlp.add_pipe("conll_ner_ner", f"ner{index}", config=config)
    gold = {"entities": [(0, 12, "PER"), (21, 27, "LOC")]}
    examples = [Example.from_dict(nlp.make_doc(TEXT), gold)]
    return nlp, examples, nlp.initialize(lambda: examples, sgd=Adam(0.003))


@pytest.mark.parametrize("second_upstream", ["bert", "*"])
def test_each_head_trains_and_reads_its_upstream_encoder(encoders, second_upstream, tmp_path):
    nlp, examples, optimizer = build_pipeline(encoders, ["roberta", second_upstream])
    initial_vectors = {name: get_vectors(nlp, name) for name in ("roberta", "bert")}
    for _ in range(25):
        nlp.update(examples, sgd=optimizer)
    for name, vectors in initial_vectors.items():
        assert not np.allclose(get_vectors(nlp, name), vectors, atol=0.1)
    nlp.to_disk(tmp_path)
    for each in (nlp, spacy.load(tmp_path)):
        for other_head in ("ner0", "ner1"):
            assert get_entities(each(TEXT, disable=[other_head])) == EXPECTED


@pytest.mark.parametrize(("upstream", "name"), [("roberta", "roberta"), ("*", "bert")])
@pytest.mark.parametrize("is_train", [False, True])
def test_an_untrained_head_selects_its_encoder_by_name(encoders, upstream, name, is_train):
    nlp, _, _ = build_pipeline(encoders, [upstream])
    listener = nlp.get_pipe("ner0").model.get_ref("tok2vec")
    (vectors,), _ = listener([nlp(TEXT, disable=["ner0"])], is_train=is_train)
    assert np.array_equal(vectors, get_vectors(nlp, name))


def test_a_sourced_head_finds_its_renamed_encoder_beside_the_hosts(nlp, encoders):
    host = spacy.blank("en")
    host.add_pipe("conll_ner_encoder", "encoder", config={"model": {"name": str(encoders["bert"])}})
    host.initialize()
    host.add_pipe("encoder", "sourced_encoder", source=nlp, first=True)
    host.add_pipe("ner", source=nlp)
    assert get_entities(host(TEXT)) == EXPECTED
