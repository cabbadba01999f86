"""`vqmon.configure` and `vqmon.flush`."""

from typing import Any

from vqmon import _runtime

_HANDOVER_S = 15.0
_LONGEST_FLUSH_S = 86_400.0


def configure(**settings: Any) -> None:
    """Set vqmon's settings, over those from `VQMON_*` variables and `vqmon.toml`.

    Each call replaces the one before and reads the variables and the file again. A bad argument
    raises `SettingsError` and changes nothing. Where a server gives the shares of rollouts, it
    waits up to 2 seconds for them.

    Args:
        settings: Named as in `vqmon.toml`, with a dict for each table: `sample_rate=0.5`.
    """
    from vqmon._delivery import following, writer
    from vqmon._delivery.arguments import check_arguments

    given = {name: value for name, value in settings.items() if value is not None}
    check_arguments(given)
    loaded = _runtime.load(given)
    writer.settle(_HANDOVER_S)  # earlier calls go where they were meant to
    _runtime.replace_settings(loaded)
    writer.reconfigured()
    following.catch_up()


def flush(timeout: float | None = 5) -> bool:
    """Wait until every event so far is in the spool and acknowledged by each destination.

    Returns False if that took too long. Delivery then goes on.

    Args:
        timeout: The most seconds to wait, or None for no limit.
    """
    from vqmon._delivery import writer

    return writer.flush(_LONGEST_FLUSH_S if timeout is None else min(timeout, _LONGEST_FLUSH_S))
