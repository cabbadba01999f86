"""Chromium, and a server of the page for it to visit."""

import contextlib
import os
import shutil
import socket
import threading

import uvicorn
from playwright.sync_api import expect, sync_playwright

from tests.support.services import unavailable
from vqmon_engine.service.access import Access
from vqmon_engine.service.app import create_app

_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        unavailable("chromium is not on the PATH")
    flags = _FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        yield browser
        browser.close()


@contextlib.contextmanager
def serving(store, settings, banner=None):
    """The service's routes without its jobs. Yields the URL."""
    app = create_app(store, settings, Access(settings, "127.0.0.1"), banner=banner)
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def visit(browser, url, **options):
    """A page that fails its test on a script error, a dialog, or a request to any other host."""
    problems = []
    expect.set_options(timeout=30_000)
    with browser.new_context(base_url=url, **options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        page.on("request", lambda sent: sent.url.startswith(url) or problems.append(sent.url))
        page.on(
            "console", lambda line: "Security Policy" in line.text and problems.append(line.text)
        )
        yield page
    assert not problems


def settle(page):
    """Wait until every panel has been drawn."""
    page.locator("[data-panel]").first.wait_for(state="attached")
    page.locator("[data-panel][aria-busy=true]").first.wait_for(state="detached", timeout=60_000)
