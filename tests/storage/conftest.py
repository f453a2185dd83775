import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def format_1_project(tmp_path_factory):
    """The project directory that write_format_1.py archived. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("format 1")
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), directory, filter="data")
    return directory


@pytest.fixture(scope="session")
def expected(format_1_project):
    return json.loads((format_1_project / "expected.json").read_bytes())


@pytest.fixture
def project_cli(cli, format_1_project, tmp_path):
    """The `cli` fixture, in a copy of the project."""
    shutil.copytree(format_1_project, tmp_path, dirs_exist_ok=True)
    return cli
