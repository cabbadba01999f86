"""A chat-completions server on loopback, whose answers a test scripts."""

import contextlib
import json
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from tests.support.loopback import on_loopback

USAGE = {"prompt_tokens": 1_000, "completion_tokens": 100}


@contextlib.contextmanager
def scripted_judge(script):
    """`script(request)` returns the answer's text, or a status and a body. It can be replaced."""
    judge = SimpleNamespace(script=script, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            system, user = (message["content"] for message in body["messages"])
            request = SimpleNamespace(
                path=self.path, headers=self.headers, body=body, model=body["model"],
                system=system, user=user, data=json.loads(user) if user[:1] == "{" else None,
            )  # fmt: skip
            judge.requests.append(request)
            answer = judge.script(request)
            if not isinstance(answer, tuple):
                completion = {"choices": [{"message": {"content": answer}}], "usage": USAGE}
                answer = 200, json.dumps(completion)
            with contextlib.suppress(ConnectionError):
                self.send_response(answer[0])
                self.end_headers()
                self.wfile.write(answer[1].encode())

    with on_loopback(Handler) as server:
        judge.url = f"{server.url}/v1"
        yield judge
