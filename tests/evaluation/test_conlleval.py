import io
import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from conll_ner.evaluation.conlleval import count_chunks

CLEAN = """\
Ada B-PER B-PER
Lee I-PER I-PER
Köln B-Straße B-PER

Oslo I-LOC B-LOC
is O O
"""
REPORT = """\
processed 5 tokens with 3 phrases; found: 3 phrases; correct: 2.
accuracy:  60.00%; precision:  66.67%; recall:  66.67%; FB1:  66.67
              LOC: precision: 100.00%; recall: 100.00%; FB1: 100.00  1
              PER: precision:  50.00%; recall: 100.00%; FB1:  66.67  2
          Straße: precision:   0.00%; recall:   0.00%; FB1:   0.00  0
"""


@pytest.fixture
def score(cli):
    def score(content, *options, **keywords):
        Path("tags.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli("score", "tags.txt", *options, **keywords)

    return score


def test_shared_task_example_matches_byte_for_byte(cli, shared_data):
    directory = shared_data / "conlleval"
    assert (
        cli("score", directory / "output.txt").encode() == (directory / "result.txt").read_bytes()
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, []),
        ("\ufeff" + CLEAN.replace("\n", " \r\n").strip(), []),
        (CLEAN.replace(" ", "\t"), []),
        (CLEAN.replace(" ", "\t"), ["-d", r"\t"]),
        (CLEAN.replace(" ", "|"), ["-d", "|"]),
        (CLEAN.replace("\n\n", "\n-X- O O\n\n\n"), []),
        (CLEAN.replace(" O", " none"), ["-o", "none"]),
    ],
)
def test_delimiters_and_line_endings_do_not_change_the_report(score, content, options):
    assert score(content, *options) == REPORT


def test_standard_input_is_read(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert cli("score") == REPORT


def test_raw_tags_and_latex_table(score):
    assert score("a NN NN\nb NN NN\nc - VB\n", "-r", "-o", "-", "-l").splitlines() == [
        r"        & Precision &  Recall  & F$_{\beta=1} \\\hline",
        r"NN      &  100.00\% & 100.00\% & 100.00 \\",
        r"VB      &    0.00\% &   0.00\% &   0.00 \\\hline",
        r"Overall &   66.67\% & 100.00\% &  80.00 \\\hline",
    ]


def test_json_has_counts_and_metrics(score):
    data = json.loads(score(CLEAN, "--json"))
    assert (data["tokens"], data["accuracy"], data["correct"]) == (5, 0.6, 2)
    assert data["labels"]["PER"] == pytest.approx(
        {"gold": 1, "found": 2, "correct": 1, "p": 0.5, "r": 1, "f": 2 / 3}
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("Lee I-PER", "Lee"), "tags.txt, line 2: 2 field(s), where 3"),
        (CLEAN.replace(" ", ","), "give it with -d"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_invalid_input_error_names_the_cause(score, content, message):
    assert message in score(content, fails=True)


@pytest.mark.parametrize("prefixes", ["BI", "IE", "BIES"])
@given(data=st.data())
def test_counts_match_seqeval_for_valid_and_invalid_tags(prefixes, data):
    tag = st.sampled_from(["O", *(f"{prefix}-{x}" for prefix in prefixes for x in ("A", "b-c"))])
    pairs = [(f"{prefixes[-1]}-A",) * 2, *data.draw(st.lists(st.tuples(tag, tag)))]
    content = "".join(f"w {gold} {predicted}\n" for gold, predicted in pairs).encode()
    gold, predicted = (set(get_entities(list(column))) for column in zip(*pairs, strict=True))
    counts = count_chunks(content, "", None, False, "O").get_counts()
    assert counts == (len(gold), len(predicted), len(gold & predicted))
