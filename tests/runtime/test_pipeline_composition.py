import pickle

import numpy as np
import pytest
import spacy
from spacy.training import Example

from conll_ner.files import compute_digest
from conll_ner.runtime.errors import UserError
from conll_ner.runtime.models import encoder

TEXT = "Maria Okafor visited Berlin on Monday."
EXPECTED = [("Maria Okafor", "PER"), ("Berlin", "LOC")]
RULERS = {"entity_ruler": {}, "span_ruler": {"annotate_ents": True, "overwrite": False}}


def get_entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


def get_annotations(doc):
    return doc.to_json(underscore=["score"]), [chunk.text for chunk in doc.noun_chunks]


@pytest.fixture
def passes(monkeypatch):
    """Record each pass of the encoder."""
    calls, original = [], encoder.build_batches

    def record_pass(*arguments, **options):
        calls.append(1)
        return original(*arguments, **options)

    monkeypatch.setattr(encoder, "build_batches", record_pass)
    return calls


@pytest.mark.parametrize("factory", RULERS)
@pytest.mark.parametrize("position", [{"first": True}, {"before": "ner"}])
def test_an_earlier_rulers_entities_are_kept_and_the_rest_filled_in(nlp, factory, position):
    ruler = nlp.add_pipe(factory, config=RULERS[factory], **position)
    ruler.add_patterns([{"label": "TRIP", "pattern": "Berlin on Monday", "id": "t1"}])
    doc = nlp(TEXT)
    assert get_entities(doc) == [EXPECTED[0], ("Berlin on Monday", "TRIP")]
    assert (doc.ents[1].id_, doc.ents[1]._.score) == ("t1", None)


@pytest.mark.parametrize("factory", RULERS)
def test_a_later_ruler_adds_its_entities(nlp, factory):
    nlp.add_pipe(factory, config=RULERS[factory]).add_patterns(
        [{"label": "D", "pattern": "Monday"}]
    )
    assert get_entities(nlp(TEXT)) == [*EXPECTED, ("Monday", "D")]


def test_tokens_may_be_merged_between_the_heads(nlp):
    nlp.add_pipe("entity_ruler", before="ner").add_patterns(
        [{"label": "P", "pattern": "Maria Okafor"}]
    )
    nlp.add_pipe("merge_entities", before="ner")
    assert get_entities(nlp(TEXT)) == [("Maria Okafor", "P"), EXPECTED[1]]


def test_noun_chunks_and_scores_follow_a_later_merge(nlp):
    def get_chunks_and_scores(doc):
        return [chunk.text for chunk in doc.noun_chunks], [entity._.score for entity in doc.ents]

    before = get_chunks_and_scores(nlp(TEXT))
    nlp.add_pipe("merge_entities")
    assert get_chunks_and_scores(nlp(TEXT)) == before


def test_one_pass_serves_all_heads_and_leaves_nothing_large_in_the_doc(nlp, passes):
    docs = list(nlp.pipe([TEXT] * 3))
    assert len(passes) == 1
    assert docs[0].tensor.size == 0


def test_sourced_pipes_work_under_other_names_around_another_tok2vec(nlp, passes, tmp_path):
    host = spacy.blank("en")
    host.add_pipe("tok2vec")
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 96, "upstream": "*"}
    host.add_pipe(
        "senter", config={"model": {"@architectures": "spacy.Tagger.v2", "tok2vec": listener}}
    )
    host.initialize()
    tensor = host(TEXT).tensor
    host.add_pipe("encoder", "our_encoder", source=nlp, first=True)
    for name in ("tagger", "chunker", "ner"):
        host.add_pipe(name, f"our_{name}", source=nlp)
    host.to_disk(tmp_path)
    expected = nlp(TEXT)
    for pipeline in (host, spacy.load(tmp_path)):
        passes.clear()
        doc = pipeline(TEXT)
        assert (get_entities(doc), get_annotations(doc)[1]) == (
            EXPECTED,
            get_annotations(expected)[1],
        )
        assert np.array_equal(doc.tensor, tensor)
        assert len(passes) == 1


