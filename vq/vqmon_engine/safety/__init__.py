"""Safety findings, rates and incidents. The names here are what a detector of your own needs."""

from vqmon_engine.safety.detector import Detector, Exchange, Finding

__all__ = ["Detector", "Exchange", "Finding"]
