import json
from pathlib import Path

import pytest
import spacy
from spacy.tokens import DocBin

GOLD = """\
Ada B-PER
Lee I-PER
left O
Oslo B-LOC

Kim B-PER
joined O
Acme B-ORG
in O
May O
and O
Bergen B-LOC
"""
PREDICTED = {"Lee": "PER", "Oslo": "LOC", "Acme": "LOC", "May": "DATE", "Bergen": "LOC"}


@pytest.fixture
def evaluate(cli, save_ruler):
    def evaluate(entities, *options, gold=GOLD, file="gold.txt"):
        if gold:
            Path(file).write_text(gold, "utf-8")
        output = cli(
            "evaluate", save_ruler("rules", entities), file, "--output", "out.json", *options
        )
        return json.loads(Path("out.json").read_text()), output

    return evaluate


def get_counts(row):
    return row["gold"], row["found"], row["correct"]


def test_each_error_has_one_kind_and_one_confusion_cell(evaluate):
    scores, output = evaluate(PREDICTED)
    analysis = scores["analysis"]
    assert analysis["errors"] == {"missed": 1, "spurious": 1, "wrong label": 1, "wrong border": 1}
    assert analysis["confusion"] == {
        "pairs": {"LOC": {"LOC": 2}, "ORG": {"LOC": 1}},
        "gold": {"missed": {"PER": 1}, "wrong border": {"PER": 1}},
        "found": {"spurious": {"DATE": 1}, "wrong border": {"PER": 1}},
    }
    assert (get_counts(analysis["all"]), get_counts(analysis["marked"])) == ((5, 5, 2), (5, 4, 2))
    assert analysis["all"]["f"] == pytest.approx(scores["ents_f"])
    assert "The corpus has no DATE" in output
    assert "Ada" not in Path("out.json").read_text()


def test_labels_can_be_selected_and_renamed(evaluate, cli):
    scores, output = evaluate(
        {"Oslo": "GPE", "May": "DATE"}, "--rename", "GPE=LOC", "--labels", "LOC"
    )
    assert get_counts(scores["analysis"]["all"]) == (2, 1, 1)
    assert "Not scored: DATE, ORG, PER" in output
    assert scores["measured"]["model"] is None
    assert "label LOK" in cli("evaluate", "rules", "gold.txt", "--labels", "LOK", fails=True)


def test_entity_is_seen_if_training_data_has_its_text_and_label(evaluate):
    Path("train.txt").write_text("OSLO B-LOC\n\nKim B-PER\n\nBergen B-ORG\n")
    entities = evaluate(PREDICTED, "--train", "train.txt")[0]["analysis"]["names"]
    assert (get_counts(entities["seen"]), get_counts(entities["unseen"])) == ((2, 1, 1), (3, 4, 1))


def test_raw_text_is_scored_by_character_offsets(evaluate, cli):
    gold = "An O\nOslo-based B-MISC\nfirm O\n, O\nAcme B-big_firm\n"
    entities = {"Oslo": "MISC", "Acme": "big_firm"}
    assert get_counts(evaluate(entities, gold=gold)[0]["analysis"]["all"]) == (2, 1, 1)
    scores, output = evaluate(entities, "--tokens", "raw", "--predictions", "tags.txt", gold=gold)
    assert get_counts(scores["analysis"]["all"]) == (2, 2, 1)
    assert "spaCy's scorer gives F1 100.00" in output
    assert "with 2 phrases; found: 2 phrases; correct: 1." in cli("score", "tags.txt")


def test_prediction_on_unannotated_tokens_is_not_scored(evaluate):
    doc = spacy.blank("en")("Oslo and Bergen")
    doc.set_ents([doc.char_span(0, 4, "LOC")], default="missing")
    DocBin(docs=[doc]).to_disk("part.spacy")
    assert get_counts(evaluate(PREDICTED, gold=None, file="part.spacy")[0]["analysis"]["all"]) == (
        1,
        1,
        1,
    )


def test_intervals_and_the_paired_test_agree_with_the_binomial(evaluate, save_ruler):
    gold = "".join(f"w{i} B-X\n\n" for i in range(400))
    baseline = save_ruler("baseline", {f"w{i}": "X" for i in range(2, 208)})
    scores, output = evaluate({f"w{i}": "X" for i in range(200)}, "--against", baseline, gold=gold)
    assert scores["analysis"]["all"]["r_interval"] == pytest.approx([0.451, 0.549], abs=0.008)
    against = scores["against"]
    assert against["difference"] == pytest.approx(400 / 600 - 412 / 606)
    # Ten documents differ, and eight of them favor the baseline.
    assert against["p_value"] == pytest.approx(2 * (1 + 10 + 45) / 1024, abs=0.01)
    assert against["interval"][0] < against["difference"] < against["interval"][1]
    assert f"p = {against['p_value']:.4f}" in output


def test_output_cannot_replace_the_corpus(evaluate, cli):
    evaluate(PREDICTED)
    assert "is an input" in cli(
        "evaluate", "rules", "gold.txt", "--predictions", "gold.txt", fails=True
    )
    assert Path("gold.txt").read_text() == GOLD


def test_conllpp_is_reported_beside_conll2003(cli, save_ruler, shared_data):
    rules = save_ruler("rules", {"Japan": "LOC"})
    output = cli("evaluate", rules, shared_data / "conll2003", "--output", "out.json")
    scores = json.loads(Path("out.json").read_text())
    totals = [entry["analysis"]["all"]["gold"] for entry in (scores, scores["also"]["CoNLL++"])]
    assert totals == [5648, 5702]
    assert "CoNLL++: P" in output
