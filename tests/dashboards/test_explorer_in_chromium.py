"""From a figure to the customer, the conversation and the call."""

from playwright.sync_api import expect

from tests.support.browser import chromium, serving, settle, visit
from tests.support.exploring import ODD_CUSTOMER, tell_story

RANGE = "live=off&from=2026-06-01&to=2026-06-04"


def panel(page, name):
    return page.locator(f"[data-panel={name}]")


def listed(page, *ids):
    """Waits until the explorer's rows are these."""
    links = panel(page, "explorer").locator("tbody td:first-child a")
    expect(links).to_have_count(len(ids))
    for number, id_ in enumerate(ids):
        expect(links.nth(number)).to_have_attribute("data-key", id_)


def from_a_loss_to_its_transcript(page):
    page.goto(f"?{RANGE}")
    table = panel(page, "breakdown")
    expect(table.get_by_label("Break down by")).to_have_value("tags.customer")
    expect(table.locator("tbody tr")).to_contain_text(["(none)−$0.01", "acme$2.13", "Only 0%"])
    table.get_by_role("link", name=ODD_CUSTOMER).click()
    listed(page, "turn-3", "turn-2", "turn-1")
    page.get_by_role("link", name="Conversations").click()
    listed(page, "talk")
    panel(page, "explorer").get_by_text("talk", exact=True).click()
    turns = page.locator(".turns li")
    expect(turns).to_contain_text(["<i>Hi</i>, how can I help?", "That was no use", "No text"])
    for words in ("I gave up", "outcome refund-9", "−$2.00", "without a price"):
        expect(page.locator("dialog")).to_contain_text(words)
    turns.nth(1).get_by_role("link").click()
    expect(page.locator("dialog .facts")).to_contain_text("Jun 2, 00:01:00")


def searching_and_sorting(page):
    page.goto(f"?{RANGE}&view=calls")
    listed(page, "stray", "slow", "turn-3", "turn-2", "turn-1", "trip")
    page.get_by_label("Least cost").fill("0.06")
    page.get_by_role("button", name="Find").click()
    listed(page, "turn-2", "trip")
    page.get_by_role("link", name="Cost", exact=True).click()
    listed(page, "trip", "turn-2")
    page.get_by_role("combobox", name="Finding").select_option("pii")
    page.reload()
    listed(page, "trip")
    panel(page, "explorer").get_by_text("plan", exact=True).click()
    expect(page.locator(".tree a")).to_contain_text(["$0.875", "$0.75", "$0.75", "$0.125"])
    expect(page.locator("dialog")).to_contain_text("[EMAIL]")  # the finding of a call beneath
    page.locator("dialog .facts").get_by_role("link", name="ada").click()
    listed(page, "slow", "trip")
    page.get_by_role("searchbox").fill("zürich")
    page.keyboard.press("Enter")
    listed(page, "trip")
    page.goto(f"?{RANGE}&view=calls&offset=4")
    listed(page, "turn-1", "trip")
    page.get_by_role("link", name="Previous").click()
    expect(page.locator(".pager")).to_have_text("1 to 6, which is all")
    page.goto(f"?{RANGE}&view=calls&status=odd")
    expect(page.locator(".failure")).to_contain_text("status")


def from_bars_and_incidents(page, incident):
    page.goto(f"?{RANGE}&view=value")
    bar = panel(page, "cost-by-model").locator(".bars .point").nth(1)
    bar.scroll_into_view_if_needed()
    box = bar.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    expect(panel(page, "cost-by-model").locator(".hoverlayer")).to_contain_text("big")
    page.mouse.down()
    page.mouse.up()
    listed(page, "trip")
    expect(page.locator("#model")).to_have_value("big")
    expect(page.locator("#to")).to_have_value("2026-06-01T01:00")
    page.goto(f"?{RANGE}&view=performance")
    panel(page, "finish-reasons").locator(".track").click()
    listed(page, "trip")
    page.goto(f"?live=off&view=calls&model=tiny&incident={incident}")
    page.get_by_role("link", name="List all its calls").click()
    listed(page, "trip")


def filtering(page):
    page.goto(f"?{RANGE}&model=big")
    settle(page)
    page.get_by_role("button", name="Add a filter").click()
    expect(page.locator("#values option")).to_have_count(2)
    page.get_by_label("Value", exact=True).and_(page.locator("input")).fill("acme")
    page.keyboard.press("Enter")
    expect(panel(page, "alerts")).to_contain_text("Not filtered by model or tags.customer")
    expect(panel(page, "cost").locator(".figure")).to_have_text("$0.75")
    expect(panel(page, "cost").locator(".unfiltered")).to_be_empty()
    page.get_by_role("button", name="Remove the filter Tag customer: acme").click()
    page.locator("#app").select_option("shop")
    page.wait_for_url("**app=shop*")
    expect(page.locator("#model")).to_have_value("big")
    page.locator("#to").fill("2026-06-03T07:30")
    page.locator("#app").select_option("help")
    page.wait_for_url("**app=help*")
    expect(page.locator("#model")).to_have_value("")
    expect(page.locator("#to")).to_have_value("2026-06-03T07:30")
    assert "to=2026-06-03T07" in page.url


def test_the_ways_through_the_page(store, settings):
    """One test, since they share a browser and a store that takes seconds to fill."""
    tell_story(store)
    with serving(store, settings) as url, chromium() as browser, visit(browser, url) as page:
        from_a_loss_to_its_transcript(page)
        searching_and_sorting(page)
        from_bars_and_incidents(page, store.value("SELECT id FROM incidents"))
        filtering(page)
