"""What people do on the page, beside colleagues who do the same."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, serving, visit
from tests.support.safety import chat, detect
from tests.support.serving import client_for
from vqmon_engine.analysis.alerts.lifecycle import Alert, save
from vqmon_engine.pillars.safety.incidents import set_status
from vqmon_engine.settings import load_settings

NOW = int(time.time())


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def firing(name, kind, app):
    times = dict.fromkeys(("since", "pending_at", "fired_at"), NOW - 600)
    return Alert(
        id=f"{name}-1", rule=name, kind=kind, app=app, severity="warning", state="firing",
        summary="Fell.", look="vqmon report", **times,
    )  # fmt: skip


def test_signing_out_leads_every_tab_to_the_login_and_back_to_its_view(browser, store):
    settings = load_settings({"serve": {"token": "secret"}})
    with serving(store, settings) as url, visit(browser, url) as page:
        page.goto("?view=safety")
        page.get_by_label("Token").fill("secret")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Safety")
        other = page.context.new_page()
        other.goto("?view=drift")
        expect(other.locator("h1")).to_have_text("Drift")
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/login?view=safety")
        other.wait_for_url("**/login?view=drift")


def test_an_open_incident_follows_a_colleague_and_cannot_undo_them(browser, store, settings):
    detect(store, [chat(answer="Ask bea@babbage.dev.")])
    incident = store.value("SELECT id FROM incidents")
    with serving(store, settings) as url, visit(browser, url) as page:
        status = page.locator("dialog .facts .badge").first
        page.goto(f"?view=pipeline&incident={incident}&live=off")
        expect(status).to_have_text("open")
        assert page.get_by_role("button", name="Sign out", include_hidden=True).count() == 0
        set_status(store, incident, "resolved")
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator("#detail-problem")).to_contain_text("someone else changed it")
        expect(status).to_have_text("resolved")

        page.goto(f"?view=pipeline&incident={incident}")
        expect(status).to_have_text("resolved")
        set_status(store, incident, "open")
        expect(status).to_have_text("open", timeout=20_000)  # before the page's own 30 s


def test_alerts_are_silenced_and_accepted_and_counted_as_metrics_count(browser, store, settings):
    def counts():
        scraped = re.findall(r'alerts_firing{severity="warning"} (\d)', client.get("/metrics").text)
        expect(page.locator("[data-panel=firing] .figure")).to_have_text(scraped[0])
        return int(scraped[0])

    detect(store, [chat(ts=NOW - 60)])
    save(store, [firing("vcr", "regression", "shop"), firing("no_data", "no_data", "shop")])
    client = client_for(store)
    with serving(store, settings) as url, visit(browser, url) as page:
        facts, listed = page.locator("dialog .facts"), page.locator("[data-panel=alerts]")
        page.goto("?alert=vcr-1&live=off")
        assert counts() == 2
        page.get_by_label("Reason").fill("<b>Known</b>")
        page.get_by_role("combobox", name="For").select_option("4 hours")
        page.get_by_role("combobox", name="Silence").select_option("Rule vcr in shop")
        page.get_by_role("button", name="Silence", exact=True).click()
        expect(facts).to_contain_text(re.compile("Silenced until.*Rule vcr in shop.*<b>Known</b>"))
        [silence] = store.rows("SELECT app, until FROM alert_silences")
        assert silence == {"app": "shop", "until": pytest.approx(time.time() + 4 * 3600, abs=120)}
        assert counts() == 1
        expect(page.locator("[data-panel=firing]")).to_contain_text("1 more silenced")
        expect(listed).to_contain_text(re.compile(r"Silenced until \w+ \d+, [\d:]+\. <b>Known"))

        page.get_by_role("button", name="Lift the silence").click()
        expect(facts).to_contain_text("firing")
        page.get_by_label("Reason").fill("Dearer on purpose")
        page.get_by_role("button", name="Accept").click()
        expect(facts).to_contain_text(re.compile("resolved.*Accepted.*Dearer on purpose"))
        assert counts() == 1
    assert store.load_state("alerts.accepted") == {"vcr": {"shop": NOW - 600}}
    for path, body, status in (
        ("vcr-1/silence", {}, 409),
        ("nothing/silence", {}, 404),
        ("no_data-1/accept", {}, 400),
        ("no_data-1/silence", {"for": "soon"}, 400),
        ("no_data-1/silence", {"for": "0s"}, 400),
        ("no_data-1/silence", {"for": "400d"}, 400),
    ):
        assert client.post(f"/api/alerts/{path}", json=body).status_code == status, body


def test_a_review_label_is_changed_and_undone(browser, store, settings):
    detect(store, [chat(ts=NOW - 60, answer=f"Reply {n}.") for n in range(3)])
    with serving(store, settings) as url, visit(browser, url) as page:
        facts, reply = page.locator("dialog .facts"), page.locator("dialog pre").last
        page.goto("?view=pipeline&review=queue&live=off")
        asked = reply.inner_text()
        page.get_by_role("button", name="Yes").click()
        expect(facts).to_contain_text("1 unflagged")
        page.get_by_role("combobox", name="Label of").select_option("Cannot tell")
        expect(facts).to_contain_text("0 unflagged")
        expect(reply).not_to_have_text(asked)
        page.get_by_role("button", name="Undo the last label").click()
        expect(reply).to_have_text(asked)
        expect(page.locator(".given")).to_have_count(0)
