"""`vqmon demo`."""

import contextlib
import os
import sys
import threading
import time
import webbrowser
from typing import Annotated

import typer

from vqmon_engine.cli.compute import compute
from vqmon_engine.cli.shell import err, progress_bars
from vqmon_engine.pipeline.registry import jobs_in, load_jobs
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.store import open_store


def command(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The port (8765), or 0 for a free one.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Show the page over two weeks of simulated traffic, with live calls coming in.

    It needs no key, GPU or network, and uses none of your data or settings.
    """
    from vqmon_engine.demo.history import load_history
    from vqmon_engine.demo.live import live_traffic
    from vqmon_engine.demo.sandbox import sandbox
    from vqmon_engine.demo.story import BANNER
    from vqmon_engine.service.server import serve

    with contextlib.ExitStack() as stack:
        settings = stack.enter_context(sandbox())
        store = stack.enter_context(open_store(settings, serving=True))
        err.print("Simulating two weeks of five apps ...")
        count = load_history(store, settings, time.time())
        err.print(f"Pricing {count:,} simulated events ...")
        with progress_bars() as bars:
            Runner(store, settings, load_jobs(jobs_in("fold", "rates"))).run_once(bars)

        def finish(url: str) -> None:
            if browser and err.is_terminal and _has_desktop():
                threading.Thread(
                    target=webbrowser.open, args=(f"{url}/?from=14d",), daemon=True
                ).start()
            err.print("Cost and value are there. GPU energy, safety, drift and alerts follow ...")
            compute(store, settings)
            stack.enter_context(live_traffic())
            err.print(
                "All done. Look for a costlier model, a leak of personal data, a new topic, a "
                "customer who costs more than they earn, an A/B test that the cheaper arm "
                "wins, a rollout that was rolled back and one that shipped. "
                "Ctrl+C stops the demo. From another terminal, try:\n"
                f"  VQMON_HOME={settings.home} {sys.argv[0]} explain --metric vcr --from 3d",
                soft_wrap=True,
            )

        serve(store, settings, port=port, banner=BANNER, before_jobs=finish)


def _has_desktop() -> bool:
    # Without a desktop, `webbrowser` would take over the terminal with a text browser.
    return sys.platform != "linux" or bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"})
