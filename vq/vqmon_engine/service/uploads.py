"""Reads request bodies within a bound on memory, so that stalled senders shut out no other."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

MAX_HELD_BYTES = 256 << 20
_CONNECTION_BYTES = 512 << 10  # the least that an upload counts for, which caps their number
_UPLOAD_S = 60


class Uploads:
    def __init__(self) -> None:
        # The bytes that each upload holds, keyed by its deadline. The longest silent comes first.
        self._held: dict[asyncio.Timeout, int] = {}

    async def read(self, request: Request) -> bytes:
        body = bytearray()
        deadline = asyncio.timeout(_UPLOAD_S)
        try:
            async with deadline:
                self._hold(deadline, 0)
                async for piece in request.stream():
                    body += piece
                    if deadline in self._held:
                        self._hold(deadline, len(body))
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "The body did not arrive in time.") from None
        finally:
            self._held.pop(deadline, None)
        return bytes(body)

    def _hold(self, deadline: asyncio.Timeout, size: int) -> None:
        self._held.pop(deadline, None)
        self._held[deadline] = max(size, _CONNECTION_BYTES)
        while sum(self._held.values()) > MAX_HELD_BYTES and len(self._held) > 1:
            del self._held[stalled := next(iter(self._held))]
            if not stalled.expired():
                stalled.reschedule(0)
