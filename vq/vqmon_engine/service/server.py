"""Runs the HTTP server, the spool's reader and the jobs until told to stop."""

import asyncio
import contextlib
import logging
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import get_args

import uvicorn

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.ingest.spool import drain_spool
from vqmon_engine.jobs.job import Lane
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.reloading import LiveSettings
from vqmon_engine.serve_settings import ServeSettings
from vqmon_engine.service.access import Access
from vqmon_engine.service.app import create_app
from vqmon_engine.store import Store, StoreError

_log = logging.getLogger("vqmon.service")
_LOOK_S = 0.25
_QUIET_LOOK_S = 1.0
# A trickle is stored this often, since an insert costs as much for one call as for a hundred.
_GATHER_S = 4.2
_FLOOD_LINES = 2_000
_WATCH_S = 1
_RETRY_S = 5
_GRACE_S = 10
_WORKERS = {f"vqmon-{name}" for name in ("settings", "spool", *get_args(Lane))}


def serve(
    store: Store,
    settings: Settings,
    *,
    host: str | None = None,
    port: int | None = None,
    banner: str | None = None,
    before_jobs: Callable[[str], object] | None = None,
) -> None:
    """Returns after SIGTERM or SIGINT. `before_jobs` gets the page's URL once that answers."""
    options = settings.section("serve", ServeSettings)
    host = host or options.host
    access = Access(settings, host)
    live = LiveSettings(settings, "serve")
    runner = Runner(store, settings, latest=live.look)
    workers: set[threading.Thread] = set()
    app = create_app(
        store,
        settings,
        access,
        banner=banner,
        latest=lambda: live.current,
        is_alive=lambda: all(worker.is_alive() for worker in workers),
    )
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_S,
    )
    server, stop = _Server(config), threading.Event()

    def start_working(stack: contextlib.ExitStack) -> None:
        stack.enter_context(_stop_on_signal(server))
        stack.enter_context(runner.in_background())
        stack.enter_context(_thread("settings", lambda: _keep_watching(store, live, runner, stop)))
        stack.callback(stop.set)
        stack.enter_context(_thread("spool", lambda: _keep_draining(store, live, stop)))
        stack.callback(stop.set)
        workers.update(thread for thread in threading.enumerate() if thread.name in _WORKERS)

    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_listen(host, options.port if port is None else port))
        working = stack.enter_context(contextlib.ExitStack())
        if not before_jobs:
            start_working(working)
        http = stack.enter_context(_thread("http", lambda: server.run([listener])))
        stack.callback(setattr, server, "should_exit", True)
        url = _url(host, listener.getsockname()[1])
        while http.is_alive() and not server.started:
            http.join(0.01)
        if not server.started:
            raise VqmonError("the HTTP server did not start")
        _log.info("vqmon is at %s", url)
        if access.guarded and access.token_file:
            _log.info("It asks for the token in %s", access.token_file)
        if before_jobs:
            before_jobs(url)
            start_working(working)
        while http.is_alive():
            http.join(1)


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """Uvicorn's own loop wakes ten times a second, a fifth of an idle engine's work."""
        while not await self.on_tick(0):
            await asyncio.sleep(0.5)


def _keep_watching(store: Store, live: LiveSettings, runner: Runner, stop: threading.Event) -> None:
    pause = 0.0
    while not stop.wait(pause):
        runner.refresh_settings()
        try:
            live.tell(lambda: store)
            pause = _WATCH_S
        except StoreError:  # the jobs log that the store is away
            pause = _RETRY_S
    with contextlib.suppress(StoreError):
        live.withdraw(lambda: store)


def _keep_draining(store: Store, live: LiveSettings, stop: threading.Event) -> None:
    pause = 0.0
    while not stop.wait(pause):
        try:
            started = time.monotonic()
            lines = drain_spool(store, live.current, stop)
            rest_s = started + _GATHER_S - time.monotonic() if lines else _QUIET_LOOK_S
            pause = max(_LOOK_S, rest_s * (lines < _FLOOD_LINES))
        except Exception as error:
            _log.warning("Events stay in the spool for now: %s", error)
            pause = _RETRY_S


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        reason = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        raise VqmonError(f"cannot listen on {host}:{port}: {reason}") from None


def _url(host: str, port: int) -> str:
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


@contextlib.contextmanager
def _thread(name: str, work: Callable[[], object]) -> Iterator[threading.Thread]:
    thread = threading.Thread(target=work, name=f"vqmon-{name}")
    thread.start()
    try:
        yield thread
    finally:
        thread.join()


@contextlib.contextmanager
def _stop_on_signal(server: uvicorn.Server) -> Iterator[None]:
    def ask_to_stop(number: int, _: object) -> None:
        server.should_exit = True
        signal.signal(number, signal.SIG_DFL)  # a second signal exits at once, and loses nothing

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {number: signal.signal(number, ask_to_stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
