"""Writes format-1.tar.xz. Run it with the Python of an environment that has conll-ner 0.1.0.

All models are tiny and start from random weights. The corpus is invented.
"""

import contextlib
import json
import shutil
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import spacy
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

import conll_ner
from conll_ner.cli.main import app
from conll_ner.packaging.template import template_folder

ARCHIVE = Path(__file__).resolve().with_name("format-1.tar.xz")
SPECIAL_TOKENS = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>"}
NETWORK = {
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "max_position_embeddings": 130,
    "pad_token_id": 1,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
SENTENCES = [
    "Maria Okafor visited Berlin on Monday.",
    "Tomas Brenner joined Norvik Bank in Oslo.",
    "Maria Okafor met Ada Lindqvist in Lima.",
    "The talks ended on Friday.",
]
QUESTION = "Who visited Berlin?"
RATES = "--training.optimizer.encoder_rate 0.01 --training.optimizer.head_rate 0.01"
SCHEDULE = f"{RATES} --model.epochs 0 --training.batcher.pieces 256 --training.max_steps"
FAMILIES = {
    "bert": "--config small --encoder encoders/bert",
    "roberta": "--config small --encoder encoders/roberta --pos true --chunks true",
    "modernbert": "--config modernbert --encoder encoders/modernbert",
    "luke": "--config luke --encoder encoders/luke --components.ner.model.longest 2 "
    "--corpora.train.window 48 --training.accumulate_gradient 1",
    "bilstm-crf": "--config bilstm-crf --vectors none --components.encoder.model.hidden 8 "
    "--training.dropout 0.1 --components.encoder.model.dropout 0.1",
    "spans": "--config spans --encoder encoders/roberta --components.ner.model.longest 3",
    "open_ner": "--config open-ner --encoder encoders/qa --model.adapter none "
    "--components.open_ner.threshold 0.2",
}
COMMANDS = {
    "train": f"train {FAMILIES['bert']} {SCHEDULE} 8 --training.eval_frequency 2",
    "distill": "distill --text text.txt --teacher pipelines/roberta "
    f"--model.encoder encoders/bert {SCHEDULE} 2",
    "base": "train --base pipelines/bert --output training/base --model.epochs 0 "
    "--training.max_steps 2",
}


def run_command(command):
    app(command.split(), standalone_mode=False)


def write_corpus():
    people = ["Maria Okafor", "Tomas Brenner", "Ada Lindqvist", "Omar Haddad"]
    patterns = [
        "{PER} visited {LOC} on Monday.",
        "{PER} joined {ORG} in {LOC}.",
        "The talks ended on Friday.",
        "{ORG} met {PER} in {LOC}.",
    ]
    penn_tags = {"visited": "VBD", "joined": "VBD", "met": "VBD", "ended": "VBD", ".": "."}
    lines = []
    for person in people:
        for city in ("Berlin", "Oslo", "Lima"):
            names = {"PER": person, "LOC": city, "ORG": "Norvik Bank"}
            lines += ["-DOCSTART- -X- -X- O", ""]
            for pattern in patterns:
                for word in pattern.replace(".", " .").split():
                    if (label := word.strip("{}")) not in names:
                        lines.append(f"{word} {penn_tags.get(word, 'NN')} O O")
                        continue
                    for prefix, part in zip("BI", names[label].split(), strict=False):
                        lines.append(f"{part} NNP {prefix}-NP {prefix}-{label}")
                lines.append("")
    Path("corpus.conll").write_text("\n".join(lines), encoding="utf-8")
    Path("text.txt").write_text(" ".join(SENTENCES), encoding="utf-8")
    run_command("convert corpus.conll corpus --split")


def build_tokenizer(family):
    special_tokens = list(SPECIAL_TOKENS.values())
    if family == "bert":
        tokenizer = Tokenizer(models.WordPiece(unk_token="<unk>"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(vocab_size=120, special_tokens=special_tokens)
    else:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=340, special_tokens=special_tokens, initial_alphabet=alphabet
        )
    tokenizer.train_from_iterator([f" {sentence}" for sentence in SENTENCES], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>",
        pair="<s> $A </s> $B:1 </s>:1",
        special_tokens=[("<s>", 0), ("</s>", 2)],
    )
    roles = {f"{role}_token": token for role, token in SPECIAL_TOKENS.items()}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, model_input_names=["input_ids", "attention_mask"], **roles
    )


def write_encoder(name, family, model_class=transformers.AutoModel, **settings):
    tokenizer = build_tokenizer(family)
    if family == "luke":
        rules = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
        tokenizer = transformers.LukeTokenizer(
            vocab=rules["vocab"],
            merges=list(map(tuple, rules["merges"])),
            entity_vocab={"[PAD]": 0, "[UNK]": 1, "[MASK]": 2, "[MASK2]": 3},
        )
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), **NETWORK, **settings
    )
    torch.manual_seed(0)
    model_class.from_config(config).save_pretrained(f"encoders/{name}")
    tokenizer.save_pretrained(f"encoders/{name}")


