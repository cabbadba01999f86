"""Fans finished events out to the destinations of one configuration."""

import contextlib
import time
from collections import Counter
from typing import TYPE_CHECKING

from vqmon._delivery.appender import Appender
from vqmon._delivery.destinations import LOCAL, by_name, is_spooled
from vqmon._delivery.encoding import Event, encode
from vqmon._delivery.losses import drop_event
from vqmon._delivery.spool import Spool
from vqmon._runtime import warn
from vqmon.settings import Settings

if TYPE_CHECKING:
    from vqmon._delivery.outlets import Feed, Outlet

_ACCOUNT_EVERY_S = 1.0


class Pipeline:
    """Used by one thread at a time."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.spool = Spool(settings)
        self.outlets: list[Outlet] = []
        self.drops: Counter[str] = Counter()  # lost to all destinations, and not yet accounted for
        self._appenders: dict[Appender, Outlet | None] = {}
        self._feeds: list[Feed] = []
        self._account_at = 0.0
        for name, url in {} if settings.disabled else by_name(settings.export).items():
            if name == LOCAL:
                self._appenders[Appender(self.spool, name)] = None
            else:
                self._add_outlet(url)

    def write(self, events: list[Event]) -> None:
        lines, events, reasons = encode(events)
        self.drops.update(reasons)
        if not events:
            return
        for appender, sender in self._appenders.items():
            if appender.append(lines) and sender:
                sender.wake()
        for feed in self._feeds:
            feed.give(events)

    def tick(self, *, now: bool = False) -> None:
        """Housekeeping. With `now`, nothing is left for later."""
        if not now and time.monotonic() < self._account_at:
            return
        self._account_at = time.monotonic() + _ACCOUNT_EVERY_S
        for outlet in self.outlets:
            if outlet.thread.ident is None:
                with contextlib.suppress(RuntimeError):  # out of threads, or Python is exiting
                    outlet.thread.start()
        drops, self.drops = +self.drops, Counter()
        if self.settings.disabled:
            return
        for reason, count in drops.items():
            self.spool.ledger.dropped(reason, count)
            self.write([drop_event(reason, count, self.settings.app, None)])
        for appender in self._appenders:
            appender.retry(now=now)
            appender.tidy()
        self.spool.ledger.save()

    def is_stored(self) -> bool:
        """Whether all local events are on disk. Other destinations can be sent to from memory."""
        return not any(a.is_buffering for a, sender in self._appenders.items() if not sender)

    def close(self) -> None:
        self.tick(now=True)
        for appender, sender in self._appenders.items():
            appender.seal()
            if not sender:
                appender.abandon()
        for outlet in self.outlets:
            outlet.close()
        self.spool.ledger.save()

    def abandon(self) -> None:
        """At exit: count events still in memory as lost, and warn of unconfirmed destinations."""
        self.tick(now=True)
        for appender, sender in self._appenders.items():
            appender.abandon()
            if sender and not sender.done and self.spool.limits.exit_timeout_s:
                advice = "The next run, or `vqmon ship`, sends what is in the spool."
                warn(sender.name, f"{sender.name} did not confirm before exit. {advice}")
        for feed in self._feeds:
            feed.abandon()
        self.spool.ledger.save()

    def own_up(self, reason: str, count: int) -> None:
        """Count a loss without the appenders, which a stuck writer may yet come to use."""
        if self.settings.disabled:
            return
        drops, self.drops = self.drops + Counter({reason: count}), Counter()
        for why, number in drops.items():
            self.spool.ledger.dropped(why, number)
        for appender in self._appenders:
            appender.backlog.report_drops(drops)
        self.spool.ledger.save()

    def _add_outlet(self, url: str) -> None:
        from vqmon._delivery.outlets import Feed, Sender

        if is_spooled(url):
            appender = Appender(self.spool, url)
            self._appenders[appender] = sender = Sender(url, self.settings, self.spool, appender)
            self.outlets.append(sender)
        else:
            self._feeds.append(Feed(url, self.settings, self.spool))
            self.outlets.append(self._feeds[-1])
