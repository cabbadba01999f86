"""The settings in the form that the hot path needs, made afresh after `configure` and a fork."""

from collections.abc import Callable

from vqmon import _runtime
from vqmon._calls.values import label


class Config:
    def __init__(self) -> None:
        # Imported here, so that `import vqmon` does not load pydantic.
        from vqmon._calls.endpoints import Endpoints
        from vqmon._calls.settings import CaptureSettings, KeepTextSettings
        from vqmon._calls.text import storable
        from vqmon._redaction import RedactionSettings, flags_for

        settings = _runtime.settings()
        capture = settings.section("capture", CaptureSettings)
        self.disabled = settings.disabled
        self.clients = capture.clients and not settings.disabled
        self.ask_stream_usage = capture.ask_stream_usage
        self.max_text_chars = capture.max_text_chars
        self.scan_outputs = settings.section("redaction", RedactionSettings).scan_outputs
        self.flags_for = flags_for
        self.storable = storable
        self.short_texts: dict[str, str] = {}  # redacted tags: the same few come again and again
        self.sample_rate = settings.sample_rate
        self.hold_s = 3600 * settings.section("keep_text", KeepTextSettings).hold_hours
        self.user_key = settings.user_key.get_secret_value() if settings.user_key else None
        self.zone = label(settings.zone)
        self.pool_has_zone = settings.pool_has_zone
        self.endpoints = Endpoints(settings.endpoints)
        names = ("app", "environment", "release")
        self.labels = {name: text for name in names if (text := label(getattr(settings, name)))}
        self._sampled_pools: set[str] = set()

    def sample_pool(self, pool: str) -> None:
        if pool not in self._sampled_pools:
            self._sampled_pools.add(pool)
            from vqmon._gpu import ensure_sampler

            ensure_sampler(pool)


current: Config | None = None
patchers: list[Callable[[], None]] = []  # added by `vqmon/__init__.py`, to avoid an import cycle
_resets = 0


def load() -> Config:
    """Callers on the hot path write `config.current or config.load()`."""
    global current
    resets = _resets
    loaded = Config()
    if loaded.clients:
        for patch in patchers:
            patch()
    if resets == _resets:  # else `configure` ran meanwhile
        current = loaded
    return loaded


def warn(message: str) -> None:
    """Tell of a mistake in the app's use of vqmon, without raising."""
    _runtime.warn(message, message)


def _forget() -> None:
    global current, _resets
    _resets += 1
    current = None


_runtime.on_reset(_forget)
