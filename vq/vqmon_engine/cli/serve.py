"""`vqmon serve`."""

from typing import Annotated

import typer

from vqmon_engine.settings import load_settings
from vqmon_engine.store import open_store


def command(
    host: Annotated[
        str | None,
        typer.Option(help="The address to listen on (127.0.0.1). Any but loopback needs a token."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The port (8765), or 0 for a free one.")
    ] = None,
) -> None:
    """Ingest events, keep the figures up to date, and serve the page and /metrics."""
    from vqmon_engine.service.server import serve

    settings = load_settings()
    with open_store(settings, serving=True) as store:
        serve(store, settings, host=host, port=port)
