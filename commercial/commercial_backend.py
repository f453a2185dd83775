"""A build backend for conll-ner without the weights that are for research use only.

It copies the rest of the checkout to a temporary directory, and runs hatchling there. The project
keeps its name, so that installing either build replaces the other, with all of its files.
"""

import shutil
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import hatchling.build
import tomlkit
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager

_ROOT = Path(__file__).resolve().parent.parent
_RESEARCH_USE = "LicenseRef-Research-Use"
_RESEARCH_PATHS = {
    _ROOT / "src/conll_ner" / name for name in ("ready_made", "open_ner", "meta.json")
}
_LOCAL_VERSION = "+commercial"


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    """Write the wheel to `wheel_directory`, and return its file name (PEP 517)."""
    output_directory = Path(wheel_directory).resolve()
    with _enter_filtered_copy():
        return str(hatchling.build.build_wheel(str(output_directory), config_settings))


def build_sdist(sdist_directory: str, config_settings: Any = None) -> str:
    """Write the sdist to `sdist_directory`, and return its file name (PEP 517)."""
    output_directory = Path(sdist_directory).resolve()
    with _enter_filtered_copy():
        return str(hatchling.build.build_sdist(str(output_directory), config_settings))


@contextmanager
def _enter_filtered_copy() -> Iterator[None]:
    """Change to a temporary project that has no file of `_RESEARCH_PATHS`."""
    settings: Any = tomlkit.parse((_ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    project, wheel = settings["project"], settings["tool"]["hatch"]["build"]["targets"]["wheel"]

    def list_excluded(directory: str, names: list[str]) -> list[str]:
        return [n for n in names if n == "__pycache__" or Path(directory, n) in _RESEARCH_PATHS]

    with TemporaryDirectory() as temporary, chdir(temporary):
        for name in ("LICENSE", project["readme"], *wheel["packages"], *wheel["force-include"]):
            if (_ROOT / name).is_dir():
                shutil.copytree(_ROOT / name, name, ignore=list_excluded)
            else:
                shutil.copyfile(_ROOT / name, name)
        project["dynamic"].remove("version")
        project["version"] = ProjectMetadata(str(_ROOT), PluginManager()).version + _LOCAL_VERSION
        licenses = project["license"].split(" AND ")
        project["license"] = " AND ".join(name for name in licenses if name != _RESEARCH_USE)
        project["license-files"] = [
            name
            for name in project["license-files"]
            if any(Path().glob(name)) and _RESEARCH_USE not in name
        ]
        Path("pyproject.toml").write_text(tomlkit.dumps(settings), encoding="utf-8")
        yield
