"""The routes that take events: JSON Lines and OTLP."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable
from typing import TypeVar

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from vqmon.settings import Settings
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.ingest.otlp import note_refusal, protocol, receive
from vqmon_engine.ingest.otlp.limits import TooLargeError
from vqmon_engine.service.uploads import Uploads
from vqmon_engine.store import Store

T = TypeVar("T")

MAX_UNPACKED_BYTES = 32 << 20
MAX_LINES = 250_000
MAX_REQUESTS = 32
# Together with the sizes of a body, these two bound the memory that senders can take.
_MOST_AT_WORK = 2


def router(store: Store, latest: Callable[[], Settings]) -> APIRouter:
    routes = APIRouter()
    admitted = asyncio.Semaphore(MAX_REQUESTS)
    at_work = asyncio.Semaphore(_MOST_AT_WORK)
    uploads = Uploads()

    def refuse_if_full() -> None:
        if admitted.locked():
            raise HTTPException(429, "Too many requests at once.", {"Retry-After": "1"})

    async def take(request: Request, handle: Callable[[bytes], T]) -> T:
        # A place is taken only once the body is here, so that a stalled sender holds none.
        refuse_if_full()
        body = await uploads.read(request)
        refuse_if_full()
        async with admitted:
            coding = request.headers.get("content-encoding", "").strip().lower()
            async with at_work:
                return await run_in_threadpool(lambda: handle(_unpacked(body, coding)))

    @routes.post("/v1/events")
    async def events(request: Request) -> dict[str, int]:
        def handle(body: bytes) -> dict[str, int]:
            lines = body.removeprefix(b"\xef\xbb\xbf").split(b"\n", MAX_LINES)
            if len(lines) > MAX_LINES and lines[-1]:
                raise HTTPException(413, f"The body has more than {MAX_LINES:,} lines.")
            return ingest_lines(store, latest(), lines, "http")._asdict()

        return await take(request, handle)

    @routes.post("/v1/traces")
    async def traces(request: Request) -> Response:
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type not in protocol.MEDIA_TYPES:
            raise HTTPException(415, f"Send {' or '.join(protocol.MEDIA_TYPES)}.")

        def handle(body: bytes) -> Response:
            try:
                spans = protocol.parse(body, media_type)
            except TooLargeError as error:
                note_refusal(store, latest(), str(error))
                return Response(protocol.refusal(str(error), media_type), 413, None, media_type)
            except ValueError as error:
                return Response(protocol.refusal(str(error), media_type), 400, None, media_type)
            accepted, rejected = receive(store, latest(), spans)
            return Response(protocol.receipt(accepted, rejected, media_type), 200, None, media_type)

        return await take(request, handle)

    return routes


def _unpacked(body: bytes, coding: str) -> bytes:
    try:
        if coding in ("gzip", "x-gzip") or body.startswith(b"\x1f\x8b"):
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_UNPACKED_BYTES + 1)
        elif coding not in ("", "identity"):
            raise HTTPException(415, "The only Content-Encoding that is read is gzip.")
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"The body is not valid gzip: {error}") from None
    if len(body) > MAX_UNPACKED_BYTES:
        raise HTTPException(413, f"The body unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB.")
    return body
