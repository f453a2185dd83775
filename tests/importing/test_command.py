"""`conll-ner import` on models whose tags depend only on the word, and the uses of its result."""

import json
import re
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import requests
import spacy
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file

from conll_ner.distillation.teachers import SoftLabelTeacher
from conll_ner.files import compute_digest, stage_output
from conll_ner.importing import checks
from conll_ner.importing.command import import_model
from conll_ner.importing.pipeline import Settings
from conll_ner.runtime.errors import UserError

TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
PEOPLE = ["Marta Quill", "Tomas Brenner", "Ada Okafor", "Li Wen"]
WORD_TAGS = {
    **{word: tag for name in PEOPLE for word, tag in zip(name.split(), TAGS[1:3], strict=True)},
    **dict.fromkeys(["Lisbon", "Kenya", "Vienna", "Ohio", "Brazil", "Tokyo", "Cairo"], "B-LOC"),
    **dict.fromkeys(["Manchester", "Sydney", "New"], "B-LOC"),
    **dict.fromkeys(["Jean", "-", "Luc", "Priya", "Owen", "Sofia"], "B-PER"),
    "York": "I-LOC",
    "Zed": {"I-PER": 1, "B-PER": 0.5},
}
CARD = "---\nlicense: cc-by-nc-4.0\nlanguage:\n- en\ndatasets: acme/news\n---\nBy Acme.\n"
TEXT = "Marta Quill Ada Okafor and Jean-Luc left New York"
ENTITIES = [("Marta Quill", "PER"), ("Ada Okafor", "PER"), ("Jean-Luc", "PER"), ("New York", "LOC")]
# The model finds each of these, and half of its locations are wrong.
DEV = "Marta B-PER\nQuill I-PER\nleft O\nLisbon B-LOC\nfor O\nKenya O\ntoday B-DATE\n. O\n\n" * 20


def list_entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


@pytest.fixture(scope="module")
def source(tmp_path_factory, save_lookup_model):
    directory = save_lookup_model(tmp_path_factory.mktemp("a") / "my ner", TAGS, WORD_TAGS, CARD)
    (directory / "LICENSE").write_text("The terms.")
    return directory


@pytest.fixture(scope="module")
def imported(source, tmp_path_factory):
    directory = tmp_path_factory.mktemp("imported") / "pipeline"
    import_model(str(source), directory, Settings(), None, Path(), print)
    return directory


@pytest.fixture
def copy(source, tmp_path):
    return shutil.copytree(source, tmp_path / "model")


def update_config(directory, **values):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | values))


def test_the_pipeline_tags_any_length_in_int8_with_scores(imported):
    nlp = spacy.load(imported)
    assert nlp.get_pipe("encoder").shim.uses_int8
    assert not (imported / "encoder/model.safetensors").exists()
    assert list_entities(doc := nlp(f"{TEXT}. " * 100)) == ENTITIES * 100
    assert all(0.9 < entity._.score <= 1 for entity in doc.ents)
    assert list_entities(nlp("Marta\tQuill")) != [("Marta\tQuill", "PER")]
    assert list_entities(nlp("")) == []


def test_iob2_transitions_apply_unless_the_scheme_is_overridden(cli, source, imported):
    cli("import", source, "iob1", "--scheme", "iob1", "--no-int8")
    text = "to Zed or to Quill Okafor"
    assert list_entities(spacy.load("iob1")(text)) == [("Zed", "PER"), ("Quill Okafor", "PER")]
    nlp = spacy.load(imported)
    (zed, *_), ner = nlp(text).ents, nlp.get_pipe("ner")
    assert (zed.text, ner.scheme.name) == ("Zed", "IOB2")
    assert zed._.score < spacy.load("iob1")(text).ents[0]._.score


