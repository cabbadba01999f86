import contextlib
import threading

import flask
import flask_cors
from werkzeug.serving import make_server

from tests.support.browser import chromium
from vqmon.middleware import WSGIMiddleware

COMMENT = "Zu spät & falsch 🙁 = 100%"
# Each kind of body that a beacon takes.
BEACONS = """([url, comment]) => {
    const rating = (conversation) => ({conversation, score: 0.25, comment});
    const json = (kind) => JSON.stringify(rating(kind));
    const form = new FormData();
    for (const [name, value] of Object.entries(rating("form"))) form.append(name, value);
    return [
        json("string"),
        new Blob([json("blob")], {type: "application/json"}),
        new TextEncoder().encode(json("buffer")),
        new URLSearchParams(rating("query")),
        form,
    ].map((body) => navigator.sendBeacon(url, body));
}"""
KINDS = ["blob", "buffer", "form", "query", "string"]


@contextlib.contextmanager
def site(*origins):
    app = flask.Flask("shop")
    app.get("/")(lambda: "<p>Shop")
    flask_cors.CORS(app, origins=list(origins), supports_credentials=True)
    rated, answered = WSGIMiddleware(app.wsgi_app), threading.Semaphore(0)

    def counted(environ, start_response):
        body = rated(environ, start_response)
        if environ["REQUEST_METHOD"] == "POST":
            answered.release()
        return body

    with make_server("127.0.0.1", 0, counted, threaded=True) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", answered
        finally:
            server.shutdown()


def test_beacons_are_taken_from_the_apps_own_pages_and_those_that_it_allows(captured):
    with (
        site() as (friend, _),
        site() as (other, _),
        site(friend) as (shop, answered),
        chromium() as browser,
    ):
        page = browser.new_page()
        # From the other site, the browser itself holds back the blob of JSON.
        for origin, posts, taken in ((shop, 5, KINDS), (friend, 5, KINDS), (other, 4, [])):
            page.goto(origin)
            assert all(page.evaluate(BEACONS, [f"{shop}/vqmon/feedback", COMMENT]))
            assert all(answered.acquire(timeout=60) for _ in range(posts))
            got = [(e["conversation"], e["score"], e["comment"]) for e in captured.feedback]
            assert sorted(got) == [(kind, 0.25, COMMENT) for kind in taken]
            captured.clear()
