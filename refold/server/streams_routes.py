"""The routes of streams."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from msgspec.structs import asdict
from pydantic import BaseModel, Field

from refold.errors import RunError
from refold.server.streams_commits import SharedCommits
from refold.streams.pushing import Push
from refold.streams.reading import Page
from refold.streams.service import Streams

MAX_PAGE_RECORDS = 100_000
_LONGEST_KEY = 255
_TAIL_RECORDS = 10_000
_LOOK_SECONDS = 0.25  # a broker does not say when a topic grows
_KEEP_ALIVE_SECONDS = 15
Offset = Annotated[
    str, Query(max_length=20_000, description="0 is the oldest record, -N the last N; or `end`, or a `next`.")
]


class RecordsBody(BaseModel):
    records: list[dict[str, Any]]


class RecordsPage(RecordsBody):
    next: int | str = Field(description="The offset to go on from.")


class PushAnswer(BaseModel):
    accepted: int = Field(description="How many records were added.")
    repeated: bool = Field(description="Whether they had come before, with the same Idempotency-Key.")


# Described by hand, because FastAPI's reading of parameters would cost more than the rest of a small push.
_PUSH = {
    "parameters": [
        {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}},
        {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": _LONGEST_KEY}},
    ],
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": RecordsBody.model_json_schema()}},
    },
}


def stream_routes(streams: Streams) -> APIRouter:
    router, commits = APIRouter(tags=["streams"]), SharedCommits(streams)

    @router.post("/streams/{name}/records", response_model=PushAnswer, openapi_extra=_PUSH)
    async def push_records(request: Request) -> Response:
        """Add all of the records, or none. The answer comes once they are on disk."""
        key = request.headers.get("idempotency-key")
        if key is not None and not 0 < len(key) <= _LONGEST_KEY:
            raise HTTPException(400, f"an Idempotency-Key has 1 to {_LONGEST_KEY} characters")
        pushed = await commits.push(request.path_params["name"], Push(await request.body(), key))
        return JSONResponse(asdict(pushed))

    @router.get("/streams/{name}/records", response_model=RecordsPage)
    def read_records(
        name: str, offset: Offset = "0", limit: Annotated[int, Query(ge=1, le=MAX_PAGE_RECORDS)] = 1000
    ) -> Response:
        """A page stops short of `limit` after a few megabytes; only an empty one is the end."""
        return Response(streams.read(name, offset, limit).json(), media_type="application/json")

    @router.get("/streams/{name}/tail", response_class=StreamingResponse)
    async def tail_records(
        name: str, offset: Offset = "end", last_event_id: Annotated[str | None, Header()] = None
    ) -> Response:
        """Server-sent events: a `data` line for each record, and the offset after them as the `id`."""
        first = await run_in_threadpool(streams.read, name, last_event_id or offset, _TAIL_RECORDS)
        events = (_event(page) async for page in follow(streams, name, first))
        return StreamingResponse(
            events, media_type="text/event-stream", headers={"Cache-Control": "no-store"}
        )

    @router.get("/streams")
    def list_streams() -> dict[str, list[str]]:
        return {"streams": streams.names()}

    return router


async def follow(streams: Streams, name: str, page: Page) -> AsyncIterator[Page]:
    """`page` and all that come after it, with an empty one now and then, until a failure or a stop."""
    loop, grown = asyncio.get_running_loop(), asyncio.Event()
    with streams.deployments.opened.log.listening(name, lambda: loop.call_soon_threadsafe(grown.set)):
        while True:
            yield page
            quiet_until = loop.time() + _KEEP_ALIVE_SECONDS
            while True:
                if streams.is_stopping:
                    return
                grown.clear()
                try:
                    page = await run_in_threadpool(streams.read, name, page.next, _TAIL_RECORDS)
                except RunError:
                    return  # the caller learns why when it asks again
                if page.lines or loop.time() > quiet_until:
                    break
                with suppress(TimeoutError):
                    await asyncio.wait_for(grown.wait(), _LOOK_SECONDS)


def _event(page: Page) -> bytes:
    data = b"data: %b\n" % page.lines.replace(b"\n", b"\ndata: ") if page.lines else b""
    return b"%bid: %b\n\n" % (data, str(page.next).encode())
