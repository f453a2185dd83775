"""The version of the code, and of the format in which it stores pipes."""

from .errors import DamagedFileError, UserError

__version__ = "0.2.0"

FORMAT = 2
# Part of the file names of cached teacher labels, and through them of the names of training runs.
LABEL_CACHE_FORMAT = 1


def check_format(stored: object, source: str) -> None:
    """Raise unless the parsed JSON `stored` has a format version that this release reads."""
    version = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(version, int) or version < 1:
        raise DamagedFileError(source, "it has no valid format version under the key 'format'")
    if version > FORMAT:
        raise UserError(
            f"{source} is stored in format {version}, and conll-ner {__version__} "
            f"reads formats up to {FORMAT}. Upgrade conll-ner."
        )
