"""Carries events from the app's threads to the spool and on to their destinations."""

from vqmon._delivery.writer import add_idle_hook, intercept, start, submit

__all__ = ["add_idle_hook", "intercept", "start", "submit"]
