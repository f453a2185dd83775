"""Checks that an optional dependency group is installed."""

from importlib.metadata import version
from importlib.util import find_spec

from .runtime.errors import UserError

_MODULES = {
    "train": ("torch", "peft", "filelock"),
    "parquet": ("pyarrow",),
    "ray": ("ray", "pyarrow", "pandas"),
    "serve": ("fastapi", "fastapi_offline", "uvicorn"),
}


def require_extra(extra: str, subject: str = "This command") -> None:
    """Raise if a module of `extra` is missing. `subject` names what needs it."""
    if missing := [module for module in _MODULES[extra] if find_spec(module) is None]:
        # The root of the checkout would add the research-only weights.
        directory = "./commercial" if version("conll-ner").endswith("+commercial") else "."
        raise UserError(
            f"{subject} needs {', '.join(missing)}. Install conll-ner with its '{extra}' extra: "
            f'in a checkout, pip install "{directory}[{extra}]".'
        )
