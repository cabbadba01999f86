import signal
import socket

from tests.support.browser import chromium
from tests.support.serving import serving


def test_a_second_server_is_refused_and_sigterm_is_clean(cli, home, tmp_path):
    with serving() as client:
        assert "already running" in cli("serve", "--port", 0, code=2).stderr
        assert client.get("/healthz").text == "ok"
        client.process.send_signal(signal.SIGTERM)
        assert client.process.wait(60) == 0
    assert "Traceback" not in (tmp_path / "serve.log").read_text()
    assert not (home / "store.json").exists()


def test_a_taken_port_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1:{port}" in cli("serve", "--port", port, code=2).stderr


def test_a_browser_logs_in(monkeypatch):
    monkeypatch.setenv("VQMON_SERVE__TOKEN", "open-sesame")
    with serving() as client, chromium() as browser:
        page = browser.new_page()
        page.goto(f"{client.base_url}/?view=cost")
        page.get_by_label("Token").fill("wrong")
        page.get_by_role("button").click()
        page.get_by_text("That is not the token").wait_for()
        page.get_by_label("Token").fill("open-sesame")
        with page.expect_response("**/page/catalogue*") as answer:
            page.get_by_role("button").click()
        assert answer.value.status == 200
        assert "cost" in page.url
