"""Finds the family of a model. Each `ModelFamily` subclass in this package is registered."""

import json
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from .family import FAMILIES, ModelFamily


@cache
def list_families() -> list[ModelFamily]:
    """Import every module of this package, and return the families that they define."""
    for module in iter_modules([str(Path(__file__).parent)]):
        import_module(f".{module.name}", __package__)
    return FAMILIES


def get_family(config_json: str) -> ModelFamily:
    """Return the family of the model with `config_json`, or else the generic one."""
    config = json.loads(config_json)
    return next((family for family in list_families() if family.matches(config)), ModelFamily())
