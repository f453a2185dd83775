"""Tells the name of a repository on the Hub from a path."""

import os
import re

_REPOSITORY = re.compile(r"(?P<owner>\w[\w.-]*)/(?P<name>\w[\w.-]*)(?P<revision>@\S+)?", re.ASCII)
_TRAINING_OUTPUTS = ("model-best", "model-last")


def is_hub_name(name: str) -> bool:
    """Return whether `name` is OWNER/NAME[@REVISION], and not a mistyped or missing path.

    Otherwise `training/model-best` would load a stranger's pipeline until training has finished.
    """
    if not (match := _REPOSITORY.fullmatch(name)) or os.path.exists(name):  # noqa: PTH110
        return False
    is_path = os.path.isdir(match["owner"]) or match["name"] in _TRAINING_OUTPUTS  # noqa: PTH112
    return bool(match["revision"]) or not is_path
