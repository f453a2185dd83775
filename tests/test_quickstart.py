"""scripts/quickstart.py with the real uv, in a project whose packages are empty local wheels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin
from wheel.wheelfile import WheelFile

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or bool(shutil.which("nvidia-smi")),
    reason="only Linux without a GPU has a choice of torch builds",
)

PYPROJECT = """
[project]
name = "example"
version = "1"
requires-python = ">=3.12"

[dependency-groups]
dev = ["pytest", "torch"]

[tool.uv]
default-groups = []
"""


def write_wheel(directory, name, version, requirement=None):
    info = f"{name}-{version}.dist-info"
    requires = f"Requires-Dist: {requirement}\n" if requirement else ""
    with WheelFile(directory / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "def main():\n    print('tests ran')\n")
        wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(
            f"{info}/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        )


@pytest.fixture
def run_quickstart(root, tmp_path):
    """Return a function that runs `quickstart.py test`, and returns the installed packages."""
    wheels = tmp_path / "wheels"
    for directory in (wheels, tmp_path / "scripts"):
        directory.mkdir()
    shutil.copy(root / "scripts/quickstart.py", tmp_path / "scripts")
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    write_wheel(wheels, "pytest", "1")
    write_wheel(wheels, "nvidia_cublas", "1")
    write_wheel(wheels, "torch", "2", "nvidia-cublas")
    environment = os.environ | {
        "PATH": f"{Path(find_uv_bin()).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": "",
        "UV_PYTHON": sys.executable,
        "UV_OFFLINE": "1",
        "UV_CACHE_DIR": str(tmp_path / "cache"),
        "UV_FIND_LINKS": str(wheels),
    }
    subprocess.check_call([find_uv_bin(), "lock", "--no-index"], cwd=tmp_path, env=environment)

    def run_quickstart():
        command = [sys.executable, tmp_path / "scripts/quickstart.py", "test"]
        assert "tests ran" in subprocess.check_output(command, env=environment, text=True)
        return {path.stem for path in tmp_path.glob(".venv/lib/*/site-packages/*.dist-info")}

    return run_quickstart


def test_the_cpu_build_is_installed_without_cuda(run_quickstart, tmp_path):
    write_wheel(tmp_path / "wheels", "torch", "2+cpu")
    assert run_quickstart() == run_quickstart() == {"pytest-1", "torch-2+cpu"}


def test_the_locked_build_is_installed_where_no_index_has_a_cpu_build(run_quickstart):
    assert run_quickstart() == {"pytest-1", "torch-2", "nvidia_cublas-1"}


@pytest.mark.parametrize("lost", ["bin", "pyvenv.cfg", "lib"])
def test_a_half_built_environment_is_repaired(run_quickstart, tmp_path, lost):
    expected = run_quickstart()
    (tmp_path / ".venv" / lost).rename(tmp_path / "lost")
    assert run_quickstart() == expected
