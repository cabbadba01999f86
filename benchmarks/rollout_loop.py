"""A rollout from start to rollback, with a real `vqmon serve`, two apps and a webhook.

    python -m benchmarks.rollout_loop [--rate 5]

One app shares the engine's home, and the other has its own and sends over HTTP. The arm is
promoted from 10% to 50% by hand, and from then on fails half its calls.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import vqmon
from benchmarks.serving import Server
from vqmon_engine.analysis.rollouts import log
from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store

SETTINGS = """
serve.write_token = "for-apps"
alerts.receivers.hook = {{ type = "webhook", url = "http://127.0.0.1:{port}", key = "secret" }}
"""
told = []


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["data"]
        told.append((time.time(), alert))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@vqmon.monitor
def answer(arm):
    if arm == "new" and os.path.exists("failing") and random.random() < 0.5:
        raise TimeoutError
    vqmon.record(provider="openai", model="gpt-4o", input_tokens=1000, output_tokens=200)


def app(name, rate):
    """Notes when each user got the arm."""
    with open(name, "w", buffering=1) as given:
        for user in itertools.count():
            with vqmon.context(user=f"{name}-{user}"), contextlib.suppress(TimeoutError):
                if (arm := vqmon.variant("prompt", {"control": 1, "new": 0})) == "new":
                    print(time.time(), file=given)
                answer(arm)
            time.sleep(1 / rate)


def given(name):
    return [float(line) for line in Path(name).read_text().split()] if Path(name).exists() else []


def wait_for(what, condition):
    assert any(condition() or time.sleep(0.5) for _ in range(480)), f"{what} never came"


def watch(store, settings):
    def deciding():
        return log.Log(store, settings, time.time(), "the benchmark")

    started = deciding().start("prompt", "new", (10, 50, 100), 3600)
    wait_for("the first share", lambda: given("near") and given("far"))
    Path("failing").touch()
    failing = deciding().promote(started).ts
    wait_for("the rollback", lambda: not log.find(store, "prompt").is_running)
    rollback = log.find(store, "prompt")
    wait_for("the alert", lambda: told)
    time.sleep(max(0, rollback.ts + 30 - time.time()))
    users = sum(failing <= ts <= rollback.ts for name in ("near", "far") for ts in given(name))
    print(f"{rollback.action} after {rollback.ts - failing:.0f} s and {users} users of the arm")
    print(f"  {rollback.reason}")
    for name in ("near", "far"):
        print(f"the {name} app last gave the arm {given(name)[-1] - rollback.ts:+.1f} s from then")
    for ts, alert in told:
        print(f"told after {ts - rollback.ts:.1f} s: {alert['summary']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=5, help="users a second, in each app")
    parser.add_argument("--app", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.app:
        return app(options.app, options.rate)
    for name in [name for name in os.environ if name.startswith("VQMON_")]:
        del os.environ[name]
    with contextlib.ExitStack() as stack:

        def begin(*command, **how):
            process = stack.enter_context(subprocess.Popen(command, **how))
            stack.callback(process.terminate)
            return process

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hook = stack.enter_context(HTTPServer(("127.0.0.1", 0), Hook))
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        (folder / "vqmon.toml").write_text(SETTINGS.format(port=hook.server_port))
        os.environ.update(VQMON_HOME=str(folder / "home"), PYTHONPATH=os.getcwd())
        os.chdir(folder)
        serve = [Path(sys.executable).with_name("vqmon"), "serve", "--port", "0"]
        url = Server(begin(*serve, stderr=subprocess.PIPE, text=True)).url
        far = {"VQMON_HOME": "far-home", "VQMON_EXPORT": url.replace("//", "//for-apps@")}
        for name, own in (("near", {}), ("far", far)):
            words = ["-m", __spec__.name, "--app", name, "--rate", str(options.rate)]
            begin(sys.executable, *words, env=os.environ | own)
        settings = load_settings()
        watch(stack.enter_context(open_store(settings)), settings)


if __name__ == "__main__":
    main()
