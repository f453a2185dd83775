import json
import re

import pytest

from conll_ner.runtime.errors import UserError

VALID = json.dumps({"text": "Ada left", "label": [[0, 3, "PER"]]})
TAGGED = json.dumps({"tokens": ["Ada", "left"], "tags": ["B-PER", "O"]})
FILES = {
    "spans.jsonl": (
        [
            '{"text": "Kim", "label": [[0, 9, "PER"]]}',
            '{"text": "cut',
            VALID,
            "7",
            '{"text": "Kim Lee", "label": [[0, 3, "A"], [0, 7, "B"]]}',
        ],
        [1, 2, 4, 5],
    ),
    "tags.jsonl": ([TAGGED.replace(', "O"', ""), TAGGED, TAGGED.replace("B-", "B_")], [1, 3]),
    "columns.txt": (
        ["Kim B_PER", "left O", "", "Ada B-PER", "left O", "", "So O", "Oslo", "", "Li X-PER"],
        [1, 8, 10],
    ),
    "cells.csv": (
        ["Text,Spans", "Kim,see above", "Ada left,\"[(0, 3, 'PER')]\"", 'Li,"[[0, 2, "', "a,[],b"],
        [2, 4, 5],
    ),
    "rows.csv": (
        ["sentence,word,tag", "1,Ada,B-PER", "1,left,O", "2,1,500,O", "2,Kim,B-PER", '3,"a"b,O'],
        [4, 6],
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_every_invalid_record_is_listed_or_skipped(reader, name):
    lines, expected = FILES[name]
    with pytest.raises(UserError, match="--skip-invalid") as error:
        reader.read("\n".join(lines), name)
    assert re.findall(rf"{name}, line (\d+)", str(error.value)) == list(map(str, expected))
    assert reader.read_entities("\n".join(lines), name, skip_invalid=True) == [("Ada", "PER")]
    assert reader.get_note_lines("invalid record") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Ada B_PER\nleft O\n", "line 1: unknown tag"),
        ("Ada B-PER\n\n" + "Kim b-per\n\n" * 30, "30 of 31 rows are invalid"),
        (f"[{VALID},\n{VALID}\n{VALID}]", "not JSON"),
    ],
)
def test_a_file_that_is_wrong_throughout_is_never_skipped(reader, content, message):
    with pytest.raises(UserError, match=message):
        reader.read(content, skip_invalid=True)


def test_one_run_lists_the_errors_of_all_splits(cli, tmp_path):
    (data := tmp_path / "in").mkdir()
    for split in ("train", "dev", "test"):
        (data / f"{split}.txt").write_text("Ada B-PER\nleft O\n\nKim B_PER\n")
    assert cli("convert", data, "out", fails=True).count("line 4: unknown tag") == 3
    assert not (tmp_path / "out").exists()
    assert "Skipped an invalid record (3)" in cli("convert", data, "out", "--skip-invalid")
