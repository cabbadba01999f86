"""`vqmon.context`: says whom the calls in a block are for."""

import itertools
from collections.abc import Mapping
from typing import Any

from vqmon import _runtime
from vqmon._calls import config
from vqmon._calls.frames import Exchange, Frame, here, latest
from vqmon._calls.scopes import NOBODY, Scope
from vqmon._calls.values import as_text, label, scalar

MAX_TAGS = 50
MAX_EXPERIMENTS = 50


class ContextBlock:
    def __init__(self, scope: Scope, exchange: Exchange | None = None) -> None:
        self._scope = scope
        self._exchange = exchange
        self._frames: list[Frame] = []

    def __enter__(self) -> None:
        if config.current is None:
            _load_config()  # now, since the block may hand its first calls to a thread pool
        outer = here.get()
        scope = self._scope.over(outer.scope)
        frame = Frame(scope, outer.call, self._exchange or outer.exchange, outer)
        self._frames.append(frame)
        here.set(frame)
        if outer.call is None:
            cell = latest.get()
            latest.set([cell[0] if cell else None])
        else:
            outer.call.adopt(scope)

    def __exit__(self, *exception: object) -> None:
        take_own(self._frames).leave()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()


def _load_config() -> None:
    try:
        config.load()
    except Exception:
        _runtime.internal_error("context")


def take_own(frames: list[Frame]) -> Frame:
    """Remove and return this thread's or task's frame. Several may be in one block at once."""
    frame: Frame | None = here.get()
    while frame is not None:
        if frame in frames:
            frames.remove(frame)
            return frame
        frame = frame.outer
    return frames.pop()


def context(
    *,
    user: object = None,
    conversation: object = None,
    segment: object = None,
    tags: Mapping[str, Any] | None = None,
    experiments: Mapping[str, str] | None = None,
) -> ContextBlock:
    """Label the calls made in a `with` block. Nested blocks add to the outer ones.

    Args:
        user: Your id for the person. It is stored as text, and hashed if `user_key` is set.
        conversation: An id that joins calls into one unit. It must be unique across apps.
        segment: A group of users, such as a language, that should be served as well as the others.
        tags: Your own labels, such as `{"customer": "acme"}`. Figures can be split by each.
        experiments: The arm of each experiment, if you assign arms without `variant`.
    """
    return ContextBlock(to_scope(user, conversation, segment, tags, experiments))


def to_scope(
    user: object = None,
    conversation: object = None,
    segment: object = None,
    tags: Mapping[str, Any] | None = None,
    experiments: Mapping[str, str] | None = None,
) -> Scope:
    try:
        scope = Scope(label(user), label(conversation), label(segment))
        if tags is not None:
            pairs = _pairs("tags", tags, MAX_TAGS)
            scope.tags = {name: scalar(value) for key, value in pairs if (name := as_text(key))}
        if experiments is not None:
            pairs = _pairs("experiments", experiments, MAX_EXPERIMENTS)
            labels = ((label(name), label(arm)) for name, arm in pairs)
            scope.arms = {name: (arm, None) for name, arm in labels if name and arm}
    except Exception:
        _runtime.internal_error("context")
        return NOBODY
    return scope


def _pairs(name: str, mapping: Mapping[str, Any], most: int) -> list[tuple[Any, Any]]:
    try:
        pairs = list(itertools.islice(mapping.items(), most + 1))
    except Exception:
        config.warn(f"`{name}` was ignored: it must be a dict, not {type(mapping).__name__}")
        return []
    if len(pairs) > most:
        config.warn(f"only the first {most} {name} are kept")
    return pairs[:most]
