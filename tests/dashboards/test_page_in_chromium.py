import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, serving, settle, visit
from tests.support.showcase import ODD_APP, ODD_MODEL, ODD_TEXT
from vqmon_dashboards.catalogue import VIEWS


@pytest.fixture(scope="module")
def site(demo):
    with serving(demo.store, demo.settings, "Simulated <data>") as url, chromium() as browser:
        yield browser, url


@pytest.fixture
def page(site):
    with visit(*site) as page:
        yield page


def show(page, query):
    page.goto(f"?{query}")
    settle(page)


def panel(page, name):
    return page.locator(f"[data-panel={name}]")


def test_every_view_draws_and_fits_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 800})
    show(page, "from=14d&live=off")
    expect(page.locator("#banner")).to_have_text("Simulated <data>")
    for view in VIEWS:
        page.get_by_role("link", name=view.title, exact=True).first.click()
        settle(page)
        assert page.locator("h1").inner_text() == view.title
        assert page.locator("[data-panel]").count() == len(view.panels)
        assert page.locator(".failure").all_inner_texts() == []
        assert page.locator("tbody tr" if view.id == "calls" else ".plot .trace").count() > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, view.id


def test_range_and_filters_live_in_the_url(page):
    show(page, "view=performance")
    tokens = panel(page, "tokens").locator(".figure")
    everything = tokens.inner_text()
    page.get_by_role("combobox", name="Model").select_option(ODD_MODEL)
    page.locator("#range").select_option("6h")
    expect(tokens).to_have_text("110")
    page.reload()
    expect(tokens).to_have_text("110")
    expect(page.locator("#model")).to_have_value(ODD_MODEL)
    page.go_back()
    page.go_back()
    expect(tokens).to_have_text(everything)


def test_dragging_over_a_chart_narrows_the_range(page):
    show(page, "view=overview")
    panel(page, "vq-over-time").scroll_into_view_if_needed()
    box = panel(page, "vq-over-time").locator(".plot").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 100, steps=5)
    page.mouse.up()
    page.wait_for_url("**from=20*&to=20*")
    expect(page.locator("#custom")).to_be_visible()


def test_a_bad_range_is_explained_and_can_be_mended(page):
    page.goto("?from=yesterday")
    expect(page.locator("#problem")).to_contain_text("“yesterday” is not a time")
    page.locator("#range").select_option("24h")
    expect(panel(page, "vq").locator(".figure")).to_be_visible()
    expect(page.locator("#problem")).to_be_hidden()


def test_a_panel_says_which_filter_it_ignores(page):
    show(page, "view=safety&model=llama-3.1-8b")
    expect(panel(page, "incidents")).to_contain_text("Not filtered by model")
    expect(panel(page, "lightly-checked")).to_contain_text("Harm is only lightly checked")


def test_users_text_stays_text(page):
    show(page, "view=value&from=6h")
    page.get_by_role("combobox", name="App").select_option(ODD_APP)
    expect(panel(page, "costliest-users").locator("td").first).to_have_text(ODD_TEXT)
    chart = panel(page, "cost-by-model")
    expect(chart.locator(".legend")).to_have_text(ODD_MODEL)
    chart.scroll_into_view_if_needed()
    bar = chart.locator(".bars .point").first.bounding_box()
    page.mouse.move(bar["x"] + bar["width"] / 2, bar["y"] + bar["height"] / 2, steps=3)
    expect(chart.locator(".hoverlayer")).to_contain_text(ODD_MODEL)
    show(page, "call=trip")
    expect(page.locator("dialog pre").first).to_have_text(ODD_TEXT)
    assert page.locator("body script, main img, dialog img, dialog b").count() == 0


def test_from_an_incident_to_its_call_by_keyboard(page, demo):
    def press(role, name):
        target = page.get_by_role(role, name=name).first
        expect(target).to_be_visible()
        for _ in range(60):
            if target.evaluate("node => node === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reached {name}")

    show(page, "")
    press("link", "Safety")
    press("link", "Personal data")
    for button, status in (
        ("Acknowledge", "acknowledged"),
        ("Resolve", "resolved"),
        ("Reopen", "open"),
    ):
        press("button", button)
        expect(page.locator("dialog .facts .badge").first).to_have_text(status)
        assert status in demo.store.column("SELECT status FROM incidents WHERE category = 'pii'")
    press("link", "Open the example call")
    for words in ("Call tree", "Cost", "Energy", "[EMAIL]"):
        expect(page.locator("dialog")).to_contain_text(words)
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="Personal data").first).to_be_focused()
    assert "call=" not in page.url


def test_from_an_alert_to_a_call(page):
    show(page, "from=14d")
    panel(page, "alerts").get_by_role("row").filter(has_text="VCR of support-bot").first.click()
    expect(page.locator("dialog")).to_contain_text("Where to look")
    page.get_by_role("link", name="List all its calls").click()
    expect(page.locator("#app")).to_have_value("support-bot")
    panel(page, "explorer").locator(".preview").first.click()
    expect(page.locator("#detail-title")).to_have_text("Call answer")
    expect(page.locator("dialog").get_by_role("heading", name="Output")).to_be_visible()


def test_the_review_queue_stores_a_label_and_moves_on(page, demo):
    show(page, "view=safety")
    page.get_by_role("link", name="Open the review queue").click()
    page.get_by_role("button", name="Yes").click()
    expect(page.locator("dialog .facts")).to_contain_text(re.compile(r"1 (un)?flagged"))
    assert demo.store.column("SELECT label FROM review_labels") == [True]
    expect(page.get_by_role("button", name="Yes")).to_be_focused()


def test_the_theme_follows_the_system_until_one_is_chosen(page):
    line = panel(page, "vcr-over-time").locator(".js-line").first
    page.emulate_media(color_scheme="dark")
    show(page, "")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    dark = line.evaluate("node => node.style.stroke")
    page.get_by_role("button", name="Light theme").click()
    expect(line).not_to_have_css("stroke", dark)
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 248)")


def test_a_chart_can_be_read_as_a_table(page):
    show(page, "")
    chart = panel(page, "vcr-over-time")
    chart.get_by_role("button", name="Data").click()
    expect(chart.get_by_role("columnheader", name="VCR", exact=True)).to_be_visible()
    chart.get_by_role("button", name="Data").click()
    expect(chart.locator(".js-line").first).to_be_visible()
