import time

from playwright.sync_api import expect

from tests.support.browser import chromium, serving, visit
from tests.support.events import call, write
from vqmon import shares
from vqmon_engine.analysis.rollouts.log import Log


def test_the_steps_show_and_the_button_stops_a_rollout(store, settings, home):
    name = "<b>it's/new"
    write(store, [call()])
    ada = Log(store, settings, time.time() - 60, "ada")
    ada.promote(ada.start(name, "short", (1, 10, 100), 600), "It looks <fine>.")
    with serving(store, settings) as url, chromium() as browser, visit(browser, url) as page:
        page.goto("?view=experiments&live=off")
        steps = page.locator("[data-panel=rollout_steps] tbody tr")
        expect(steps.first).to_contain_text("raised10%adaIt looks <fine>.")
        page.get_by_role("button", name=f"Stop {name}").click()
        page.get_by_role("button", name="Cancel").click()
        page.get_by_role("button", name=f"Stop {name}").click()
        assert shares.read(home / shares.FILE)[name].share == 0.1
        page.get_by_role("button", name="Yes, stop").click()
        expect(steps.first).to_contain_text("stopped0%the page")
        expect(page.locator("[data-panel=rollouts] tbody button")).to_have_count(0)
    assert shares.read(home / shares.FILE)[name].share == 0
