"""LiteLLM's cache, and the usage of its streams. Its requests are captured beneath it."""

import sys
from types import ModuleType
from typing import Any

from vqmon import _runtime
from vqmon._calls.frames import here
from vqmon._calls.patches import replace
from vqmon._clients.caches import on_hit
from vqmon._readers import detection
from vqmon._readers.reading import Reading

VERSIONS = {"litellm": ("1.80", "1.114")}


def patch(module: ModuleType) -> None:
    if module.__name__ == "litellm.main":
        _ask_for_usage(module)
    else:
        on_hit(module.LLMCachingHandler, "_convert_cached_result_to_model_response", _read_hit)
        on_hit(module.LLMCachingHandler, "_process_async_embedding_cached_response", _read_vectors)


def _read_hit(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Reading:
    reading = Reading(request_model=kwargs.get("model"))
    stored = args[1] if len(args) > 1 else kwargs["cached_result"]
    if detection.read(reading, stored) is None:
        reading.textless = True
    return reading


def _read_vectors(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Reading | None:
    _, has_all = result
    model = kwargs.get("model")
    return Reading(textless=True, is_lookup=True, request_model=model) if has_all else None


def _ask_for_usage(module: ModuleType) -> None:
    """Asks the provider for a stream's usage.

    The option is added after LiteLLM has read the app's options, which decide whether LiteLLM
    passes the usage on to the app.
    """
    original = module.get_optional_params

    def get_optional_params(*args: Any, **kwargs: Any) -> Any:
        params = original(*args, **kwargs)
        call = here.get().call
        if call is not None and call.config.ask_stream_usage and call.config.clients:
            try:
                is_open = params.get("stream") is True and "stream_options" not in params
                if is_open and _takes_option(kwargs):
                    params["stream_options"] = {"include_usage": True}
            except Exception:
                _runtime.internal_error("asking for a stream's usage")
        return params

    replace(module, "get_optional_params", get_optional_params)


def _takes_option(kwargs: dict[str, Any]) -> bool:
    supported = sys.modules["litellm"].get_supported_openai_params(
        model=kwargs["model"], custom_llm_provider=kwargs["custom_llm_provider"]
    )
    return "stream_options" in (supported or ())
