"""Settings: arguments, then VQMON_* variables, then vqmon.toml."""

from vqmon._settings.model import SDK_SECTIONS, Endpoint, Section, Settings
from vqmon._settings.sources import load

__all__ = ["SDK_SECTIONS", "Endpoint", "Section", "Settings", "load"]
