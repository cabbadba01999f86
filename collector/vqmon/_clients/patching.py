"""Patches the providers' clients as the app imports them, without importing any itself."""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from vqmon import _frameworks, _runtime
from vqmon._calls import threads


def _in(file: str) -> Callable[[ModuleType], None]:
    """A client's file is only loaded along with the client."""
    return lambda module: importlib.import_module(f"vqmon._clients.{file}").patch(module)


_PATCHES = {
    "openai._base_client": _in("openai"),
    "anthropic._base_client": _in("anthropic"),
    "google.genai.models": _in("gemini"),
    "httpx._client": _in("httpx"),
    "httpx2._client": _in("httpx"),
    "aiohttp.client": _in("aiohttp"),
    "requests.sessions": _in("requests"),
    "urllib.request": _in("urllib"),
    "botocore.client": _in("botocore"),
    "websockets.asyncio.client": _in("websockets"),
    "websockets.sync.client": _in("websockets"),
    "litellm.main": _in("litellm"),
    "litellm.caching.caching_handler": _in("litellm"),
    "langchain_core.language_models.chat_models": _in("langchain"),
    "dspy.clients.cache": _in("dspy"),
    "dspy._vendor.lm15.transports": _in("dspy"),
    "concurrent.futures.thread": threads.patch_thread_pool,
    "threading": threads.patch_threads,
    "multiprocessing.pool": threads.patch_multiprocessing,
    "starlette.background": threads.patch_background_tasks,
    **_frameworks.PATCHES,
}


class _Finder:
    """An import hook that patches a client which is first imported after `patch_clients` ran."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _PATCHES or name in _finding:
            return None
        _finding.add(name)  # another import hook may call this finder again
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            specs = (finder.find_spec(name, path, target) for finder in finders)
            spec = next(filter(None, specs), None)
        finally:
            _finding.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _patch(self._spec.name, module)


_finder = _Finder()
_finding: set[str] = set()


def patch_clients() -> None:
    """Safe to call again. The patches do nothing outside a monitored call."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    for name in _PATCHES:
        if name in sys.modules:
            __import__(name)  # waits, if another thread is in the middle of importing it
            _patch(name, sys.modules[name])


def _patch(name: str, module: ModuleType) -> None:
    try:
        _PATCHES[name](module)
    except Exception:
        _runtime.internal_error(f"patching {name}")
