import gc
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path

import pytest
import spacy
import torch
import transformers
from filelock import FileLock
from huggingface_hub import hf_hub_download
from hypothesis import settings
from spacy.training import Corpus
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from conll_ner.cli.main import main
from conll_ner.corpus import sources
from conll_ner.corpus.convert import convert_corpus
from conll_ner.export import pipeline as checked
from conll_ner.runtime.prompts.base_model import DEFAULT_MODEL

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Or each process in a clean environment would compile torch and spaCy anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

ROOT = Path(__file__).parent.parent
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
TINY = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 96,
}


def pytest_collection_modifyitems(items):
    """The slow ones first, so that one worker runs them while the other runs the rest."""
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


@pytest.fixture(scope="session", autouse=True)
def fast_garbage_collection(build_once):
    """Stop scanning the imported libraries' objects, which is a quarter of a subprocess's time."""
    code = "import atexit, gc; gc.set_threshold(100_000); atexit.register(gc.freeze)"
    directory = build_once("site", lambda path: (path / "sitecustomize.py").write_text(code))
    gc.collect()
    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
        yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """Return a function that calls `build` on the new directory `name`, once for all workers."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def build_once(name, build):
        with FileLock(shared / f"{name}.lock"):
            if not (marker := shared / f"{name}.done").exists():
                (shared / name).mkdir()
                build(shared / name)
                marker.touch()
        return shared / name

    return build_once


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def shared_data():
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public corpora are not beside the checkout")
    return directory


@pytest.fixture(scope="session", autouse=True)
def no_corpus_variable():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(sources.DIRECTORY_VARIABLE, raising=False)
        yield


def build_tokenizer(family):
    if family == "bert":
        tokenizer = Tokenizer(models.WordPiece(unk_token="<unk>"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(vocab_size=1500, special_tokens=SPECIAL)
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=2500, special_tokens=SPECIAL, initial_alphabet=alphabet
        )
    lines = (ROOT / "assets/sample/train.conll").read_text(encoding="utf-8").splitlines()
    tokenizer.train_from_iterator((" " + line.split()[0] for line in lines if line), trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>",
        pair="<s> $A </s> $B:1 </s>:1",
        special_tokens=[("<s>", 0), ("</s>", 2)],
    )
    names = dict(zip(["bos_token", "pad_token", "eos_token", "unk_token"], SPECIAL, strict=True))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, model_max_length=512, **names
    )


@pytest.fixture(scope="session")
def encoders(build_once):
    """A tiny random encoder of each family, in directories with a space in their names."""

    def save_encoder(family, directory):
        tokenizer = build_tokenizer(family)
        ids = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
        if family == "modernbert":
            ids |= {"cls_token_id": 0, "sep_token_id": 2}
        config = transformers.AutoConfig.for_model(
            family, vocab_size=len(tokenizer), max_position_embeddings=514, **TINY, **ids
        )
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(directory)
        tokenizer.save_pretrained(directory)

    families = ("roberta", "bert", "modernbert")
    return {name: build_once(f"tiny {name}0", partial(save_encoder, name)) for name in families}


@pytest.fixture(scope="session")
def qa_models(encoders, tmp_path_factory):
    """Tiny random QA models. The last two have no graph."""
    directories = {}
    for family in ("roberta", "bert", "distilbert", "electra", "modernbert"):
        directory = directories[family] = tmp_path_factory.mktemp(f"tiny qa {family}")
        inputs = ["input_ids", "attention_mask"] + ["token_type_ids"] * (
            family in ("bert", "electra")
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            encoders.get(family, encoders["bert"]), model_input_names=inputs
        )
        feed_forward_size = {"hidden_dim" if family == "distilbert" else "intermediate_size": 96}
        ids = dict.fromkeys(("bos_token_id", "cls_token_id"), 0) | {"pad_token_id": 1}
        ids |= dict.fromkeys(("eos_token_id", "sep_token_id"), 2)
        config = transformers.AutoConfig.for_model(
            family,
            vocab_size=len(tokenizer),
            max_position_embeddings=514,
            initializer_range=0.2,
            **{k: v for k, v in TINY.items() if k != "intermediate_size"} | feed_forward_size | ids,
        )
        torch.manual_seed(0)
        transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained(directory)
        tokenizer.save_pretrained(directory)
    return directories


@pytest.fixture(scope="session")
def real_qa_model():
    try:
        hf_hub_download(DEFAULT_MODEL, "config.json")
    except OSError:
        pytest.skip("the Hugging Face Hub cannot be reached")


@pytest.fixture(scope="session")
def presidio(tmp_path_factory):
    """The locked Presidio, on this process's path only, where spaCy does not find its plugin."""
    directory, uv = tmp_path_factory.mktemp("presidio"), [sys.executable, "-m", "uv", "--quiet"]
    export = [*uv, "export", "--frozen", "--only-group", "presidio"]
    install = [*uv, "pip", "install", "--no-deps", "--target", directory, "-r", "-"]
    requirements = subprocess.check_output(export, cwd=ROOT)
    subprocess.run(install, input=requirements, cwd=directory, check=True)
    sys.path.append(str(directory))
    return import_module("presidio_analyzer")


