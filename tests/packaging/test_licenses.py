"""The license metadata and texts of pipelines' wheels."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest
import srsly
from packaging.metadata import Metadata

from conll_ner.packaging.wheel import build_wheel


def read_licensing(path):
    """Return the validated core metadata of the wheel at `path`, and its license texts."""
    with ZipFile(path) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
        metadata = Metadata.from_email(wheel.read(name), validate=True)
        directory = name.removesuffix("METADATA") + "licenses/"
        return metadata, {file: wheel.read(directory + file) for file in metadata.license_files}


@pytest.mark.parametrize(
    ("changes", "expression", "free_text", "files"),
    [
        ({}, "LicenseRef-Training-Data AND MIT", None, ["LicenseRef-Training-Data.txt"]),
        ({"license": "apache-2.0"}, "Apache-2.0 AND MIT", None, ["Apache-2.0.txt"]),
        ({"license": "Ours\nName: x"}, None, "Ours Name: x AND MIT", []),
        (
            {"license": "", "training": {"corpus": "conll2003"}},  # as release 0.1.0 wrote it
            "LicenseRef-Research-Use AND MIT",
            None,
            ["LicenseRef-Research-Use.txt"],
        ),
    ],
)
def test_a_wheel_states_the_license_of_its_weights(
    model, tmp_path, changes, expression, free_text, files
):
    directory = shutil.copytree(model, tmp_path / "model")
    meta = json.loads((directory / "meta.json").read_bytes())
    srsly.write_json(directory / "meta.json", meta | changes)
    scores = {"measured": dict.fromkeys(("model", "file", "corpus", "device"), "x")}
    metadata, texts = read_licensing(build_wheel(directory, scores, tmp_path, "ours", "1"))
    assert (metadata.license_expression, metadata.license) == (expression, free_text)
    assert list(texts) == [*files, "runtime/LICENSE"]


def test_the_wheel_of_web_has_its_notices_and_credits(cli):
    cli("package", "web-fast")
    metadata, texts = read_licensing(*Path("packages/en_conll_ner_web_fast").glob("*.whl"))
    assert metadata.license_expression == "MIT AND Apache-2.0 AND LicenseRef-WordNet-3.0"
    for notice in (b"ExplosionAI", b"Apache License", b"Princeton", b"The conll-ner authors"):
        assert any(notice in text for text in texts.values())
    for phrase in ("Wikinews contributors", "the weakest basis"):
        assert phrase in metadata.description
    assert "research use" not in metadata.description