def write_pipelines():
    for name, options in FAMILIES.items():
        run_command(f"train {options} {SCHEDULE} 60 --output scratch/{name}")
        shutil.copytree(f"scratch/{name}/model-best", f"pipelines/{name}")
    nlp = spacy.load("pipelines/open_ner")
    nlp.add_pipe("answerer", config={"model": "encoders/qa"})
    nlp.to_disk("pipelines/open_ner")
    for name in ("roberta", "open_ner"):
        Path(f"pipelines/{name}.bin").write_bytes(spacy.load(f"pipelines/{name}").to_bytes())
    run_command("evaluate pipelines/bert corpus/test.spacy --output metrics/test.json")
    run_command("package pipelines/bert --name format_1 --version 1.0.0")


def write_checkpoint():
    """Interrupt the run, as Ctrl+C does, in the step after its second checkpoint."""

    def interrupt(*_):
        if Path("training/checkpoints").exists() and any(Path("training").glob("*/*/step-*4")):
            raise KeyboardInterrupt

    hook = torch.nn.modules.module.register_module_forward_hook(interrupt)
    with hook, contextlib.suppress(BaseException):
        run_command(COMMANDS["train"])
    assert not Path("training/model-best").exists()


def write_label_caches():
    """Return the name of the run that each command starts."""
    run_names = {}
    for command, output in (("distill", "training/student"), ("base", "training/base")):
        run_command(COMMANDS[command])
        meta = json.loads(Path(output, "model-best/meta.json").read_bytes())
        run_names[command] = meta["training"]["run"]
        shutil.rmtree(f"{output}/model-best")
    return run_names


def record_predictions(name):
    nlp = spacy.load(f"pipelines/{name}")
    predictions = []
    for doc in nlp.pipe(SENTENCES):
        spans = [*doc.ents, *doc.spans.get("chunks", [])]
        if "answerer" in nlp.pipe_names:
            spans.append(nlp.get_pipe("answerer").answer(doc, QUESTION, always=True))
        predictions.append(
            {
                "spans": [[span.start_char, span.end_char, span.label_] for span in spans],
                "scores": [span._.score for span in spans],
                "tags": [token.tag_ for token in doc],
            }
        )
    return predictions


def anonymize_member(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def main():
    if conll_ner.__version__ != "0.1.0":
        sys.exit(f"Format 1 is written by conll-ner 0.1.0, not {conll_ner.__version__}.")
    with TemporaryDirectory() as directory, contextlib.chdir(directory):
        shutil.copytree(template_folder() / "configs", "configs")
        write_corpus()
        write_encoder("bert", "bert")
        write_encoder("roberta", "roberta")
        write_encoder("modernbert", "modernbert", cls_token_id=0, sep_token_id=2)
        write_encoder("luke", "luke", entity_vocab_size=4, entity_emb_size=8)
        write_encoder(
            "qa", "roberta", transformers.AutoModelForQuestionAnswering, initializer_range=0.2
        )
        write_pipelines()
        write_checkpoint()
        expected = {
            "sentences": SENTENCES,
            "question": QUESTION,
            "commands": COMMANDS,
            "run_names": write_label_caches(),
            "predictions": {name: record_predictions(name) for name in FAMILIES},
        }
        Path("expected.json").write_text(json.dumps(expected), encoding="utf-8")
        contents = "expected.json text.txt configs corpus encoders/bert metrics packages pipelines"
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for name in (*contents.split(), "training"):
                archive.add(name, filter=anonymize_member)


if __name__ == "__main__":
    main()
