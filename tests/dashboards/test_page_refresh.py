import time

from playwright.sync_api import expect

from tests.support.browser import chromium, serving, visit
from tests.support.events import GPT4O, call, feedback, run_jobs, write


def test_from_an_empty_page_to_live_figures_and_a_lost_server(store, settings):
    def add(name):
        usage = {"input_tokens": 1000, "cache_read_tokens": 400, "output_tokens": 200}
        write(store, [call(id=name, ts=time.time() - 5, **GPT4O, **usage)])
        write(store, [feedback(call_id=name, score=1, value_usd=0.02)])
        run_jobs(store, settings)

    def figure(name):
        return expect(page.locator(f"[data-panel={name}] .figure"))

    with chromium() as browser, serving(store, settings) as url, visit(browser, url) as page:
        page.goto("")
        expect(page.locator("#welcome")).to_contain_text("@vqmon.monitor")
        expect(page.locator("#welcome")).to_be_visible()
        add("first")
        shown = {
            "calls": "1", "latency": "1 s", "tokens": "1,200", "cost": "$0.004", "feedback": "1.00",
            "vcr": "5×",
        }  # fmt: skip
        for name, text in shown.items():
            figure(name).to_have_text(text)
        expect(page.locator("#welcome")).to_be_hidden()

        page.get_by_role("button", name="Live").click()
        page.wait_for_timeout(1500)  # for a refresh that had begun
        add("second")
        for _ in range(3):
            page.wait_for_event("response", lambda reply: "pulse" in reply.url)
        figure("calls").to_have_text("1")
        page.get_by_role("button", name="Paused").click()
        figure("calls").to_have_text("2")

        page.context.set_offline(True)
        expect(page.locator("#problem")).to_contain_text("may be out of date")
        page.context.set_offline(False)
        expect(page.locator("#problem")).to_be_hidden()
        figure("calls").to_have_text("2")
