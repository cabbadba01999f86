"""A reply from a framework's cache is a request that cost nothing."""

from collections.abc import Callable
from typing import Any

from vqmon import _runtime
from vqmon._calls.frames import here
from vqmon._calls.patches import replace
from vqmon._calls.recording import add_cache_hit
from vqmon._readers.reading import Reading

# From a function's result and arguments. None if it was no hit.
HitReader = Callable[[Any, tuple[Any, ...], dict[str, Any]], Reading | None]


def on_hit(owner: Any, name: str, read: HitReader) -> None:
    """Older versions may lack the function. Their hits show as calls without a request."""
    original = getattr(owner, name, None)
    if original is None:
        return

    def looking_up(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        frame = here.get()
        if frame.call is not None and frame.call.config.clients:
            try:
                if (reading := read(result, args, kwargs)) is not None:
                    add_cache_hit(frame, reading)
            except Exception:
                _runtime.internal_error("reading a cached reply")
        return result

    replace(owner, name, looking_up)
