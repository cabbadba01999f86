"""The top-level settings. Each part of vqmon declares its own table as a `Section`."""

import os
import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
)

from vqmon.settings.validation import validate

T = TypeVar("T")

# Named by path, so that a table's model is only imported when somebody fills the table in.
SDK_SECTIONS = {
    "capture": "vqmon._calls.settings:CaptureSettings",
    "gpu": "vqmon._gpu.settings:GpuSettings",
    "keep_text": "vqmon._calls.settings:KeepTextSettings",
    "redaction": "vqmon._redaction.settings:RedactionSettings",
    "spool": "vqmon._delivery.settings:SpoolSettings",
}
# Checked by the exporters and the engine, which may share a file with the app.
OTHER_SECTIONS = (
    "alerts", "carbon", "drift", "energy", "experiments", "judge", "kafka", "otel",
    "pools", "prices", "prometheus", "quality", "retention", "safety", "serve", "utility",
    "value", "vq", "models",
)  # fmt: skip


class Section(BaseModel):
    """Base of every table of settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Endpoint(Section):
    """The provider, pool and zone of a `host:port`."""

    provider: str | None = None
    pool: str | None = None
    zone: str | None = None


def _default_home() -> Path:
    # Unlike Path.home(), expanduser does not raise for a user id that has no home.
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "vqmon").absolute()


def _absolute(value: object) -> object:
    # Resolved once, so that a later chdir does not move the spool.
    return os.path.abspath(os.path.expanduser(value)) if isinstance(value, str | Path) else value


def _urls(value: object) -> object:
    """Split on spaces, and on commas that start a URL: a Kafka URL lists brokers by comma."""
    if not isinstance(value, str):
        return value
    urls: list[str] = []
    for word in value.split():
        for position, piece in enumerate(filter(None, word.split(","))):
            is_broker = "://" not in piece and not piece.isalpha()
            if position and is_broker:
                urls[-1] += "," + piece
            else:
                urls.append(piece)
    return urls


def _of_a_server(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().lower().startswith(("http://", "https://")):
        raise ValueError("it should read http://TOKEN@host:8765, or https://")
    return url


class Settings(Section):
    home: Annotated[Path, BeforeValidator(_absolute)] = Field(default_factory=_default_home)
    export: Annotated[tuple[str, ...], BeforeValidator(_urls)] = Field(default=(), repr=False)
    store: SecretStr | None = None
    rollouts_url: Annotated[SecretStr, AfterValidator(_of_a_server)] | None = None
    disabled: bool = False
    app: str | None = None
    environment: str | None = None
    release: str | None = None
    zone: str | None = None
    pue: float = Field(default=1.0, ge=1.0, le=5.0)
    sample_rate: float = Field(default=0.1, ge=0.0, le=1.0)
    user_key: SecretStr | None = None
    endpoints: dict[str, Endpoint] = Field(default_factory=dict)

    _tables: Mapping[str, Any] = PrivateAttr(default_factory=dict)
    _checked: dict[str, Any] = PrivateAttr(default_factory=dict)
    _file: Path | None = PrivateAttr(default=None)
    _on_error: Callable[[str], None] | None = PrivateAttr(default=None)

    @property
    def file(self) -> Path | None:
        """The vqmon.toml that was read, if any."""
        return self._file

    @property
    def folder(self) -> Path:
        """Where a relative path in the settings starts: at vqmon.toml, or else here."""
        return self._file.parent if self._file else Path.cwd()

    def given(self) -> dict[str, Any]:
        """Every setting, and the tables as they were written, to compare with others."""
        return {**self.model_dump(), **self._tables}

    def section(self, name: str, model: type[T]) -> T:
        """The table `name` as `model`, a `Section` or a `dict[str, Section]`."""
        known = self._checked  # once, as pydantic is slow to find a private attribute
        if name not in known:
            known[name] = validate(model, self._tables.get(name, {}), (name,), self._on_error)
        checked: T = known[name]
        return checked

    def pool_has_zone(self, name: str) -> bool:
        """For the SDK, which lacks the model of `[pools]` and leaves its checking to the engine."""
        pools = self._tables.get("pools")
        pool = pools.get(name) if isinstance(pools, Mapping) else None
        return isinstance(pool, Mapping) and bool(pool.get("zone"))

    def check(self, sections: Mapping[str, str]) -> None:
        """Validate now those of `sections` (name to import path) that were filled in."""
        for name in self._tables.keys() & sections.keys():
            self.section(name, pkgutil.resolve_name(sections[name]))
