"""Reads the objects that a provider's client has parsed, which is quicker than parsing again."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from vqmon import _runtime
from vqmon._calls.frames import Frame
from vqmon._calls.tree import Request
from vqmon._calls.watching import RequestWatch
from vqmon._clients import httpx, taps
from vqmon._clients.capture import Sent, open_request
from vqmon._readers import terms
from vqmon._readers.reading import Reader, Reading
from vqmon._readers.views import Fields, fields


class Capture(Sent, gc=False):
    request: Request
    reader: Reader
    hides_usage: bool = False
    is_read: bool = False

    def read_before(self, parser: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """`.parse()` raises on a reply that does not fit its schema, which is billed even so."""

        def parse(response: Any) -> Any:
            try:
                if self.request.status is None and self.request.followers is None:
                    self.is_read = True
                    self.reader(self.request.reading, fields(response))
            except Exception:
                _runtime.internal_error("reading a reply")
            return parser(response)

        return parse

    def succeeded(self, result: Any) -> Any:
        request = self.request
        request.end = perf_counter()
        data = fields(result)
        if "http_response" in data:  # `with_raw_response` leaves the parsing to the app
            httpx.read_raw(data["http_response"], request, self.reader)
            return result
        if request.streamed:
            return taps.tap_stream(result, RequestWatch(request, self.reader), self.hides_usage)
        if not self.is_read:
            self.reader(request.reading, data)
        if request.call.status is None:
            request.call.response = result
        request.finish("ok")
        return result


def capture(frame: Frame, address: str, body: Fields, reader: Reader, streamed: bool) -> Capture:
    reading = Reading()
    reading.request_model, reading.endpoint = body.get("model"), address
    try:  # noqa: SIM105
        terms.note_request(reading, body)
    except Exception:  # bad arguments: let the client raise its own error
        pass
    return Capture(open_request(frame, reading, body, streamed), reader)
