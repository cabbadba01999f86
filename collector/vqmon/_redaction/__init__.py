"""Finds personal data and secrets. One search serves both to redact text and to report leaks."""

from vqmon._redaction.redactor import flags_for, redact, scan
from vqmon._redaction.settings import RedactionSettings

__all__ = ["RedactionSettings", "flags_for", "redact", "scan"]
