import base64
import hmac
import json
import shutil
import subprocess
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import httpx2
import pytest

from tests.support.commands import csv_rows
from tests.support.loopback import on_loopback
from tests.support.services import free_port, unavailable
from vqmon_engine.analysis.alerts import delivery, grouping, lifecycle
from vqmon_engine.analysis.alerts.episodes import Episode
from vqmon_engine.analysis.alerts.settings import AlertSettings
from vqmon_engine.jobs import Context
from vqmon_engine.settings import load_settings

SECRET = b"0123456789abcdef"


@pytest.fixture
def inbox():
    """A loopback receiver. It answers with its `statuses`, then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = server.statuses.pop(0) if server.statuses else 200
            server.posts.append((self.path, self.headers, body))
            self.send_response(status)
            if status == 429:
                self.send_header("Retry-After", "120")
            self.end_headers()

    with on_loopback(Handler) as server:
        server.posts, server.statuses = [], []
        yield server


@pytest.fixture
def alertmanager(tmp_path):
    program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    if not program:
        unavailable("Alertmanager is not installed")
    config, address = tmp_path / "alertmanager.yml", f"127.0.0.1:{free_port()}"
    config.write_text("route: {receiver: none}\nreceivers: [{name: none}]\n")
    options = [f"--config.file={config}", f"--storage.path={tmp_path / 'data'}"]
    options += [f"--web.listen-address={address}", "--cluster.listen-address="]
    with subprocess.Popen([program, *options], stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(300):
                try:
                    httpx2.get(f"http://{address}/-/ready").raise_for_status()
                    break
                except httpx2.HTTPError:
                    time.sleep(0.1)
            yield f"http://{address}"
        finally:
            process.terminate()


def report(store, now, *, holds=True, is_over=False, app="shop"):
    """As if the rule vcr had just been applied."""
    texts = {"summary": f"VCR of {app} fell.", "cause": "A model.", "look": "vqmon explain"}
    times = {"since": now - 900, "raised": now - 60, "through": now, "is_over": is_over}
    episodes = [Episode(app=app, **times, **texts)] if holds else []
    rule = AlertSettings().rules["vcr"]
    lifecycle.reconcile(store, "vcr", rule, episodes, lifecycle.load(store, "true"), now)


def deliverer(store, **receivers):
    # Settings are read afresh each time, as after a restart.
    return lambda now: delivery.deliver(
        Context(store, load_settings({"alerts": {"receivers": receivers}}), now)
    )


def test_each_receiver_hears_once_of_firing_and_once_of_resolving(store, inbox):
    key = f"whsec_{base64.b64encode(SECRET).decode()}"
    deliver = deliverer(
        store,
        chat={"type": "slack", "url": f"{inbox.url}/slack"},
        pager={"type": "pagerduty", "url": f"{inbox.url}/pager", "key": "routing"},
        hook={"type": "webhook", "url": f"{inbox.url}/hook", "key": key},
        urgent={"type": "slack", "url": f"{inbox.url}/never", "min_severity": "critical"},
        others={"type": "slack", "url": f"{inbox.url}/never", "apps": ["other"]},
    )
    now = time.time()
    report(store, now - 5000, is_over=True, app="history")
    for minutes, holds in ((0, True), (5, True), (10, False), (15, False)):
        report(store, now + 60 * minutes, holds=holds, app="<!channel>")
        deliver(now + 60 * minutes)

    assert [path for path, _, _ in inbox.posts] == ["/slack", "/pager", "/hook"] * 2
    slack, trigger, hook, _, resolve, _ = (json.loads(body) for _, _, body in inbox.posts)
    assert slack["text"].startswith("Warning: VCR of &lt;!channel&gt; fell.\nSince: ")
    assert (trigger["event_action"], resolve["event_action"]) == ("trigger", "resolve")
    assert trigger["dedup_key"] == resolve["dedup_key"]
    assert (hook["type"], hook["data"]["cause"]) == ("alert.firing", "A model.")
    _, headers, body = inbox.posts[2]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    signature = base64.b64encode(hmac.digest(SECRET, signed, "sha256")).decode()
    assert headers["webhook-signature"] == f"v1,{signature}"


def test_failures_are_retried_with_backoff_even_past_the_alerts_end(store, inbox, caplog):
    deliver = deliverer(store, chat={"type": "slack", "url": f"{inbox.url}/s3cret"})
    inbox.statuses += [503, 429]
    now, attempts = time.time(), []
    report(store, now)
    for seconds in (0, 1, 6, 60, 130, 200):
        if seconds == 60:
            report(store, now + seconds, holds=False)
        deliver(now + seconds)
        attempts.append(len(inbox.posts))
    assert attempts == [1, 1, 2, 2, 3, 3]
    assert json.loads(inbox.posts[-1][2])["text"].startswith("Resolved: VCR of shop fell.")
    assert "503" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_silenced_alert_is_sent_only_once_the_silence_is_lifted(store, inbox, cli):
    deliver = deliverer(store, chat={"type": "slack", "url": inbox.url})
    report(store, time.time())
    cli("alerts", "silence", "vcr", "--for", "2h", "--app", "shop")
    deliver(time.time())
    assert (inbox.posts, store.value("SELECT silenced FROM alerts")) == ([], 1)
    assert "FIRING (silenced)" in cli("alerts").stdout
    assert csv_rows(cli("alerts", "--csv"))[0]["silenced"] == "true"
    cli("alerts", "unsilence", "vcr", "--app", "shop")
    deliver(time.time())
    assert len(inbox.posts) == 1


def hold(store, now, **onsets):
    """As if these default rules, and no others, held since those times."""
    for name in ("vq", "vcr", "incident_rate", "drift"):
        episodes = []
        if since := onsets.get(name):
            times = {"since": since, "since_earliest": since - 600, "since_latest": since + 600}
            times |= {"raised": now, "through": now}
            episodes = [Episode(app="shop", summary=f"{name}!", look="vqmon", **times)]
        known = lifecycle.load(store, f"rule = '{name}'")
        lifecycle.reconcile(store, name, AlertSettings().rules[name], episodes, known, now)
    lifecycle.save(store, grouping.regroup(lifecycle.load(store, "true")))


def test_one_cause_makes_one_notification_until_it_gets_worse_or_outlasts_it(store, inbox):
    deliver = deliverer(
        store,
        chat={"type": "slack", "url": f"{inbox.url}/chat"},
        every={"type": "slack", "url": f"{inbox.url}/every", "group": False},
    )

    def heard(hours, **onsets):
        inbox.posts.clear()
        hold(store, now + 3600 * hours, **onsets)
        deliver(now + 3600 * hours)
        return [json.loads(body)["text"] for path, _, body in inbox.posts if path == "/chat"]

    now = time.time()
    began = {"vq": now - 7000, "vcr": now - 7200}
    (first,) = heard(0, **began)
    assert first.startswith("Warning: vcr!")
    assert "Also firing: vq!" in first
    assert [path for path, _, _ in inbox.posts].count("/every") == 2
    assert store.column("SELECT rule FROM alerts WHERE NOT grouped") == ["vcr"]

    began["drift"] = now - 7500
    assert heard(1, **began) == []
    (worse,) = heard(2, **began, incident_rate=now - 7000)
    assert worse.startswith("Critical: incident_rate!")
    over = heard(3, vq=began["vq"], drift=began["drift"])
    assert [text.split("!")[0] for text in over] == ["Resolved: incident_rate", "Resolved: vcr"]
    (left,) = heard(10, vq=began["vq"], drift=began["drift"])
    assert left.startswith("Warning: vq!")
    assert len(heard(11)) == 1


def test_alerts_that_began_apart_are_both_sent(store, inbox):
    now = time.time()
    hold(store, now, vcr=now - 7200, drift=now - 40_000)
    deliverer(store, chat={"type": "slack", "url": inbox.url})(now)
    assert len(inbox.posts) == 2


def test_alertmanager_is_kept_informed_until_the_alert_resolves(store, alertmanager):
    def active():
        return httpx2.get(f"{alertmanager}/api/v2/alerts").json()

    deliver = deliverer(store, manager={"type": "alertmanager", "url": alertmanager})
    now = time.time()
    report(store, now - 600)
    deliver(now - 600)
    (first,) = active()
    assert first["labels"] == {"alertname": "vqmon_vcr", "app": "shop", "severity": "warning"}
    assert first["annotations"]["cause"] == "A model."
    deliver(now - 500)
    (resent,) = active()
    assert resent["endsAt"] > first["endsAt"]
    assert resent["startsAt"] == first["startsAt"]

    lifecycle.silence(store, AlertSettings(), "vcr", "", now - 300, "")
    deliver(now - 400)
    assert active() == []
    deliver(now - 200)
    assert len(active()) == 1
    report(store, now, holds=False)
    deliver(now)
    assert active() == []


def test_a_trial_reports_each_receiver(inbox, alertmanager, cli):
    inbox.statuses += [404]
    Path("vqmon.toml").write_text(f"""
        [alerts.receivers]
        chat = {{type = "slack", url = "{inbox.url}"}}
        pager = {{type = "pagerduty", url = "{inbox.url}", key = "routing"}}
        manager = {{type = "alertmanager", url = "{alertmanager}/"}}""")
    assert cli("alerts", "test", code=1).stdout.splitlines() == [
        "chat: not sent. It answered 404 Not Found.",
        "pager: sent.",
        "manager: sent.",
    ]
    assert [json.loads(post[2])["event_action"] for post in inbox.posts[1:]] == [
        "trigger",
        "resolve",
    ]
    (trial,) = httpx2.get(f"{alertmanager}/api/v2/alerts").json()
    assert trial["labels"]["alertname"] == "vqmon_trial"
