"""The ClickHouse store: embedded, behind a running `vqmon serve`, or on a server."""

from vqmon_engine.store.backends import StoreError
from vqmon_engine.store.opening import open_store
from vqmon_engine.store.queries import Row, Store

__all__ = ["Row", "Store", "StoreError", "open_store"]
