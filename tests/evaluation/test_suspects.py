import json
from pathlib import Path

import srsly


def write_corpus(*annotated_texts):
    """Each argument is a text, followed by a name and its label for each entity."""
    records = [
        {"text": text, "label": [[text.index(n), text.index(n) + len(n), x] for n, x in entities]}
        for text, *entities in annotated_texts
    ]
    srsly.write_jsonl("gold.jsonl", records)


def evaluate(cli, *arguments):
    output = cli("evaluate", arguments[0], "gold.jsonl", *arguments[1:], "--output", "scores.json")
    content = Path("scores.json").read_text()
    assert "Oslo" not in content
    return output, json.loads(content)["analysis"]["suspects"]


def test_each_kind_of_wrong_annotation_is_found_under_renamed_labels(cli):
    text = "The talks in Germany ended on Friday, Peter Smith said."
    place, person = ("Germany", "PLACE"), ("Peter Smith", "PER")
    write_corpus(
        (f"{text} 1", place, person),
        (f"{text} 2", ("Germany", "PER"), person),
        (f"{text} 3", person),
        (f"{text} 4", place, ("Smith", "PER")),
        (f"{text} 5", place, person, ("ended", "PLACE")),
        *((f"{text} {i}", place, person, ("Friday", "DATE")) for i in range(6, 9)),
    )
    output, suspects = evaluate(cli, "conll_ner", "--rename", "LOC=PLACE")
    assert sorted(suspect["document"] for suspect in suspects) == [2, 3, 4, 5]
    evidence = [suspect["evidence"] for suspect in suspects]
    assert evidence == sorted(evidence, reverse=True) and evidence[-1] > 3
    assert "Document 2 has [Germany PER]; predicted: [Germany PLACE]" in output
    assert "Document 5 has [ended PLACE]; predicted: no entity" in output


def test_without_scores_the_consistency_of_the_corpus_decides(cli, save_ruler):
    write_corpus(
        *((f"Oslo {i}", ("Oslo", "LOC")) for i in range(3)),
        ("Oslo again", ("Oslo", "LCO")),
        *((f"Ada {i}", ("Ada", "PER")) for i in range(3)),
        ("Lee in Oslo now", ("Lee", "PER")),
        ("UN and Lee", ("Lee", "PER")),
    )
    rules = save_ruler("rules", {"Oslo": "LOC", "Ada": "LOC", "Lee": "PER", "UN": "ORG"})
    _, (misspelled, missing) = evaluate(cli, rules)
    assert (misspelled["document"], misspelled["gold"][0]["label"]) == (4, "LCO")
    assert (missing["gold"], missing["predicted"]) == (
        [],
        [{"start": 7, "end": 11, "label": "LOC"}],
    )
