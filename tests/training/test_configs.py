from pathlib import Path

import pytest
import spacy
from spacy.cli.debug_config import debug_config
from spacy.util import dict_to_dot, load_config

from conll_ner.training.recipe import find_config

DIRECTORY = Path(__file__).parents[2] / "configs"
CONFIG_PATHS = sorted(DIRECTORY.glob("*.cfg"))
EXTERNAL = ("curated", "spacy-transformers")

# small.cfg is the base. These are the prefixes of the settings in which a config may differ.
PER_ENCODER = ("model.", "training.optimizer.encoder_rate", "training.optimizer.head_rate")
EXTERNAL_DIFFERENCES = """nlp.pipeline nlp.batch_size components.encoder components.transformer
    components.ner.model components.tagger.model components.chunker.model corpora.train.encoder
    corpora.train.window training.batcher.pieces"""
DIFFERENCES = {
    "bilstm-crf": """components.encoder.model components.ner.model.crf corpora.train.window
        training.eval_frequency training.dropout initialize.components""",
    "curated": f"{EXTERNAL_DIFFERENCES} initialize.components",
    "luke": "components.encoder.model components.ner training.accumulate_gradient",
    "open-ner": """nlp.pipeline components corpora training.eval_frequency training.dropout
        training.score_weights training.before_to_disk training.batcher.pieces
        training.optimizer.warmup""",
    "spacy-transformers": EXTERNAL_DIFFERENCES,
    "spans": "components.ner",
}


def test_spacy_train_trains_a_config(run, overrides, encoders, tmp_path):
    config = DIRECTORY / "modernbert.cfg"
    options = [
        "--model.encoder",
        encoders["modernbert"],
        "--model.epochs",
        3,
        "--training.eval_frequency",
        40,
    ]
    run("spacy", "train", config, "--output", tmp_path, *overrides, *options)
    nlp = spacy.load(tmp_path / "model-best")
    assert nlp.meta["performance"]["ents_f"] > 0.15
    assert nlp.get_pipe("ner").cfg["calibration"]
    assert 45 < nlp.config["training"]["optimizer"]["total_steps"] < 105


@pytest.mark.parametrize("name", [p.stem for p in CONFIG_PATHS if p.stem not in EXTERNAL])
def test_spacy_finds_each_config_valid(name, capsys):
    debug_config(DIRECTORY / f"{name}.cfg")
    assert "Config is valid" in capsys.readouterr().out


def read_settings(path):
    return {(name, repr(value)) for name, value in dict_to_dot(load_config(path)).items()}


@pytest.mark.parametrize("path", CONFIG_PATHS, ids=lambda path: path.stem)
def test_a_config_differs_from_the_base_only_where_declared(path):
    changed = {name for name, _ in read_settings(DIRECTORY / "small.cfg") ^ read_settings(path)}
    declared = tuple(DIFFERENCES.get(path.stem, "").split())
    assert {name for name in changed if not name.startswith(PER_ENCODER + declared)} == set()
    assert [p for p in declared if not any(name.startswith(p) for name in changed)] == []


CALIBRATED = [path for path in CONFIG_PATHS if path.stem != "open-ner"]


@pytest.mark.parametrize("path", CALIBRATED, ids=lambda path: path.stem)
def test_one_augmentation_probability_can_be_overridden(path):
    config = load_config(path, {"corpora.train.articles.augmenter.lower_case": 0.5})
    assert config.interpolate()["training"]["before_to_disk"]["augmenter"]["lower_case"] == 0.5


def test_auto_follows_the_device():
    assert [find_config("auto", [DIRECTORY], gpu).stem for gpu in (False, True)] == [
        "small",
        "roberta",
    ]
