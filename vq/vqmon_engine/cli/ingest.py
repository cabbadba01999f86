"""`vqmon ingest`."""

from typing import Annotated

import typer

from vqmon.errors import VqmonError
from vqmon_engine.cli.shell import err
from vqmon_engine.cli.signals import stop_on_signal
from vqmon_engine.ingest.kafka import Worker
from vqmon_engine.reloading import LiveSettings
from vqmon_engine.settings import load_settings


def command(
    url: Annotated[
        str | None,
        typer.Argument(
            metavar="[URL]",
            help="kafka://broker:9092/topic. By default, the Kafka URL in VQMON_EXPORT.",
        ),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Exit when what is in the topic now has been stored.")
    ] = False,
) -> None:
    """Move events from Kafka into the store. Run several to share the partitions.

    With --once, exits with 1 if lines were set aside; `vqmon rejected` shows them.
    """
    settings = load_settings()
    urls = [url] if url else [u for u in settings.export if u.lower().startswith("kafka:")]
    if len(urls) != 1:
        raise VqmonError("say which topic to read: vqmon ingest kafka://broker:9092/topic")
    worker = Worker(urls[0], settings, LiveSettings(settings, "ingest"))
    with stop_on_signal() as stop:
        worker.run(stop, once=once)
    err.print(f"Stored {worker.accepted:,} events and set aside {worker.rejected:,} lines.")
    raise typer.Exit(1 if once and worker.rejected else 0)
