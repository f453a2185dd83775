"""Defines the routes of the HTTP server."""

import asyncio
import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from ...corpus.limits import check_text
from ...runtime.errors import UserError
from ...runtime.prompts.labels import validate_labels
from ...runtime.version import __version__
from ..annotator import Query
from ..results import describe_label
from .bodies import LimitedJsonRoute, build_results_response, run_without_blocking
from .errors import add_error_handlers, report_pipeline_error
from .queues import Job, RequestQueue, RequestQueues, UnavailableError
from .schemas import (
    MAX_BODY_BYTES,
    MAX_PROMPT_COST,
    MAX_TEXT_COST,
    AnswersRequest,
    AnswersResponse,
    EntitiesRequest,
    EntitiesResponse,
    ErrorResponse,
    Health,
    LabelsResponse,
)

_PAGE_DIRECTORY = Path(__file__).with_name("page")
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; form-action 'none'"}
# On Windows, `mimetypes` reads the registry, which often maps .js to text/plain. A browser refuses
# a module or a style sheet of the wrong type.
_MIME_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorResponse, "description": description}
    for status, description in {
        408: "The request arrived too slowly.",
        413: f"The body has more than {MAX_BODY_BYTES:,} bytes.",
        422: "The request is malformed, or exceeds a limit.",
        503: "The queue is full, a download failed, or the server is shutting down.",
    }.items()
}
_DISCONNECT_POLL_SECONDS = 0.5


def create_app(queues: RequestQueues) -> FastAPI:
    """Return the application, which submits its jobs to `queues`."""
    for extension, mime_type in _MIME_TYPES.items():
        mimetypes.add_type(mime_type, extension)
    app = FastAPIOffline(
        title="conll-ner",
        version=__version__,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"logs": False},  # the logs would contain users' texts
    )
    app.router.route_class = LimitedJsonRoute
    add_error_handlers(app)
    app.mount("/page", StaticFiles(directory=_PAGE_DIRECTORY))

    @app.get("/", include_in_schema=False)
    async def get_page() -> Response:
        return FileResponse(_PAGE_DIRECTORY / "index.html", headers=_PAGE_HEADERS)

    # `name` determines the operation ID, from which generated clients name their methods.
    @app.post(
        "/entities", name="entities", response_model=EntitiesResponse, responses=_ERROR_RESPONSES
    )
    async def find_entities(body: EntitiesRequest, request: Request) -> Response:
        """Return the entities of each text: all that the pipeline finds, or those of `labels`."""

        def build_job() -> Job:
            labels = None if body.labels is None else validate_labels(body.labels)
            return Job(body.texts, queues.resolve_query(Query(labels, body.threshold)))

        return await _run_job(queues, build_job, request)

    @app.post(
        "/answers", name="answers", response_model=AnswersResponse, responses=_ERROR_RESPONSES
    )
    async def find_answers(body: AnswersRequest, request: Request) -> Response:
        """Return the spans of each text that answer `question`."""
        query = Query(question=body.question, k=body.k)
        return await _run_job(queues, lambda: Job(body.texts, query), request)

    @app.get("/labels", name="labels")
    async def get_labels() -> LabelsResponse:
        """Return the pipeline's labels. Any other label in a request is found by `open_ner`."""
        labels = queues.pipeline_labels
        return LabelsResponse(labels={label: describe_label(label) for label in labels})

    @app.get("/health", name="health")
    async def get_health() -> Health:
        return Health(status="ok", version=__version__, waiting=queues.queued_job_count)

    return app


async def _run_job(
    queues: RequestQueues, build_job: Callable[[], Job], request: Request
) -> Response:
    def prepare_job() -> tuple[Job, RequestQueue]:
        job = build_job()
        queue = queues.select_queue(job)
        _validate_job(job, queue)
        return job, queue

    job, queue = await run_without_blocking(len(await request.body()), prepare_job)
    queue.submit_job(job)
    future = asyncio.wrap_future(job.future)
    try:
        while not (await asyncio.wait([future], timeout=_DISCONNECT_POLL_SECONDS))[0]:
            if await request.is_disconnected():
                return Response(status_code=499)
        return await build_results_response(job.query.result_key, future.result())
    except (UserError, UnavailableError):
        raise
    except Exception as error:
        return report_pipeline_error(error)
    finally:
        if future.cancel():
            queue.remove_job(job)


def _validate_job(job: Job, queue: RequestQueue) -> None:
    queue.annotator.check_query(job.query)
    pass_count = job.query.pass_count
    if job.text_cost > MAX_TEXT_COST:
        passes = f", counted {pass_count} times for these labels" * (pass_count > 1)
        raise UserError(
            f"texts: There are {job.text_cost:,} characters{passes}, and the limit is "
            f"{MAX_TEXT_COST:,}. Send less at a time."
        )
    if job.prompt_cost > MAX_PROMPT_COST:
        raise UserError(
            f"{'labels' if job.query.labels else 'question'}: {job.prompt_length:,} characters are "
            f"too many for this much text. The model would read {job.prompt_cost:,}, and the limit "
            f"is {MAX_PROMPT_COST:,}. Send less at a time."
        )
    for index, text in enumerate(job.texts):
        try:
            check_text(text)
        except UserError as error:
            raise UserError(f"texts.{index}: {error}") from error
