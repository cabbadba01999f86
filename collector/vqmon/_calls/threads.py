"""Carries the current call into threads and later jobs, which unlike tasks start with no context.

Only vqmon's own variable is carried over, and only for the length of the job.
"""

import functools
import sys
import threading
from collections.abc import Callable
from time import perf_counter, time_ns
from types import ModuleType
from typing import Any, cast

from vqmon import _runtime
from vqmon._calls import config, identity
from vqmon._calls.facts import Spec
from vqmon._calls.frames import OUTSIDE, Frame, here
from vqmon._calls.loops import is_looping
from vqmon._calls.patches import replace
from vqmon._calls.scopes import NOBODY, Scope
from vqmon._calls.tree import Call

_POOL_METHODS = (
    "apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered",
)  # fmt: skip
# Threads of these pools serve many callers, so they inherit no frame. A job may bring its own.
_POOL_PACKAGES = ("concurrent.futures", "multiprocessing", "anyio", "trio", "vqmon")
_FRAME_ATTRIBUTE = "_vqmon_frame"


class _Inherited:
    """The frame of a thread that a call started.

    Once the call is over, a thread that runs a loop may be serving other users. Its requests are
    then recorded as root calls, with no user or conversation.
    """

    exchange = outer = None

    def __init__(self, frame: Frame, call: Call) -> None:
        self._scope, self._call = frame.scope, call
        # Detach at once if the call is over, or a self-restarting timer would stay in it for ever.
        self._is_detached = not call.is_running()
        self.thread = 0

    @property
    def scope(self) -> Scope:
        return self._scope if self._is_the_calls() else NOBODY

    @property
    def call(self) -> Call | None:
        if self._is_the_calls():
            return self._call
        current = config.current or config.load()
        if current.disabled:
            return None
        now, spec = time_ns(), Spec("worker thread", (self._call.root or self._call).spec.app)
        key = now << 64 | identity.random_bits(64)
        stray = Call(spec, current, NOBODY, identity.process, key, now, perf_counter())
        stray.status, stray.held, stray.is_stray = "ok", None, True
        return stray

    def _is_the_calls(self) -> bool:
        if not (self._is_detached or self._call.is_running()):
            self._is_detached = self.thread == threading.get_ident() and is_looping(sys._getframe())
        return not self._is_detached


def patch_threads(module: ModuleType) -> None:
    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def start(self: threading.Thread, /, *args: Any, **kwargs: Any) -> Any:
            try:
                frame = _to_carry()
                if frame and frame.call and self.ident is None and not _serves_a_pool(self):
                    _bequeath(self, _Inherited(frame, frame.call))
            except Exception:
                _runtime.internal_error("starting a thread")
            return original(self, *args, **kwargs)

        return start

    _patch(module.Thread, "start", wrap)


def patch_thread_pool(module: ModuleType) -> None:
    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def submit(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            frame = _to_carry()
            # That subclass pickles its jobs, for another interpreter.
            if frame is None or type(self).__name__ == "InterpreterPoolExecutor":
                return original(self, function, *args, **kwargs)
            return original(self, _run_in, frame, function, *args, **kwargs)

        return submit

    _patch(module.ThreadPoolExecutor, "submit", wrap)


def patch_multiprocessing(module: ModuleType) -> None:
    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def submit(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if (frame := _to_carry()) is not None:
                if args:
                    args = (functools.partial(_run_in, frame, args[0]), *args[1:])
                for name in ("func", "callback"):  # joblib hands out its next job in the callback
                    if kwargs.get(name):
                        kwargs[name] = functools.partial(_run_in, frame, kwargs[name])
            return original(self, *args, **kwargs)

        return submit

    for name in _POOL_METHODS:
        _patch(module.ThreadPool, name, wrap)


def patch_background_tasks(module: ModuleType) -> None:
    """Starlette's and FastAPI's, which run after the response has gone out."""

    def wrap_init(original: Callable[..., Any]) -> Callable[..., Any]:
        def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
            original(self, *args, **kwargs)
            if (frame := _to_carry()) is not None:
                vars(self)[_FRAME_ATTRIBUTE] = frame

        return __init__

    def wrap_call(original: Callable[..., Any]) -> Callable[..., Any]:
        async def __call__(self: Any) -> Any:
            outer = here.get()
            here.set(vars(self).get(_FRAME_ATTRIBUTE, outer))
            try:
                return await original(self)
            finally:
                here.set(outer)

        return __call__

    _patch(module.BackgroundTask, "__init__", wrap_init)
    _patch(module.BackgroundTask, "__call__", wrap_call)


def _patch(owner: type, name: str, wrap: Callable[[Any], Callable[..., Any]]) -> None:
    replace(owner, name, wrap(getattr(owner, name)))


def _to_carry() -> Frame | None:
    frame: Any = here.get()
    if frame is OUTSIDE or (config.current is not None and not config.current.clients):
        return None
    return frame if type(frame) is Frame else Frame(frame.scope, frame.call)


def _serves_a_pool(thread: threading.Thread) -> bool:
    maker = getattr(vars(thread).get("_target"), "__module__", None) or type(thread).__module__
    return any(f"{maker}.".startswith(f"{package}.") for package in _POOL_PACKAGES)


def _bequeath(thread: threading.Thread, frame: _Inherited) -> None:
    original, own = thread.run, vars(thread).get("run")

    def run() -> None:
        vars(thread).pop("run", None)  # which would otherwise keep the thread alive
        vars(thread).update({"run": own} if own else {})
        frame.thread = threading.get_ident()
        _run_in(cast(Frame, frame), original)

    vars(thread)["run"] = run


def _run_in(frame: Frame, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = here.set(frame)
    try:
        return function(*args, **kwargs)
    finally:
        here.reset(token)
