import json
from importlib.util import find_spec
from pathlib import Path

import pytest
import spacy


@pytest.fixture
def convert_sample(cli, root):
    """The sample with only some of its columns and no dev file, converted into `corpus/`."""

    def convert_sample(*columns):
        Path("data").mkdir()
        for split in ("train", "test"):
            lines = (root / f"assets/sample/{split}.conll").read_text("utf-8").splitlines()
            kept = (" ".join(line.split()[i] for i in columns) if line else "" for line in lines)
            Path(f"data/{split}.txt").write_text("\n".join(kept), "utf-8")
        return cli("convert", "data", "corpus")

    return convert_sample


@pytest.fixture
def train(cli, encoders):
    base = ["--encoder", encoders["roberta"], "--training.max_steps", 8]
    return lambda *arguments, **options: cli(
        "train", "--config", "small", *base, *arguments, **options
    )


def test_a_corpus_of_chunks_trains_a_chunker_alone(cli, convert_sample, train):
    assert "No dev file: split by document" in (output := convert_sample(0, 1, 2))
    assert "Chunks" in output
    assert "--vars.chunks true" in train(fails=True)
    train("--chunks", "True")
    assert spacy.load("training/model-best").pipe_names == ["encoder", "chunker"]
    output = cli("evaluate", "training/model-best", "corpus/test.spacy", "--output", "test.json")
    assert f"{100 * json.loads(Path('test.json').read_text())['spans_chunks_f']:.2f}" in output


@pytest.mark.parametrize(("option", "annotation"), [("pos", "POS tags"), ("chunks", "chunks")])
def test_a_head_without_gold_annotation_is_refused(convert_sample, train, option, annotation):
    convert_sample(0, 3)
    message = train(f"--{option}", "true", fails=True)
    assert f"has no {annotation}" in message
    assert f"--vars.{option} false" in message


def test_only_entities_select_the_best_step(nlp):
    weights = nlp.config["training"]["score_weights"]
    assert nlp.pipe_names == ["encoder", "tagger", "chunker", "ner"]
    assert [name for name, weight in weights.items() if weight] == ["ents_f"]


@pytest.mark.parametrize(
    ("config", "module"),
    [("spacy-transformers", "spacy_transformers"), ("curated", "spacy_curated_transformers")],
)
def test_a_config_names_the_extra_that_it_lacks(cli, overrides, config, module):
    if find_spec(module):
        pytest.skip(f"{module} is installed")
    assert f'".[train,{config}]"' in cli("train", "--config", config, *overrides, fails=True)
