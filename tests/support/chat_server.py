"""A loopback server for chat completions, whole or streamed."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.providers import chat_chunks, chat_reply


@contextlib.contextmanager
def chat_server(reply=None):
    """Yields its host:port."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if request.get("stream"):
                events = (*map(json.dumps, chat_chunks()), "[DONE]")
                kind, body = "text/event-stream", "".join(f"data: {data}\n\n" for data in events)
            else:
                kind, body = "application/json", json.dumps(reply or chat_reply())
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
