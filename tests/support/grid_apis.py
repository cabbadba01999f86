"""The three grid APIs on loopback, with the limits that their documentation gives."""

import base64
import contextlib
import json
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from tests.support.loopback import on_loopback

DAY_S = 86_400


class GridApis:
    def __init__(self, now):
        self.now = now
        self.url = ""
        self.requests = []
        self.script = []  # (status, body, headers) to answer with first
        self.paid = True
        self.value = 100
        self.final_before = now - 7200
        self.logins = 0
        self.uses_of_a_token = 10**6
        self._uses = 0

    def answer(self, path, query, headers):
        self.requests.append(path)
        if self.script:
            return self.script.pop(0)
        if path.startswith("/v3/carbon-intensity/"):
            return self._electricity_maps(path.rpartition("/")[2], query, headers)
        if path.startswith("/intensity/"):
            return self._gb(*path.split("/")[2:])
        return self._watttime(path, query, headers)

    def _electricity_maps(self, route, query, headers):
        if headers["auth-token"] != "secret" or (route == "past-range" and not self.paid):
            return 401, {"error": "Token or plan"}
        if route == "history":
            key, start, end = "history", self.now - 23 * 3600, self.now
        else:
            key, start, end = "data", _seconds(query["start"]), _seconds(query["end"])
        if end - start > 10 * DAY_S:
            return 400, {"message": "Range too long"}
        zone = query["zone"] if query["zone"] in ("DE", "FR") else "US-MIDA-PJM"
        points = [
            {"zone": zone, "datetime": _text(ts, "%S.000Z"), "isEstimated": ts >= self.final_before}
            | {"emissionFactorType": query.get("emissionFactorType", "lifecycle")}
            | {"carbonIntensity": None if ts % DAY_S == 5 * 3600 else self.value}
            for ts in range(start // 3600 * 3600, end + 1, 3600)
        ]
        return 200, {"zone": zone, key: points}

    def _watttime(self, path, query, headers):
        if path == "/login":
            if headers["Authorization"] != "Basic " + base64.b64encode(b"me:secret").decode():
                return 403, {"error": "Forbidden"}
            self.logins, self._uses = self.logins + 1, 0
            return 200, {"token": f"t{self.logins}"}
        self._uses += 1
        if (
            headers["Authorization"] != f"Bearer t{self.logins}"
            or self._uses > self.uses_of_a_token
        ):
            return 401, {"error": "Expired"}
        start, end = _seconds(query["start"]), _seconds(query["end"])
        if path != "/v3/historical" or end - start > 32 * DAY_S:
            return 400, {"error": "Bad range"}
        value = {"co2_moer": 1000, "co2_aoer": 500}[query["signal_type"]]
        data = [
            {"point_time": _text(ts, "%S+00:00"), "value": value}
            for ts in range(-(-start // 300) * 300, end + 1, 300)
        ]
        meta = {"units": "lbs_co2_per_mwh", "data_point_period_seconds": 300}
        return 200, {"data": data, "meta": meta | {k: query[k] for k in ("region", "signal_type")}}

    def _gb(self, first, last):
        start, end = _seconds(first), _seconds(last)
        if end - start > 14 * DAY_S or len(first) != len("2018-01-20T12:00Z"):
            return 400, {"error": {"code": "400 Bad Request", "message": "Bad range"}}
        data = [
            {"from": _text(ts), "to": _text(ts + 1800)}
            | {
                "intensity": {
                    "forecast": 90,
                    "actual": self.value if ts < self.final_before else None,
                }
            }
            for ts in range(start - 1800, end, 1800)
        ]
        return 200, {"data": data}


@contextlib.contextmanager
def serve(apis):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            status, body, *headers = apis.answer(url.path, dict(parse_qsl(url.query)), self.headers)
            if status is None:  # hang up
                return
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    with on_loopback(Handler) as server:
        apis.url = server.url
        yield apis


def _seconds(text):
    return int(datetime.fromisoformat(text).timestamp())


def _text(seconds, ending=""):
    return datetime.fromtimestamp(seconds, UTC).strftime(
        "%Y-%m-%dT%H:%M" + (f":{ending}" if ending else "Z")
    )
