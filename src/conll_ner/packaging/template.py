"""Copies the project template, for `conll-ner init`."""

import shutil
from pathlib import Path

from ..files import list_files, stage_output
from ..runtime.errors import UserError

# pyproject.toml puts the same list into the distribution.
_CONTENTS = ("project.yml", ".gitignore", "configs", "assets/sample")


def get_template_directory() -> Path:
    """Return the template in the installed package or, in an editable install, the checkout."""
    package = Path(__file__).parent.parent
    return package / "template" if (package / "template").is_dir() else package.parent.parent


def write_project(directory: Path) -> None:
    """Add the project's files to `directory`, and overwrite none."""
    template = get_template_directory()
    copies = {
        directory / source.relative_to(template): source
        for name in _CONTENTS
        for source in list_files(template / name)
    }
    for target, source in copies.items():
        is_checked = target.exists() and target.name != ".gitignore"
        if is_checked and target.read_bytes() != source.read_bytes():
            raise UserError(
                f"{target} exists and differs from the template, so nothing was written. "
                "Move it, or give another directory."
            )
    for target, source in copies.items():
        if not target.exists():
            with stage_output(target) as staged:
                shutil.copyfile(source, staged)