@pytest.fixture(scope="session")
def luke(tmp_path_factory):
    """A tiny random LUKE, with LUKE's own tokenizer."""
    directory = tmp_path_factory.mktemp("tiny luke")
    rules = json.loads(build_tokenizer("roberta").backend_tokenizer.to_str())["model"]
    tokenizer = transformers.LukeTokenizer(
        vocab=rules["vocab"],
        merges=list(map(tuple, rules["merges"])),
        entity_vocab={"[PAD]": 0, "[UNK]": 1, "[MASK]": 2, "[MASK2]": 3, "Oslo": 4},
    )
    config = transformers.LukeConfig(
        vocab_size=len(tokenizer),
        entity_vocab_size=5,
        entity_emb_size=16,
        max_position_embeddings=514,
        **TINY | {"num_hidden_layers": 1},
    )
    torch.manual_seed(0)
    transformers.LukeModel(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def japanese(tmp_path_factory):
    """Invented sentences with offsets, in stockmark's form. `日` is half of a Sudachi token."""
    people = ["山田太郎", "佐藤花子", "鈴木一郎", "高橋美咲", "田中健", "伊藤さくら"]
    locations = ["東京", "大阪", "北海道", "京都", "ニューヨーク", "福岡"]
    patterns = ["{0}は昨日{1}を訪れた。", "{1}に住む{0}が本を書いた。", "{0}さんは{1}で生まれた。"]
    records = []
    for person, location, pattern in product(
        people, locations, [*patterns, "{1}から{0}が訪日した。"]
    ):
        text = pattern.format(person, location)
        annotations = [(person, "人名"), (location, "地名"), *[("日", "地名")] * ("訪日" in text)]
        entities = [
            {"name": name, "span": [text.index(name), text.index(name) + len(name)], "type": label}
            for name, label in annotations
        ]
        records.append({"curid": str(len(records)), "text": text, "entities": entities})
    path = tmp_path_factory.mktemp("japanese") / "ner.json"
    path.write_text(json.dumps(records, ensure_ascii=False), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def corpus(build_once):
    """The sample, as DocBins."""
    source = sources.require_corpus("sample", ROOT / "assets")
    return build_once("sample corpus", partial(convert_corpus, source))


@pytest.fixture(scope="session")
def articles(corpus):
    docs = spacy.tokens.DocBin().from_disk(corpus / "test.spacy").get_docs(spacy.vocab.Vocab())
    return [doc.text.replace(" \n ", " ") for doc in docs][:8]


@pytest.fixture(scope="session")
def overrides(encoders, corpus):
    """Settings that make any config train the tiny encoder on the sample."""
    return [
        *(
            "--model.encoder",
            str(encoders["roberta"]),
            "--training.optimizer.encoder_rate",
            "0.003",
        ),
        *("--paths.train", str(corpus / "train.spacy"), "--paths.dev", str(corpus / "dev.spacy")),
    ]


@pytest.fixture(scope="session")
def run():
    """Run `python -m ...` in a subprocess, and return what it printed."""

    def run(*arguments, python=sys.executable, status=0, env=None, **options):
        process = subprocess.run(
            [python, "-m", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=os.environ | {"PYTHONUTF8": "1"} | (env or {}),
            **options,
        )
        assert process.returncode == status, process.stdout
        return process.stdout

    return run


@pytest.fixture
def single_thread(monkeypatch):
    """For tests whose processes would only contend with the other workers for the cores."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run `conll-ner` in this process, in an empty directory. Returns its output, or its error."""
    monkeypatch.chdir(tmp_path)

    def cli(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["conll-ner", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr().out
        assert bool(exit_info.value.code) == fails, (exit_info.value.code, output)
        return str(exit_info.value.code) if fails else output

    return cli


@pytest.fixture(scope="session")
def model(build_once, overrides, run, corpus):
    """The directory of a tiny pipeline that is trained on the sample, exported in int8."""
    return build_once("tiny model", partial(train_model, overrides, run, corpus)) / "model-best"


def train_model(overrides, run, corpus, output):
    run(
        "conll_ner",
        "train",
        "--config",
        "small",
        "--output",
        output,
        *overrides,
        *("--model.epochs", 12, "--pos", "true", "--chunks", "true"),
        *("--components.tagger.loss_weight", 0.5, "--components.chunker.loss_weight", 0.5),
    )
    nlp = spacy.load(output / "model-best")
    shim = nlp.get_pipe("encoder").shim
    if not shim.export.int8_weights:  # on a tiny dev split, one entity can fail the int8 check
        shim.load_artifact(replace(shim.export, graphs={}))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(checked, "MAX_SCORE_LOSS", 0.02)
            checked.export_encoders(nlp, list(Corpus(corpus / "dev.spacy")(nlp)))
        nlp.to_disk(output / "model-best")


@pytest.fixture
def nlp(model):
    return spacy.load(model)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # GPU machines run test_cuda.py without it

    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("there is no Chromium or Chrome on PATH")
    browser_flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=browser_flags)
