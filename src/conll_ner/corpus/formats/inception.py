"""The project export of INCEpTION and WebAnno: its files, and whether each is finished."""

import re
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ...runtime.errors import UserError
from ..input_file import describe_validation_error
from ..standoff.annotation import Status

_ANNOTATION_DIRECTORY, _CURATION_DIRECTORY = "annotation", "curation"
_CURATION_USER, _INITIAL_USER = "CURATION_USER", "INITIAL_CAS"
_STATUS_BY_STATE = {
    "FINISHED": Status.SUBMITTED,
    "CURATION_FINISHED": Status.GROUND_TRUTH,
    "IGNORE": Status.UNCONFIRMED,
}


class _Document(BaseModel):
    name: str
    user: str = _CURATION_USER  # the state of a source document is that of its curation
    state: str | None = None


class _Project(BaseModel):
    source_documents: list[_Document] | None = None
    annotation_documents: list[_Document] | None = None


def find_project_file(directory: Path) -> Path | None:
    """Return the file that describes the project, if `directory` is an unpacked export."""
    return min(directory.glob("exportedproject*.json"), default=None)


def find_parent_project_file(path: Path) -> Path | None:
    """Return the project file of the export that has the annotations `path`, if there is one."""
    directory = path.absolute().parent.parent
    is_inside = directory.name in (_ANNOTATION_DIRECTORY, _CURATION_DIRECTORY)
    return find_project_file(directory.parent) if is_inside else None


def list_annotation_files(directory: Path) -> list[Path]:
    """Return each user's file of each document in the export at `directory`."""
    names = (_ANNOTATION_DIRECTORY, _CURATION_DIRECTORY)
    if not (files := sorted(f for name in names for f in directory.glob(f"{name}/*/[!.]*.tsv"))):
        raise UserError(f"{directory} has no TSV files. Export the project as WebAnno TSV 3.")
    return files


def find_status(path: Path, has_spans: bool) -> Status:
    """Return the status of the annotations in `path`, from the project file or else its name."""
    if path.stem.startswith(_INITIAL_USER):
        return Status.PREDICTED if has_spans else Status.UNCONFIRMED
    is_curation = path.stem.startswith(_CURATION_USER)
    default = Status.GROUND_TRUTH if is_curation else Status.SUBMITTED
    if project_file := find_parent_project_file(path):
        is_curation |= path.absolute().parent.parent.name == _CURATION_DIRECTORY
        all_states = _read_states(project_file, project_file.stat().st_mtime_ns)
        states = all_states.get(path.absolute().parent.name, {})
        user = _CURATION_USER if is_curation else _find_user(path.stem, list(states))
        if state := states.get(user):
            if state in _STATUS_BY_STATE:
                return _STATUS_BY_STATE[state]
            default = Status.UNFINISHED
    return default if has_spans else Status.UNCONFIRMED


def _find_user(stem: str, users: list[str]) -> str:
    """Some releases pad the user's name to 3 characters, and append a random number to it."""
    matches = (user for user in users if re.fullmatch(rf"{re.escape(user)}(_*\d{{10,}})?", stem))
    return max(matches, key=len, default="")


@lru_cache(maxsize=1)
def _read_states(path: Path, modification_time: int) -> dict[str, dict[str, str | None]]:
    """Return the states by document and user. `modification_time` only keys the cache."""
    try:
        project = _Project.model_validate_json(path.read_bytes())
    except ValidationError as error:
        problem = f"{path} is not a project file ({describe_validation_error(error)})"
        raise UserError(f"{problem}. Export the project again.") from error
    states: dict[str, dict[str, str | None]] = {}
    # A source document comes last, to replace any annotation document of the curator.
    for document in [*(project.annotation_documents or []), *(project.source_documents or [])]:
        states.setdefault(document.name, {})[document.user] = document.state
    return states