def test_spacys_own_heads_can_listen_to_the_encoder(nlp):
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 64, "upstream": "encoder"}
    nlp.add_pipe(
        "senter", config={"model": {"@architectures": "spacy.Tagger.v2", "tok2vec": listener}}
    )
    example = Example.from_dict(nlp.make_doc(TEXT), {})
    nlp.get_pipe("senter").initialize(lambda: [example], nlp=nlp)
    doc = nlp(TEXT)
    assert doc.tensor.shape == (len(doc), 64)
    assert get_entities(doc) == EXPECTED


def test_a_head_can_take_its_own_copy_of_the_encoder(nlp, tmp_path):
    nlp.replace_listeners("encoder", "ner", ["model.tok2vec"])
    host = spacy.blank("en")
    host.add_pipe("ner", source=nlp)
    host.to_disk(tmp_path)
    assert get_entities(host(TEXT)) == get_entities(spacy.load(tmp_path)(TEXT)) == EXPECTED


@pytest.mark.parametrize(
    ("frozen", "annotating"), [([], []), (["encoder"], ["encoder"]), (["encoder", "ner"], [])]
)
def test_a_config_sources_the_pipes_and_trains_those_not_frozen(
    cli, model, root, overrides, frozen, annotating
):
    config = spacy.util.load_config(root / "configs/small.cfg")
    config["components"] = {name: {"source": str(model)} for name in ("encoder", "ner")}
    config["components"]["senter"] = {"factory": "senter"}
    config["nlp"]["pipeline"].append("senter")
    config["training"].update(
        frozen_components=frozen, annotating_components=annotating, max_steps=3
    )
    config.to_disk("mine.cfg", interpolate=False)
    cli("train", "--config", "mine.cfg", *overrides, "--training.optimizer.encoder_rate", 1e-4)
    trained = spacy.load("training/model-best")
    for name in ("encoder", "ner"):
        assert (compute_digest(trained.path / name) == compute_digest(model / name)) == (
            name in frozen
        )
    assert get_entities(trained(TEXT)) == EXPECTED


def test_a_pipeline_survives_bytes_and_pickling_even_after_a_training_step(nlp):
    nlp.update([Example(nlp.make_doc(TEXT), nlp(TEXT))], sgd=spacy.util.create_default_optimizer())
    from_bytes = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    for restored in (from_bytes, pickle.loads(pickle.dumps(nlp))):
        assert get_annotations(restored(TEXT)) == get_annotations(nlp(TEXT))


@pytest.mark.parametrize("option", ["disable", "exclude"])
def test_without_its_encoder_a_head_refuses_to_tag(model, option):
    nlp = spacy.load(model, **{option: ["encoder"]})
    for _, head in nlp.pipeline:
        with pytest.raises(UserError, match="Keep 'encoder' enabled"):
            head(nlp.make_doc(TEXT))


def test_a_head_refuses_an_encoder_from_another_training(nlp, encoders):
    other = spacy.blank("en")
    other.add_pipe(
        "conll_ner_encoder", "encoder", config={"model": {"name": str(encoders["roberta"])}}
    )
    other.add_pipe("conll_ner_ner")
    examples = [Example(other.make_doc(TEXT), nlp(TEXT))]
    other.update(examples, sgd=other.initialize(lambda: examples))
    other.add_pipe("ner", source=nlp)
    with pytest.raises(UserError, match="not trained on the encoder before it"):
        other(TEXT)


def test_a_head_refuses_the_zeros_of_another_librarys_listener():
    nlp = spacy.blank("en")
    nlp.add_pipe("tok2vec")
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 96}
    nlp.add_pipe("conll_ner_ner", config={"model": {"tok2vec": listener}})
    nlp.initialize(lambda: [Example.from_dict(nlp.make_doc(TEXT), {"entities": [(0, 5, "PER")]})])
    assert nlp(TEXT).has_annotation("ENT_IOB")
    with pytest.raises(UserError, match="got no vectors"):
        nlp(TEXT, disable=["tok2vec"])
