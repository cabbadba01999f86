"""Incremental jobs: what one is, and how they are run."""

from vqmon_engine.jobs.job import Context, Job
from vqmon_engine.jobs.windows import WINDOW_S, Windows

__all__ = ["WINDOW_S", "Context", "Job", "Windows"]
