import os
import subprocess
import sys
from pathlib import Path

import pytest
import spacy

from conll_ner.files import list_files, stage_output
from conll_ner.runtime.errors import UserError

COLUMNS = "".join(f"Oslo B-LOC\nday{number} O\n\n" for number in range(20))
MIXTURE = '[train.a]\nfiles = ["{}"]\n[dev.b]\nfiles = ["data/dev.txt"]\n'


def snapshot_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_concurrent_writers_each_publish_their_whole_output(tmp_path):
    target = tmp_path / "out.txt"
    with stage_output(target) as first:
        first.write_text("first")
        with stage_output(target) as second:
            second.write_text("second")
        assert target.read_text() == "second"
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "first")


def test_a_failed_writer_leaves_the_target_and_other_writers_alone(tmp_path):
    (target := tmp_path / ("n" * 250)).write_text("old")
    with stage_output(target) as first:
        first.write_text("first")
        with pytest.raises(KeyboardInterrupt), stage_output(target):
            raise KeyboardInterrupt
        assert target.read_text() == "old"
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "first")


def test_the_staged_file_of_a_killed_process_is_removed_by_the_next_writer(tmp_path):
    program = (
        "import os, pathlib, sys; from conll_ner.files import stage_output\n"
        "with stage_output(pathlib.Path(sys.argv[1])) as staged: staged.touch(); os._exit(9)"
    )
    target = tmp_path / "out.txt"
    assert subprocess.run([sys.executable, "-c", program, target]).returncode == 9
    assert list(tmp_path.glob("*.partial/out.txt"))
    with stage_output(target, exclusive=True) as staged:
        staged.write_text("whole")
    assert list(tmp_path.iterdir()) == [target]


def test_a_private_file_is_private_while_and_after_it_is_replaced(tmp_path):
    (target := tmp_path / "report.html").touch(0o600)
    mode = target.stat().st_mode
    with stage_output(target) as staged:
        staged.write_text("secret")
        assert staged.stat().st_mode == mode
    assert target.stat().st_mode == mode


def test_a_named_pipe_is_not_replaced(tmp_path):
    os.mkfifo(target := tmp_path / "pipe")
    with stage_output(target) as staged:
        assert staged == target
    assert target.is_fifo()


def test_linked_directories_are_listed_once_and_ancestors_never(tmp_path):
    for name in ("root/z/a.txt", "outside/b.txt", "unrelated.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    root = tmp_path / "root"
    for name, destination in {
        "alias": "z",
        "more": "../outside",
        "up": "..",
        "z/loop": "..",
    }.items():
        (root / name).symlink_to(destination)
    assert list_files(root) == [root / "more/b.txt", root / "z/a.txt"]


@pytest.fixture
def workspace(cli):
    """A directory with a corpus, a pipeline, and links to both."""
    Path("data/train").mkdir(parents=True)
    for name in ("train/a.txt", "train/b.txt", "dev.txt", "test.txt"):
        Path("data", name).write_text(COLUMNS)
    for name in ("source.json", "conversion.txt", "labels.txt"):
        Path(name).write_text(COLUMNS)
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "LOC", "pattern": "Oslo"}])
    nlp.to_disk("rules")
    os.link("data/test.txt", "hard.txt")
    Path("alias").symlink_to("data")
    Path("linked").mkdir()
    Path("linked/dev.spacy").symlink_to("../data/train/b.txt")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("convert source.json . --split --format columns", "is an input"),
        ("convert conversion.txt . --split", "is an input"),
        ("convert data .", "source.json was not written by convert"),
        ("convert data linked", "is an input"),
        ("evaluate rules data --output hard.txt", "is an input"),
        ("evaluate rules data --report alias/dev.txt", "is an input"),
        ("evaluate rules data/train --predictions data/train/b.txt", "is an input"),
        ("evaluate rules hard.txt --train data --output data/train/a.txt", "is an input"),
        ("evaluate rules hard.txt --output labels.txt", "is an input"),
        ("evaluate rules data --output rules/meta.json", "is an input"),
        ("evaluate rules data --output data/new --report alias/new", "two outputs"),
        ("tag hard.txt --model rules -o rules/entity_ruler/patterns.jsonl", "is an input"),
        ("tag data --model rules -o hard.txt", "also an input"),
        ("ask Who? data -o alias/train/a.txt", "also an input"),
    ],
)
def test_no_command_overwrites_its_input(cli, workspace, command, message):
    before = snapshot_files()
    assert message in cli(*command.split(), fails=True)
    assert snapshot_files() == before


def test_scores_beside_the_inputs_can_be_written_again(cli, workspace):
    for _ in range(2):
        cli("evaluate", "rules", "data", "--output", "rules/s.json", "--report", "data/r.html")
    assert "LOC" in Path("rules/s.json").read_text()


def test_convert_reads_a_data_file_with_the_name_of_its_record(cli):
    Path("data").mkdir()
    records = (f'{{"tokens": ["w{number}"], "tags": ["B-X"]}}\n' for number in range(10))
    Path("data/source.json").write_text("".join(records))
    assert "train: source.json" in cli("convert", "data", "out")


def test_a_second_convert_into_one_directory_is_refused(cli, workspace):
    with stage_output(Path("out/source.json")) as staged:
        staged.touch()
        assert "Another process is writing" in cli("convert", "data", "out", fails=True)
    assert not list(Path("out").glob("*.spacy"))


def test_mix_does_not_replace_a_directory_that_holds_its_input(cli, workspace):
    Path("first.toml").write_text(MIXTURE.format("data/test.txt"))
    Path("second.toml").write_text(MIXTURE.format("mixed/train/a.spacy"))
    cli("mix", "first.toml", ".", "mixed")
    before = snapshot_files()
    assert "is an input" in cli("mix", "second.toml", ".", "mixed", fails=True)
    assert snapshot_files() == before


def test_a_write_error_names_the_target(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"Cannot write .*out"), stage_output(tmp_path / "file/out"):
        pass
