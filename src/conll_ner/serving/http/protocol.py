"""Per-connection limits that uvicorn lacks: client timeouts, header size and pipelining depth."""

import asyncio
import json
from dataclasses import dataclass
from http import HTTPStatus
from math import inf
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 64_000
MAX_PIPELINED_REQUESTS = 100
MIN_BYTES_PER_SECOND = 10_000

_CHECK_INTERVAL_SECONDS = 0.25
_PARSE_SLICE_BYTES = 16_000  # the size limit is checked after each slice


@dataclass(frozen=True)
class Timeouts:
    """Timeouts, in seconds."""

    shutdown: float  # for requests that were accepted before the shutdown began
    client: float = 30  # for a client that neither sends nor reads
    client_during_shutdown: float = 2


class LimitedHttpProtocol(HttpToolsProtocol):
    """Closes the connection of a client that is too slow or exceeds a limit.

    Each connection has a time budget, which decreases while the server waits for the client to
    send a request or to read a response. Every MIN_BYTES_PER_SECOND bytes transferred add one
    second to it, up to the client timeout, so a client cannot renew it with single bytes.
    """

    def __init__(self, timeouts: Timeouts, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._timeouts = timeouts
        self._max_budget = self._budget = timeouts.client
        self._seconds_until_shutdown = inf
        self._started_request_count = self._received_request_count = self._response_count = 0
        self._header_bytes = self._buffered_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._schedule_check()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._extend_budget(len(data))
        for start in range(0, len(data), _PARSE_SLICE_BYTES):
            if self.transport.is_closing():
                return
            data_slice = data[start : start + _PARSE_SLICE_BYTES]
            self._header_bytes += len(data_slice)  # reset by the parser's callbacks
            super().data_received(data_slice)
            if self._header_bytes > MAX_HEADER_BYTES:
                self._close(431, f"The URL and headers exceed {MAX_HEADER_BYTES:,} bytes.")
            elif self._started_request_count - self._response_count > MAX_PIPELINED_REQUESTS:
                self.transport.abort()

    def on_message_begin(self) -> None:
        self._started_request_count += 1
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        self._received_request_count += 1
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._response_count += 1
        self._budget = self._max_budget
        super().on_response_complete()

    def shutdown(self) -> None:
        self._max_budget = min(self._max_budget, self._timeouts.client_during_shutdown)
        self._budget = min(self._budget, self._max_budget)
        self._seconds_until_shutdown = self._timeouts.shutdown
        super().shutdown()

    def _extend_budget(self, byte_count: int) -> None:
        self._budget = min(self._budget + byte_count / MIN_BYTES_PER_SECOND, self._max_budget)

    def _schedule_check(self) -> None:
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(_CHECK_INTERVAL_SECONDS, self._check_timeouts)

    def _check_timeouts(self) -> None:
        """Count intervals, not clock time, so that a delayed event loop expires no client."""
        self._schedule_check()
        buffered_bytes = self.transport.get_write_buffer_size()
        self._extend_budget(max(self._buffered_bytes - buffered_bytes, 0))
        self._buffered_bytes = buffered_bytes
        if buffered_bytes or self._received_request_count <= self._response_count:
            self._budget -= _CHECK_INTERVAL_SECONDS
        self._seconds_until_shutdown -= _CHECK_INTERVAL_SECONDS
        if self._seconds_until_shutdown <= 0:
            self._close(503, "The server is shutting down. Send the request again.")
        elif self._budget <= 0:
            self._close(408, "The request arrived too slowly.")

    def _close(self, status: int, detail: str) -> None:
        """Close the connection, with an error response if the client is waiting for a response."""
        if self.transport.get_write_buffer_size():
            self.transport.abort()  # close() would wait until the client has read the buffer
            return
        if self._started_request_count > self._response_count and not self.transport.is_closing():
            body = json.dumps({"detail": detail})
            retry_header = "retry-after: 1\r\n" if status == 503 else ""
            self.transport.write(
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{retry_header}"
                f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
                f"connection: close\r\n\r\n{body}".encode()
            )
        self.transport.close()