def test_iob1_is_detected_although_its_tags_are_those_of_iob2(cli, save_lookup_model, tmp_path):
    word_tags = {word.lower(): "I-PER" for name in PEOPLE for word in name.split()}
    save_lookup_model(tmp_path / "model", TAGS, word_tags | {"bo": "B-PER"}, lowercase=True)
    output = cli("import", "model", "out")
    assert "Tag scheme: IOB1." in output
    assert re.search(r"float32, because \d+ entities in the built-in text are too few", output)
    assert "License: none is stated." in output
    assert [entity.text for entity in spacy.load("out")("Met ADA Okafor Bo").ents] == [
        "ADA Okafor",
        "Bo",
    ]


def test_the_license_and_the_credit_are_kept_without_local_paths(imported, source):
    meta, card = (
        json.loads((imported / "meta.json").read_bytes()),
        ModelCard.load(imported / "README.md"),
    )
    assert (meta["license"], card.data.license) == ("CC-BY-NC-4.0", "cc-by-nc-4.0")
    assert meta["sources"][0]["name"] == "my-ner"
    assert "acme/news, whose terms apply" in card.text
    assert (imported / "ORIGINAL_README.md").read_text() == CARD
    assert (imported / "LICENSE").read_text() == "The terms."
    files = filter(Path.is_file, imported.rglob("*"))
    assert not [path for path in files if str(source.parent).encode() in path.read_bytes()]


def test_dev_data_calibrates_the_scores_of_the_labels_that_it_shares(cli, source, imported):
    Path("dev.conll").write_text(DEV)
    output = cli("import", source, "out", "--dev", "dev.conll")
    assert "Precision: int8, with F1 100.0 against float32 on 60 entities in the dev" in output
    assert "Dev F1 on LOC, PER: 80.00" in output
    (before,), (person, location) = (
        spacy.load(imported)("in Ohio").ents,
        spacy.load("out")("Ada Okafor in Ohio").ents,
    )
    assert before._.score > 0.99
    assert location._.score == pytest.approx(0.5, abs=0.1)
    assert person._.score > 0.8
    results = ModelCard.load("out/README.md").data.eval_results
    assert {result.metric_type: result.metric_value for result in results}["f1"] == 0.8


