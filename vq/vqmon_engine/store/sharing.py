"""Lets the owner's other commands use the embedded engine while `vqmon serve` holds it.

The channel is a local socket in a private folder, with a key kept in an owner-only file, so it
grants nothing that opening the store's folder would not.
"""

import contextlib
import functools
import json
import os
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

from vqmon_engine.store import backends
from vqmon_engine.store.backends import Backend, StoreError
from vqmon_engine.store.cancelling import read_while


@contextlib.contextmanager
def share(backend: Backend, address_file: Path) -> Iterator[None]:
    key = secrets.token_bytes(32)
    listener = Listener(authkey=key, backlog=64)
    busy = _Busy()
    threading.Thread(target=_accept, args=(listener, backend, busy), daemon=True).start()
    descriptor = os.open(address_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with open(descriptor, "w") as file:
        json.dump({"address": listener.address, "key": key.hex()}, file)
    try:
        yield
    finally:
        address_file.unlink(missing_ok=True)
        busy.drain()
        listener.close()


class _Busy:
    """Counts statements in flight, so that the engine is not closed under one."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._count = 0
        self.closing = False

    def __enter__(self) -> None:
        with self._changed:
            if self.closing:
                raise EOFError
            self._count += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._count -= 1
            self._changed.notify_all()

    def drain(self) -> None:
        with self._changed:
            self.closing = True
            self._changed.wait_for(lambda: not self._count, timeout=30)


def _accept(listener: Listener, backend: Backend, busy: _Busy) -> None:
    while not busy.closing:
        with contextlib.suppress(OSError, EOFError, AuthenticationError):
            arguments = (listener.accept(), backend, busy)
            threading.Thread(target=_answer, args=arguments, daemon=True).start()


def _answer(connection: Connection, backend: Backend, busy: _Busy) -> None:
    def run(sql: str, read_only: bool) -> bytes:
        if read_only:
            # A command sends nothing while it waits, so a readable connection means it has closed.
            return read_while(backend, sql, lambda: not (busy.closing or connection.poll()))
        return backend.run(sql, read_only)

    methods: dict[str, Callable[..., object]] = {"run": run, "insert": backend.insert}
    with connection, contextlib.suppress(OSError, EOFError):
        while True:
            method, *arguments = connection.recv()
            try:
                with busy:
                    reply = methods[method](*arguments)
            except StoreError as error:
                connection.send((False, error))
            else:
                connection.send((True, reply))


class SharedBackend:
    """One connection for each thread that is busy."""

    def __init__(self, address: str, key: bytes) -> None:
        self.listeners: list[backends.Listener] = []
        self._connect = functools.partial(Client, address, authkey=key)
        self._idle: list[Connection] = [self._connect()]

    @classmethod
    def find(cls, address_file: Path) -> "SharedBackend | None":
        try:
            found = json.loads(address_file.read_text())
            return cls(found["address"], bytes.fromhex(found["key"]))
        except (OSError, ValueError, EOFError, AuthenticationError):
            return None

    def run(self, sql: str, read_only: bool) -> bytes:
        return bytes(self._ask("run", sql, read_only))

    def insert(
        self,
        table: str,
        lines: bytes,
        columns: Sequence[str] | None = None,
        token: str | None = None,
    ) -> None:
        self._ask("insert", table, lines, columns, token)
        for listener in self.listeners:
            listener(table, lines)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _ask(self, *request: object) -> Any:
        try:
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            connection.send(request)
            succeeded, reply = connection.recv()
            self._idle.append(connection)
        except (OSError, EOFError):
            raise StoreError("`vqmon serve` stopped meanwhile: run the command again") from None
        if not succeeded:
            # A `vqmon serve` of an earlier release sends only the message.
            raise reply if isinstance(reply, StoreError) else StoreError(reply)
        return reply
