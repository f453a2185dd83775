"""Maps exceptions to responses of the form {"detail": "..."}, and keeps texts out of the log."""

import logging
from collections.abc import Sequence
from traceback import format_tb
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from ...runtime.errors import UserError
from .queues import UnavailableError

_INVALID_JSON = (
    'The body is not JSON. Send an object in UTF-8, such as {"texts": ["..."]}, with '
    "Content-Type: application/json."
)
_MAX_QUOTED_KEY_LENGTH = 80
# Replacements for pydantic's messages, by error type.
_MESSAGES = {
    "too_long": "There are too many: at most {max_length:,} are allowed",
    "string_too_long": "It is too long: at most {max_length:,} characters are allowed",
}


def add_error_handlers(app: FastAPI) -> None:
    """Make `app` answer user errors with a JSON `detail`."""
    # FastAPI raises status 400 for a body that it cannot parse.
    for error_type in (UserError, UnavailableError, RequestValidationError, 400):
        app.add_exception_handler(error_type, _build_error_response)


def report_pipeline_error(error: Exception) -> Response:
    """Log the type and traceback of `error`, but not its message, which may quote a text."""
    name, frames = type(error).__name__, "".join(format_tb(error.__traceback__))
    logging.getLogger("uvicorn.error").error("The pipeline raised %s:\n%s", name, frames)
    return JSONResponse({"detail": f"The pipeline failed on one of the texts: {name}."}, 500)


async def _build_error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, UnavailableError):
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})
    detail = str(error) if isinstance(error, UserError) else _INVALID_JSON
    if isinstance(error, RequestValidationError):
        detail = _describe_first_error(error.errors())
    return JSONResponse({"detail": detail.encode(errors="backslashreplace").decode()}, 422)


def _describe_first_error(errors: Sequence[Any]) -> str:
    """Describe one validation error. FastAPI would list them all, each with its input."""
    error = errors[0]
    # `labels` is a union: a mapping fails as a list first, and its own error comes second.
    if error["loc"][1:2] == ("labels",) and len(error["loc"]) == 3 and len(errors) > 1:
        error = errors[isinstance(error["input"], dict)]
    _, *path = error["loc"]
    if error["type"] == "json_invalid" or not path:
        return _INVALID_JSON
    # A part with a bracket is pydantic's name for a member of a union.
    field = ".".join(str(part)[:_MAX_QUOTED_KEY_LENGTH] for part in path if "[" not in str(part))
    template = _MESSAGES.get(error["type"])
    return f"{field}: {template.format_map(error['ctx']) if template else error['msg']}."