def test_dev_data_selects_the_spacing_that_the_model_was_trained_with(cli, copy):
    """A byte-level tokenizer whose words have no prefix space, as in ModernBERT's tutorials."""
    rules = json.loads((copy / "tokenizer.json").read_bytes())
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    (copy / "tokenizer.json").write_text(json.dumps(rules | {"pre_tokenizer": byte_level}))
    (copy / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    Path("dev.conll").write_text(DEV)
    assert "Spacing: none." in cli("import", copy, "out", "--dev", "dev.conll", "--no-int8")
    assert list_entities(spacy.load("out")(TEXT)) == ENTITIES


def test_int8_is_rejected_if_it_disagrees(cli, source, monkeypatch):
    monkeypatch.setattr(checks, "MIN_AGREEMENT", 1.01)
    assert "float32, because int8 did not agree" in cli("import", source, "out")
    assert not Path("out/encoder/int8.onnx").exists()


@pytest.mark.parametrize(
    ("language", "options", "expected"),
    [("ja-JP", [], "ja"), ("[en, fr]", [], "xx"), ("no", [], "nb"), ("en", ["--lang", "sv"], "sv")],
)
def test_the_language_comes_from_the_card_or_the_option(cli, copy, language, options, expected):
    (copy / "README.md").write_text(f"---\nlanguage: {language}\n---\n")
    output = cli("import", copy, "out", *options)
    assert json.loads(Path("out/meta.json").read_bytes())["lang"] == expected
    assert ("no built-in text" in output) == (expected in ("nb", "sv"))


def test_placeholder_tags_need_names_and_old_checkpoints_load(cli, copy):
    update_config(copy, id2label={i: f"LABEL_{i}" for i in range(5)}, label2id=None)
    assert "placeholders instead of tags" in cli("import", copy, "out", fails=True)
    assert "5 outputs" in cli("import", copy, "out", "--tag-names", "O,B-PER", fails=True)
    weights = load_file(copy / "model.safetensors") | {"bert.pooler.dense.bias": torch.zeros(32)}
    weights = {k.replace("Norm.weight", "Norm.gamma"): v.half() for k, v in weights.items()}
    torch.save(weights, copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    update_config(copy, attn_implementation="example/kernel")  # which must not be downloaded
    cli("import", copy, "out", "--tag-names", ",".join(TAGS), "--no-int8")
    assert list_entities(spacy.load("out")(TEXT)) == ENTITIES


def edit_weights(directory, edit):
    save_file(edit(load_file(directory / "model.safetensors")), directory / "model.safetensors")


def save_pickled_object(directory):
    (directory / "model.safetensors").unlink()
    torch.save({"classifier.weight": Fraction(1, 2)}, directory / "pytorch_model.bin")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "deberta-v2"}, "the architecture 'deberta-v2' is unsupported"),
        ({"auto_map": {"AutoModel": "modeling.Model"}}, "runs no downloaded code"),
        ({"architectures": ["BertForSequenceClassification"]}, "not a token classifier"),
        ({"hidden_act": "relu"}, "nonstandard activation"),
        ({"quantization_config": {"quant_method": "fp8"}}, "has a quantization_config"),
        ({"vocab_size": 8}, "only 8 embeddings"),
        (lambda d: edit_weights(d, lambda w: w | {"crf.transitions": torch.ones(5)}), "no CRF"),
        (lambda d: edit_weights(d, lambda w: {k: w[k] for k in w if "bert" in k}), "are missing"),
        (lambda d: (d / "README.md").write_text("--- \nlicense: mit\n--- \n"), "have only ---"),
        (save_pickled_object, "could run code"),
        (lambda d: (d / "model.safetensors").write_bytes(b"version https://git-lfs"), "damaged"),
        (lambda d: (d / "tokenizer.json").unlink(), "no tokenizer files"),
        (lambda d: (d / "config.json").unlink(), "no config.json"),
        (
            lambda d: (d / "README.md").write_text("---\nlicense: [\n---\n"),
            "license cannot be read",
        ),
    ],
)
def test_an_unusable_model_is_refused_and_nothing_is_written(cli, copy, change, message):
    change(copy) if callable(change) else update_config(copy, **change)
    assert message in cli("import", copy, "out", fails=True)
    assert [path.name for path in Path().iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--window", 600], "exceeds its 512 positions"),
        (["--spacing", "words"], "only --spacing text"),
        (["--lang", "qq"], "Cannot tokenize the language 'qq'"),
        (["--dev", "dev.conll"], "has the labels LOC, PER, but --dev dev.conll has DRUG"),
    ],
)
def test_an_option_that_does_not_fit_the_model_is_refused(cli, source, options, message):
    Path("dev.conll").write_text("Take O\naspirin B-DRUG\n")
    assert message in cli("import", source, "out", *options, fails=True)
    assert not Path("out").exists()


def test_an_existing_directory_is_never_overwritten(cli, source, imported):
    digests = compute_digest(source), compute_digest(imported)
    assert "nothing changed" in cli("import", source, imported)
    assert "other files or options" in cli("import", source, imported, "--no-int8", fails=True)
    for path in (source, source / "LICENSE"):
        assert "is not an imported pipeline" in cli("import", source, path, fails=True)
    assert digests == (compute_digest(source), compute_digest(imported))
    shutil.copytree(imported, "damaged")
    Path("damaged/ner/model").write_bytes(b"")
    assert "ner/model is damaged" in cli("import", source, "damaged", fails=True)


def test_a_directory_that_is_filled_while_the_model_loads_is_kept(source, tmp_path):
    def fill_directory(message):
        (tmp_path / "meta.json").write_text("Mine")

    with pytest.raises(UserError, match="exists and is not empty"):
        import_model(str(source), tmp_path, Settings(), None, Path(), fill_directory)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["Mine"]


