"""`conll-ner package` keeps earlier wheels and its input."""

from pathlib import Path

from packaging.version import Version

from conll_ner.files import compute_digest
from conll_ner.packaging.versions import archive_earlier_wheels

PACKAGE = ("package", "pipelines/bert", "out")


def change_model(cli):
    config = Path("pipelines/bert/config.cfg")
    config.write_text(config.read_text().replace("threshold = 0.0", "threshold = 0.1"))
    cli("evaluate", "pipelines/bert", "corpus/test.spacy", "--output", "metrics/test.json")


def test_each_wheel_is_kept_and_the_documented_pattern_matches_the_last(project_cli):
    project_cli(*PACKAGE)
    (first,) = Path("out/en_conll_ner").glob("en_conll_ner-*.whl")
    content = first.read_bytes()
    change_model(project_cli)
    project_cli(*PACKAGE)
    (second,) = Path("out/en_conll_ner").glob("en_conll_ner-*.whl")
    (archived,) = Path("out/en_conll_ner/earlier").rglob("*.whl")
    assert second != first
    assert (archived.name, archived.read_bytes()) == (first.name, content)


def test_a_given_version_stays_in_place_and_is_never_replaced(project_cli):
    for version in ("1.0.0", "1.1.0"):
        project_cli(*PACKAGE, "--version", version)
    wheels = sorted(Path("out/en_conll_ner").glob("*.whl"))
    assert [wheel.name.split("-")[1] for wheel in wheels] == ["1.0.0", "1.1.0"]
    before = compute_digest(Path("out"))
    change_model(project_cli)
    assert "another --version" in project_cli(*PACKAGE, "--version", "1.0.0", fails=True)
    assert compute_digest(Path("out")) == before


def test_building_the_same_wheel_again_succeeds(cli):
    for _ in range(2):
        cli("package", "conll_ner", "--version", "1.0.0")
    assert len(list(Path("packages").rglob("*.whl"))) == 1


def test_an_output_inside_the_model_is_refused(project_cli):
    model = Path("pipelines/bert").rename("pipelines/en_conll_ner")
    before = compute_digest(model)
    for output in (model, model.parent, model / "ner/../wheels"):
        assert "inside the input" in project_cli("package", model, output, fails=True)
    assert compute_digest(model) == before


def test_a_generated_version_is_recognized_after_normalization(tmp_path):
    earlier, current = (
        tmp_path / f"en_x-{Version(version)}-py3-none-any.whl"
        for version in ("0.2.0+08882420", "0.2.0+e0a22c61")
    )
    for wheel in (earlier, current):
        wheel.write_text(wheel.name)
    archive_earlier_wheels(current)
    assert [*tmp_path.glob("*.whl")] == [current]
    assert [wheel.name for wheel in tmp_path.glob("earlier/*/*.whl")] == [earlier.name]
