"""What the page shows and saves agrees with the report, whatever the range, filter or screen."""

import csv
import json
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from tests.support.browser import chromium, serving, settle, visit
from tests.support.events import T0, call, feedback, run_jobs, write
from vqmon_engine.settings import load_settings

DAY = "from=2026-06-01&to=2026-06-02&live=off"
FORMULA = '=HYPERLINK("x"),é'


def traffic():
    for n in range(300):
        app, model = ("shop", "large") if n % 3 else ("blog", FORMULA)
        yield call(id=f"c{n}", ts=T0 + 283 * n, app=app, model=model, cost_usd=0.125)
        yield feedback(call_id=f"c{n}", score=1, **({"value_usd": 1} if n % 3 else {}))


def test_ranges_colours_downloads_and_a_phone(store, cli):
    def show(query):
        page.goto(f"?{query}")
        settle(page)

    def panel(name):
        return page.locator(f"[data-panel={name}]")

    def colours(name):
        return panel(name).locator(".legend button").evaluate_all(
            "all => Object.fromEntries(all.map(one => [one.title, one.firstChild.style.cssText]))"
        )  # fmt: skip

    def saved(button):
        with page.expect_download() as download:
            page.get_by_role("button", name=button).click()
        return download.value.path().read_text(encoding="utf-8-sig")

    settings = load_settings({"value": {"success_usd": 2}})
    write(store, traffic())
    run_jobs(store, settings)
    with serving(store, settings) as url, chromium() as browser, visit(browser, url) as page:
        show(f"view=value&{DAY}")
        parts, models = colours("value-over-time"), colours("cost-by-model")
        assert len(set(parts.values())) == len(set(models.values())) == 2
        rows = list(csv.DictReader(saved("CSV of Costliest models").splitlines()))
        assert [(row["Model"], row["Cost (USD)"]) for row in rows] == [
            ("large", "25"), (f"'{FORMULA}", "12.5")
        ]  # fmt: skip
        rows = list(csv.DictReader(saved("CSV of Cost by model").splitlines()))
        assert rows[0]["time (UTC)"] == "2026-06-01T00:00:00Z"
        assert sum(float(row["value (USD)"]) for row in rows) == 37.5

        show(f"view=value&{DAY}&app=blog")
        assert colours("value-over-time") == {"Imputed": parts["Imputed"]}
        assert colours("cost-by-model") == {FORMULA: models[FORMULA]}
        report = saved("Download the report")
        assert ("$12.50" in report, "$37.50" in report) == (True, False)

        show(f"view=performance&{DAY}")
        box = panel("traffic").locator(".plot").bounding_box()
        page.mouse.move(box["x"] + 203, box["y"] + 100)
        page.mouse.down()
        page.mouse.move(box["x"] + 317, box["y"] + 100, steps=5)
        page.mouse.up()
        page.wait_for_url("**from=2026-06-01T*")
        [start], [end] = map(parse_qs(urlsplit(page.url).query).get, ("from", "to"))
        calls = json.loads(cli("report", "--json", "--from", start, "--to", end).stdout)["calls"]
        expect(panel("calls").locator(".figure")).to_have_text(str(calls))
        expect(page.locator("#period")).to_contain_text(f"{start[-5:]} to Jun 1, {end[-5:]} UTC")
        expect(page.locator("#period")).not_to_contain_text("widened")

        page.set_viewport_size({"width": 375, "height": 800})
        show("view=performance&from=2026-06-01T10:02&to=2026-06-01T11:01&live=off")
        expect(page.locator("#period")).to_contain_text("10:00 to Jun 1, 11:05 UTC, widened")
        wide = panel("speed-by-function")
        wide.locator("tbody tr").first.locator("td").last.scroll_into_view_if_needed()
        assert wide.locator(".scroll").evaluate("node => node.scrollLeft") > 100
        expect(wide.locator("td").first).to_be_in_viewport(ratio=1)
        expect(wide.locator("td").first).to_have_attribute("data-also", "large")

        show("view=performance&from=2026-06-05&to=2026-06-06&live=off")
        for name in ("tokens", "traffic", "rules"):
            expect(panel(name)).to_contain_text("No calls in this range. The nearest are from")
