"""Finds the provider, pool and zone of a host and port."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from vqmon._calls.values import label
from vqmon.hosts import is_loopback, names_of, provider_at
from vqmon.settings import Endpoint


class Place(NamedTuple):
    endpoint: str | None = None
    provider: str | None = None
    pool: str | None = None
    zone: str | None = None
    is_hosted: bool = False  # a well-known API, so not served by the app's own GPUs
    is_local: bool = False


class Endpoints:
    def __init__(self, listed: Mapping[str, Endpoint]) -> None:
        self._listed = {name.lower(): endpoint for name, endpoint in listed.items()}
        self._places: dict[str, Place] = {}
        self.has_pools = any(endpoint.pool for endpoint in listed.values())

    def locate(self, address: str) -> Place:
        """`address` is `host:port` or a URL. Only the host and port of a URL are used."""
        place = self._places.get(address)
        if place is None:
            if len(self._places) > 1000:
                self._places.clear()
            place = self._places[address] = self._look_up(address)
        return place

    def is_provider(self, address: str) -> bool:
        return (self._places.get(address) or self.locate(address)).provider is not None

    def _look_up(self, address: str) -> Place:
        try:
            url = urlsplit(address if "://" in address else f"https://{address}")
            host, port = url.hostname, url.port or (80 if url.scheme == "http" else 443)
        except ValueError:
            return Place()
        if not host:
            return Place()
        host = f"[{host}]" if ":" in host else host
        endpoint = f"{host}:{port}"
        known = provider_at(host)
        listed = next(filter(None, map(self._listed.get, names_of(host, port))), Endpoint())
        return Place(
            label(endpoint),
            label(listed.provider) or known,
            label(listed.pool),
            label(listed.zone),
            is_hosted=known is not None,
            is_local=is_loopback(host),
        )
