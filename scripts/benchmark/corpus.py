"""Times `convert` and `score` against `spacy convert` and conlleval."""

import csv
import subprocess
import sys
from functools import partial
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import srsly
from typer import Argument

from conll_ner.corpus.articles import Article, Sentence
from conll_ner.corpus.formats import read_articles

from .table import Table
from .texts import Size, render_article
from .timing import time_task

CLI = [sys.executable, "-m", "conll_ner"]
COMMANDS = {
    "`convert`, columns": [*CLI, "convert", "a.conll", "."],
    "`spacy convert`, columns": [sys.executable, "-m", "spacy", "convert", "a.conll", "."],
    "`convert`, CSV": [*CLI, "convert", "a.csv", "."],
    "`convert`, tokens in JSONL": [*CLI, "convert", "tokens.jsonl", "."],
    "`convert`, offsets in JSONL": [*CLI, "convert", "offsets.jsonl", "."],
    "`score`": [*CLI, "score"],
}
# A child's peak memory starts at its parent's size, so a small process launches each command.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdin=open("tags.txt"), stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open("peak.txt", "w"))
"""


def get_rows(sentence: Sentence) -> list[tuple[str, str, str]]:
    """Return the word, POS tag and IOB2 tag of each token of `sentence`."""
    tags = ["O"] * len(sentence.words)
    for start, end, label in sentence.entities or []:
        tags[start:end] = [f"B-{label}", *[f"I-{label}"] * (end - start - 1)]
    return list(zip(sentence.words, sentence.pos or [], tags, strict=True))


def write_inputs(articles: list[Article], directory: Path) -> None:
    """Write `articles` into `directory`, in each format that `COMMANDS` reads."""
    sentences, column_lines, tag_lines = [], [], []
    for article in articles:
        column_lines.append("-DOCSTART- -X- O O\n")
        for rows in map(get_rows, article):
            sentences.append(rows)
            column_lines += [*map(" ".join, rows), ""]
            tag_lines += [*(f"{word} {tag} {tag}" for word, _, tag in rows), ""]
    (directory / "a.conll").write_text("\n".join(column_lines), encoding="utf-8")
    (directory / "tags.txt").write_text("\n".join(tag_lines), encoding="utf-8")
    with (directory / "a.csv").open("w", encoding="utf-8", newline="") as file:
        numbered = ((i, *row) for i, rows in enumerate(sentences) for row in rows)
        csv.writer(file).writerows([("sentence", "word", "pos", "tag"), *numbered])
    tokens = ({"tokens": [r[0] for r in s], "ner_tags": [r[2] for r in s]} for s in sentences)
    srsly.write_jsonl(directory / "tokens.jsonl", tokens)
    texts = ({"text": t, "label": sorted(spans)} for t, spans in map(render_article, articles))
    srsly.write_jsonl(directory / "offsets.jsonl", texts)


def time_corpus_commands(
    corpus: Annotated[Path, Argument(help="The directory of CoNLL-2003's three files.")],
    conlleval: Annotated[Path | None, Argument(help="The Perl script, to compare with.")] = None,
    size: Size = 1,
) -> None:
    """Time `convert` and `score` on CoNLL-2003, and on ten copies of it. Requires Linux."""
    articles = [a for n in ("train", "testa", "testb") for a in read_articles(corpus / f"eng.{n}")]
    perl = {"conlleval, in Perl": ["perl", str(conlleval.resolve())]} if conlleval else {}
    table = Table("Command")
    for column, copies in (("Once", 1), ("Ten copies", 10)):
        with TemporaryDirectory() as directory:
            write_inputs(articles[: ceil(size * len(articles))] * copies, Path(directory))
            for name, command in (COMMANDS | perl).items():
                launcher = [sys.executable, "-c", LAUNCHER, *command]
                seconds = time_task(partial(subprocess.check_call, launcher, cwd=directory))
                megabytes = int(Path(directory, "peak.txt").read_text()) * 1024 / 1e6
                table.add_cells(name, {column: f"{seconds:.1f} s, {megabytes:,.0f} MB"})
    print(table)
