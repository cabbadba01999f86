"""What a job is, and the time windows that it works on."""

from vqmon_engine.jobs.job import Context, Job
from vqmon_engine.jobs.windows import WINDOW_S, Windows

__all__ = ["WINDOW_S", "Context", "Job", "Windows"]
