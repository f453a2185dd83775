from pathlib import Path


def test_init_adds_to_a_directory_and_can_be_repeated(cli):
    Path("notes.txt").write_text("mine")
    Path(".gitignore").write_text("mine")
    for _ in range(2):
        cli("init", ".")
    assert Path("notes.txt").read_text() == Path(".gitignore").read_text() == "mine"
    assert "Corpus: sample" in cli("fetch", "sample")


def test_init_never_overwrites(cli):
    Path("configs").mkdir()
    Path("configs/small.cfg").write_text("mine")
    assert "nothing was written" in cli("init", ".", fails=True)
    assert sorted(path.name for path in Path().rglob("*")) == ["configs", "small.cfg"]
