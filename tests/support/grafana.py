"""Stand-ins for Grafana: its ClickHouse plugin's expansion of a query, and its HTTP API."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PLUGIN = "grafana-clickhouse-datasource"
TOKEN = "glsa_test"


def expand(sql, start, end, variables=()):
    """A single-choice variable goes in raw, and so does a custom value for All.

    Alert rules get no variables. Anything that would reach ClickHouse unexpanded is an error.
    """
    known = dict(variables)
    sql = re.sub(r"\$\{(\w+)\}", lambda match: known[match[1]], sql)
    macros = {"fromTime": f"toDateTime({start})", "toTime": f"toDateTime({end})"}
    sql = re.sub(r"\$__(\w+)", lambda match: macros[match[1]], sql)
    assert not re.search(r"\$[\w{]|\[\[\w+", sql), "Grafana would take this for a variable"
    return sql


class FakeGrafana(ThreadingHTTPServer):
    """Keeps what it is sent. `refusals` maps a method and the start of a path to an answer."""

    def __init__(self, prefix=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.prefix = prefix
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        self.refusals = {}
        self.kept = {"folders": {}, "datasources": {}, "dashboards": {}, "alert-rules": {}}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, method, path, headers, body):
        missing = 404, {"message": "Not found"}
        if not path.startswith(f"{self.prefix}/api/"):
            return missing
        path = path.removeprefix(f"{self.prefix}/api")
        for (refused_method, start), answer in self.refusals.items():
            if method == refused_method and path.startswith(start):
                return answer
        if path == "/health":
            return 200, {"database": "ok", "version": "13.2.4"}
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"message": "Invalid API key"}
        if path == f"/plugins/{PLUGIN}/settings":
            return 200, {"id": PLUGIN}
        if path.endswith("/health"):
            return 200, {"status": "OK"}
        if (method, path) == ("POST", "/dashboards/db"):
            uid = body["dashboard"]["uid"]
            if body["folderUid"] not in self.kept["folders"]:
                return 400, {"message": "folder not found"}
            if uid in self.kept["dashboards"] and not body["overwrite"]:
                return 412, {"message": "The dashboard has been changed by someone else"}
            self.kept["dashboards"][uid] = body["dashboard"]
            return 200, {"status": "success", "uid": uid}
        route = r"/(?:v1/provisioning/)?(folders|datasources|alert-rules)(?:/uid)?(?:/(.+))?"
        kind, uid = re.fullmatch(route, path).groups()
        kept = self.kept[kind]
        if method == "POST":
            if body["uid"] in kept:
                return 409, {"message": "already exists"}
            uid = body["uid"]
        elif uid not in kept:
            return missing
        if method != "GET":
            kept[uid] = body
        return 201 if (method, kind) == ("POST", "alert-rules") else 200, kept[uid]


class _Handler(BaseHTTPRequestHandler):
    def _respond(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.answer(
            self.command, self.path, self.headers, json.loads(sent or "null")
        )
        is_page = isinstance(body, str)
        data = (body if is_page else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if is_page else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = _respond

    def log_message(self, *_):
        pass
