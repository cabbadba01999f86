"""`vqmon ship`."""

from typing import Annotated

import typer

from vqmon._delivery.shipping import Shipper
from vqmon_engine.cli.shell import err, progress_bars
from vqmon_engine.cli.signals import stop_on_signal
from vqmon_engine.settings import load_settings


def command(
    urls: Annotated[
        list[str] | None,
        typer.Argument(metavar="[URL]...", help="Where to send. By default, VQMON_EXPORT."),
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Send what is there, and exit.")] = False,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="NAME",
            help="Also send what waits for this destination: `local`, or a mistyped URL.",
        ),
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            min=0,
            help="When finishing, give up after this long without progress.",
        ),
    ] = 25,
) -> None:
    """Send this machine's spool to its destinations. On SIGTERM, send the rest and exit.

    Exits with 1 if events are left. They stay in the spool.
    """
    settings = load_settings()
    shipper = Shipper(settings, urls or settings.export, source)
    with stop_on_signal() as stop:
        shipper.start()
        if not once:
            names = ", ".join(sender.name for sender in shipper.senders)
            err.print(f"Shipping {shipper.spool.folder} to {names}.")
            stop.wait()
        with progress_bars() as bars:
            is_done = shipper.finish(timeout, bars)
    waiting = shipper.waiting_bytes()
    for sender in shipper.senders:
        left = f", {waiting[sender.name]:,} bytes left" if waiting[sender.name] else ""
        err.print(f"{sender.name}: sent {sender.sent:,} events{left}. {sender.problem}".strip())
    for name, size in shipper.unclaimed_bytes().items():
        err.print(f"{size:,} bytes wait for {name}. `--from {name}` sends them too.")
    raise typer.Exit(0 if is_done else 1)
