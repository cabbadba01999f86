import contextlib
import itertools
import os
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import vqmon
from tests.support.serving import run_python
from vqmon import shares
from vqmon._delivery import following

USERS = [f"u{number}" for number in range(3000)]
_times = itertools.count(1)


@pytest.fixture(autouse=True)
def at_once(home, monkeypatch):
    home.mkdir()
    for name in ("_ASK_S", "_ASK_WITHOUT_ROLLOUT_S"):
        monkeypatch.setattr(following, name, 0.02)
    monkeypatch.setattr(following, "_LOOK_S", 0)
    vqmon.configure()
    yield
    vqmon.configure(disabled=True)


def document(share, arm="new", at=None):
    return shares.encode({"e": shares.Share(arm, share, at or next(_times))})


def arm_of(user, arms=("control", "new")):
    with vqmon.context(user=user):
        return vqmon.variant("e", arms)


@pytest.mark.parametrize(
    "weights",
    [
        {"control": 1, "new": 0},
        {"new": 1, "control": 9},
        {"a": 6, "new": 1, "b": 3},
        {"new": 1, "a": 0},
    ],
)
def test_shares_are_met_and_a_rise_only_moves_users_to_the_arm(home, weights, monkeypatch):
    def publish(share):
        (home / shares.FILE).write_bytes(document(share))
        following._look_at = 0

    monkeypatch.setattr(following, "_LOOK_S", 60)
    own = {user: arm_of(user, weights) for user in USERS}
    before = None
    for share in (0, 0.01, 0.1, 0.5, 1):
        publish(share)
        now = {user: arm_of(user, weights) for user in USERS}
        counts = Counter(now.values())
        assert abs(counts["new"] - 3000 * share) <= 4 * (3000 * share * (1 - share)) ** 0.5
        assert "b" not in weights or abs(counts["a"] - 2 * counts["b"]) < 250
        assert before is None or all(now[user] in (before[user], "new") for user in USERS)
        if share >= weights["new"] / sum(weights.values()):
            assert all(now[user] in (own[user], "new") for user in USERS)
        before = now
    publish(None)
    assert {user: arm_of(user, weights) for user in USERS} == own


def test_calls_record_their_chance_and_nobody_gets_a_rolled_back_arm(home, captured):
    (home / shares.FILE).write_bytes(document(0.4))
    for user in USERS[:30]:
        with vqmon.context(user=user), vqmon.monitor():
            vqmon.variant("e", {"a": 3, "b": 1, "new": 4})
    chances = {call["experiments"]["e"]: call["arm_shares"]["e"] for call in captured.calls}
    assert chances == pytest.approx({"a": 0.45, "b": 0.15, "new": 0.4})
    (home / shares.FILE).write_bytes(document(0))
    assert vqmon.variant("e", ["new", "control"]) == "control"  # without a user too


def test_a_bad_file_or_an_unknown_arm_changes_nothing(home, warnings_logged):
    file = home / shares.FILE
    own = [arm_of(user) for user in USERS[:50]]
    file.write_bytes(document(1, arm="nwe"))
    assert [arm_of(user) for user in USERS[:50]] == own
    assert "this app has no arm 'nwe'" in warnings_logged()
    file.write_bytes(document(1))
    assert arm_of("u") == "new"
    for damage in (b"", b"{", b"[]", b"\xff", document(-7)):
        file.write_bytes(damage)
        assert {arm_of(user) for user in USERS[:50]} == {"new"}
    assert "rollouts stay as they were" in warnings_logged()
    file.unlink()
    assert {arm_of(user) for user in USERS[:50]} == {"new"}
    os.mkfifo(file)
    assert {arm_of(user) for user in USERS[:50]} == {"new"}
    assert "vqmon-rollouts" not in {thread.name for thread in threading.enumerate()}


@contextlib.contextmanager
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = http.body
            http.answering.wait(20)
            is_allowed = (self.path, self.headers["Authorization"]) == (shares.ROUTE, "Bearer key")
            self.send_response(200 if body and is_allowed else 503)
            self.end_headers()
            self.wfile.write(body or b"")
            http.answered += 1

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.body, http.answered, http.answering = None, 0, threading.Event()
        http.url = f"http://key@127.0.0.1:{http.server_port}"
        http.answering.set()
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        try:
            yield http
        finally:
            http.answering.set()
            http.shutdown()


def after_hearing(http, body):
    http.body, wanted = body, http.answered + 3
    assert any(http.answered >= wanted or time.sleep(0.01) for _ in range(3000))
    return {arm_of(user) for user in USERS[:50]}


def test_it_follows_a_server_without_waiting_and_through_an_outage(monkeypatch, warnings_logged):
    with server() as http:
        http.answering.clear()
        vqmon.configure(export=http.url)
        assert {arm_of(user) for user in USERS[:50]} == {"control", "new"}
        assert http.answered == 0
        http.answering.set()
        assert after_hearing(http, document(1, at=20)) == {"new"}
        assert after_hearing(http, document(0.01, at=10)) == {"new"}  # from an engine that lags
        assert after_hearing(http, document(0, at=20)) == {"control"}
        assert after_hearing(http, None) == {"control"}
        assert "HTTP 503" in warnings_logged()
        assert "key" not in warnings_logged()


def test_short_lived_restarted_and_forked_processes_follow():
    arms = """if True:
        import os, time, vqmon
        def arms():
            found = set()
            for user in range(50):
                with vqmon.context(user=user):
                    found.add(vqmon.variant("e", ["control", "new"]))
            return sorted(found)
    """.rstrip()
    once = f"{arms}\n        print(arms())"
    with server() as http:
        http.body = document(1)
        run_python("-c", once, VQMON_EXPORT=http.url)  # it leaves the answer for the next
        http.body = None
        assert run_python("-c", once, VQMON_EXPORT=http.url).stdout == "['new']\n"
        http.body = document(0)
        forks = f"""{arms}
        from vqmon._delivery import following
        following._ASK_S = following._LOOK_S = 0.02
        vqmon.configure(rollouts_url={http.url!r})
        print(arms(), flush=True)
        if os.fork() == 0:
            print(arms(), flush=True)
            open("forked", "w").close()
            any(arms() == ["new"] or time.sleep(0.05) for _ in range(600))
            print(arms(), flush=True)
        else:
            os._exit(0)
        """

        def ship_after_the_fork():
            any(os.path.exists("forked") or time.sleep(0.02) for _ in range(3000))
            http.body = document(1)

        threading.Thread(target=ship_after_the_fork).start()
        lines = run_python("-c", forks).stdout.splitlines()
    assert lines == ["['control']", "['control']", "['new']"]
