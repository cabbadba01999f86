"""Prices a request, and says what to expect of the price."""

from datetime import UTC, datetime

import pytest

from vqmon_engine.pillars.cost.pricing import Pricer, Request
from vqmon_engine.settings import load_settings

NOW = datetime(2026, 11, 20, 12, tzinfo=UTC).timestamp()
TOKENS = {"input_tokens": 10_000, "output_tokens": 1_000}


def price(settings=None, ts=NOW, **fields):
    found = Pricer(load_settings(settings or {})).price(Request(ts, **fields))
    return found.usd, found.source, found.problem


def exact(micro_usd, source="list_price"):
    return pytest.approx(micro_usd / 1e6), source, ""


def at_least(micro_usd, problem, source="lower_bound"):
    return pytest.approx(micro_usd / 1e6), source, problem
