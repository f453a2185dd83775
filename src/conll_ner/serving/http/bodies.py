"""Reads JSON request bodies and writes JSON response bodies without blocking the event loop.

`json.loads` and `json.dumps` hold the GIL until they return, so a worker thread alone does not
keep the event loop running. The work of each call is bounded as well.
"""

import json
from collections.abc import Callable, Coroutine
from itertools import batched
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic_core import to_json

from ..results import SpanDict
from .schemas import MAX_BODY_BYTES, MAX_JSON_VALUES, MAX_LABELS, MAX_TEXTS

_MAX_INLINE_BYTES = 20_000  # up to this size, the work costs less than a switch of threads
_SPANS_PER_CALL = 1000


async def run_without_blocking[T](byte_count: int, function: Callable[[], T]) -> T:
    """Call `function`, in a worker thread unless its input of `byte_count` bytes is small."""
    return function() if byte_count <= _MAX_INLINE_BYTES else await run_in_threadpool(function)


class LimitedJsonRoute(APIRoute):
    """A route that enforces MAX_BODY_BYTES and MAX_JSON_VALUES before it parses a body."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_limited_request(request: Request) -> Response:
            return await handle_request(_LimitedRequest(request.scope, request.receive))

        return handle_limited_request


class _LimitedRequest(Request):
    """Starlette's own size limit responds in plain text, and does not name the limit."""

    _content: bytes | None = None

    async def body(self) -> bytes:
        if self._content is None:
            _check_body_size(int(self.headers.get("content-length", 0)))
            content = bytearray()
            async for chunk in self.stream():
                content += chunk
                _check_body_size(len(content))
            self._content = bytes(content)
        return self._content

    async def json(self) -> Any:
        body = await self.body()
        return await run_without_blocking(len(body), lambda: parse_json(body))


def _check_body_size(byte_count: int) -> None:
    if byte_count > MAX_BODY_BYTES:
        raise HTTPException(
            413, f"The body has more than {MAX_BODY_BYTES:,} bytes. Send less at a time."
        )


def parse_json(body: bytes, max_values: int = MAX_JSON_VALUES) -> Any:
    """Parse UTF-8 JSON, unless it has more than `max_values` keys and values."""
    # Without escape sequences, quotation marks alternate between opening and closing a string.
    parts = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 2 * max_values)
    # One of these characters precedes each key, and each value except the root.
    if sum(map(b"".join(parts[::2]).count, b"[{,:")) > max_values:
        raise HTTPException(
            422,
            f"The body has more than {max_values:,} JSON keys and values. Send at most "
            f"{MAX_TEXTS:,} texts and {MAX_LABELS} labels, and only the documented fields.",
        )
    return json.loads(body.decode("utf-8-sig"))


async def build_results_response(key: str, results: list[list[SpanDict]]) -> Response:
    """Return `{"results": [{key: spans}, ...]}`, with one object for each list of spans."""

    def encode_result(spans: list[SpanDict]) -> bytes:
        items = (to_json(batch)[1:-1] for batch in batched(spans, _SPANS_PER_CALL))
        return b"{%b:[%b]}" % (to_json(key), b",".join(items))

    def encode_results() -> bytes:
        return b'{"results":[%b]}' % b",".join(map(encode_result, results))

    estimated_bytes = 100 * sum(map(len, results))
    body = await run_without_blocking(estimated_bytes, encode_results)
    return Response(body, media_type="application/json")