def test_an_empty_directory_is_filled_after_an_interruption(cli, source):
    def interrupt(message):
        if message.startswith("Precision"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_model(str(source), Path(), Settings(int8=False), None, Path(), interrupt)
    assert not any(Path().iterdir())
    with stage_output(Path("a/out"), exclusive=True) as staged:
        assert "Another process" in cli("import", source, "a/out", fails=True)
        staged.mkdir()
    cli("import", source, "a/out", "--no-int8")
    assert list_entities(spacy.load("a/out")(TEXT)) == ENTITIES
    assert not list(Path("a").rglob(".conll-ner-*"))


def test_tag_evaluate_and_package_take_the_pipeline(cli, imported):
    Path("a.txt").write_text(TEXT)
    assert "[Jean-Luc PER " in cli("tag", "a.txt", "--model", imported, "--format", "text")
    Path("test.conll").write_text(DEV)
    cli("evaluate", imported, "test.conll", "--output", "metrics.json")
    cli("package", imported, "packages", "--metrics", "metrics.json")
    with ZipFile(next(Path("packages").rglob("*.whl"))) as wheel:
        names = {Path(name).name: name for name in wheel.namelist()}
        metadata = wheel.read(names["METADATA"]).decode()
    assert "License-Expression: CC-BY-NC-4.0 AND MIT" in metadata
    assert "Requires-Dist: onnxruntime" in metadata
    assert all("extra" in line for line in metadata.splitlines() if "Dist: torch" in line)
    assert "ORIGINAL_README.md" in names


def test_the_server_runs_the_pipeline_without_torch(imported):
    code = "import sys; sys.modules['torch'] = None; from conll_ner.cli.main import main; main()"
    command = [sys.executable, "-c", code, "serve", "--model", imported, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = process.stdout.readline().rpartition(":")[2].strip()
            response = requests.post(f"http://127.0.0.1:{port}/entities", json={"texts": [TEXT]})
        finally:
            process.terminate()
    assert re.findall(r'"label": ?"(\w+)"', response.text) == [label for _, label in ENTITIES]


def test_a_student_gets_bilou_probabilities_from_an_imported_teacher(imported):
    teacher = SoftLabelTeacher({"imported": spacy.load(imported)})
    docs = [teacher.nlp.make_doc(text) for text in (TEXT, "", "Zed\n\nZed")]
    table = teacher.predict_probabilities(docs)["ner"]
    tags = ["O", *(f"{prefix}-{label}" for label in ("LOC", "PER") for prefix in "BILU")]
    assert " ".join(tags[index] for index in table.argmax(axis=1)) == (
        "B-PER L-PER B-PER L-PER O B-PER I-PER L-PER O B-LOC L-LOC U-PER O U-PER"
    )
    np.testing.assert_allclose(table.sum(axis=1), 1, atol=1e-4)


def test_train_and_distill_take_the_pipeline(cli, imported, encoders):
    Path("new.conll").write_text(
        DEV.replace("B-PER", "O").replace("I-PER", "O").replace("B-LOC", "O")
    )
    Path("old.conll").write_text(DEV.replace("B-DATE", "O"))
    Path("text.txt").write_text(TEXT)
    for name in ("new", "old"):
        cli("convert", f"{name}.conll", f"{name}.spacy")
    steps = "--training.max_steps", 2
    cli(
        "train",
        "--base",
        imported,
        "--paths.train",
        "new.spacy",
        "--paths.dev",
        "new.spacy",
        *steps,
    )
    nlp = spacy.load("training/model-best")
    assert nlp.get_pipe("ner").labels == ("LOC", "PER", "DATE")
    assert list_entities(nlp(TEXT)) == ENTITIES
    card = ModelCard.load("training/model-best/README.md")
    assert (card.data.license, card.data.license_name[:12]) == ("other", "cc-by-nc-4.0")
    assert card.data.eval_results[0].dataset_split == "validation"
    data = "--paths.train", "old.spacy", "--paths.dev", "old.spacy", *steps
    encoder = "--model.encoder", encoders["bert"]
    cli("distill", "--teacher", imported, "--text", "text.txt", *data, *encoder)
    assert spacy.load("training/student/model-best").get_pipe("ner").labels == ("LOC", "PER")
