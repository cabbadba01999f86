"""Finding the rate of a request: by tier, region, name and host, or from an override."""

from datetime import UTC, date, datetime, timedelta

import pytest

from tests.support.prices import TOKENS, at_least, exact, price
from vqmon.errors import VqmonError
from vqmon_engine import doctor
from vqmon_engine.pillars.cost import catalogue, pricing
from vqmon_engine.pillars.cost.pricing import Pricer, Request
from vqmon_engine.settings import load_settings

SONNET = "anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize(
    ("provider", "model", "fields", "expected"),
    [
        ("openai", "gpt-5", {"service_tier": "flex"}, exact(11_250)),
        ("openai", "gpt-5", {"service_tier": "batch"}, exact(11_250)),
        ("openai", "gpt-5", {"service_tier": "priority"}, exact(45_000)),
        ("openai", "gpt-5", {"service_tier": "scale"}, (None, "", "prepaid capacity")),
        ("openai", "gpt-5", {"service_tier": "later"}, (None, "", "unknown tier")),
        ("azure", "gpt-4.1", {"service_tier": "batch"}, exact(14_000)),
        ("aws", "us.amazon.nova-pro-v1:0", {"service_tier": "priority"}, exact(11_200 * 1.75)),
        ("aws", "us.amazon.nova-pro-v1:0", {"service_tier": "flex"}, exact(5_600)),
        ("google", "gemini-2.5-flash", {"service_tier": "priority"}, exact(5_500 * 1.8)),
        ("google", "gemini-2.5-flash", {"service_tier": "flex"}, exact(2_750)),
        ("anthropic", "claude-opus-5", {"service_tier": "batch"}, exact(37_500)),
        (
            "anthropic",
            "claude-opus-5",
            {"service_tier": "priority"},
            at_least(75_000, "no rate for the priority tier"),
        ),
        ("anthropic", "claude-opus-5", {"billing": {"speed": "fast"}}, exact(150_000)),
        (
            "anthropic",
            "claude-opus-5",
            {"billing": {"speed": "fast", "region": "us"}},
            exact(165_000),
        ),
        (
            "anthropic",
            "claude-haiku-4-5",
            {"billing": {"speed": "fast"}},
            at_least(15_000, "no rate for fast speed"),
        ),
        ("", "gpt-5.4", {"endpoint": "eu.api.openai.com:443"}, exact(44_000)),
        ("", "gpt-5", {"endpoint": "eu.api.openai.com:443"}, exact(22_500)),
        ("", "claude-opus-5", {"endpoint": "us-east5-aiplatform.googleapis.com"}, exact(82_500)),
        ("", "claude-opus-5", {"endpoint": "aiplatform.eu.rep.googleapis.com"}, exact(82_500)),
        ("", "claude-opus-5", {"endpoint": "aiplatform.googleapis.com:443"}, exact(75_000)),
        ("", "gemini-2.5-flash", {"endpoint": "us-east5-aiplatform.googleapis.com"}, exact(5_500)),
        ("aws", "claude-sonnet-4-5-20250929", {"request_model": f"global.{SONNET}"}, exact(45_000)),
        ("aws", "claude-sonnet-4-5-20250929", {"request_model": f"us.{SONNET}"}, exact(49_500)),
        (
            "aws",
            "claude-sonnet-4-5-20250929",
            {"request_model": "arn:aws:bedrock:us-east-1:1:application-inference-profile/x1"},
            at_least(45_000, "unknown Bedrock profile"),
        ),
        (
            "",
            "eu.amazon.nova-pro-v1:0",
            {"endpoint": "bedrock-runtime.eu-west-3.amazonaws.com:443"},
            at_least(11_200, "no rate for region eu-west-3"),
        ),
        ("", SONNET, {"endpoint": "bedrock-mantle.eu-west-1.api.aws:443"}, exact(49_500)),
        ("", SONNET, {"endpoint": "bedrock-runtime-fips.us-east-1.amazonaws.com"}, exact(49_500)),
        ("aws", "openai.gpt-oss-120b", {}, exact(2_100)),
        ("", "gpt-4o", {"endpoint": "eastus.api.cognitive.microsoft.com:443"}, exact(35_000)),
        ("", "openai/gpt-oss-120b", {"endpoint": "api.together.ai:443"}, exact(2_100)),
        ("", "models/gemini-2.5-flash", {}, exact(5_500)),
        ("google", "publishers/google/models/gemini-2.5-flash", {}, exact(5_500)),
        ("anthropic", "anthropic/claude-opus-5", {}, exact(75_000)),
        ("openai", "gpt-realtime", {}, at_least(56_000, "no counts by modality")),
        ("openai", "whisper-1", {}, (None, "", "not priced by token")),
        (
            "openai",
            "gpt-4o",
            {"usage_gap": "cut short"},
            at_least(35_000, "cut short", "partial_usage"),
        ),
        ("openai", "gpt-4o", {"usage": {"pies": 1}}, at_least(35_000, "no rate for pies")),
        (
            "openai",
            "gpt-audio",
            {"usage": {"input_audio_tokens": 10_001}},
            (None, "", "input_audio_tokens do not fit the input"),
        ),
    ],
)
def test_tiers_regions_names_and_hosts(provider, model, fields, expected):
    assert price(provider=provider, model=model, **TOKENS, **fields) == expected


def test_a_gap_is_the_reason_where_there_is_no_usage():
    assert price(model="gpt-4o", usage_gap="unreadable reply") == (None, "", "unreadable reply")


def test_this_machine_is_found_under_any_of_its_names():
    settings = {"endpoints": {"127.0.0.1:8000": {"provider": "openai"}}}
    for endpoint in ("localhost:8000", "[::1]:8000"):
        assert price(settings, model="gpt-4o", endpoint=endpoint, **TOKENS) == exact(35_000)
    assert price(settings, model="gpt-4o", endpoint="localhost:1", **TOKENS)[0] is None


def test_overrides_of_units_and_tiers():
    own = [
        {"model": "gpt-5*", "units": {"code_executions": 0.03}},
        {"model": "gpt-5", "service_tier": "scale", "input_mtok": 1, "output_mtok": 1},
        {"model": "dall-e-3", "units": {"images": 0.04}},
    ]
    settings = {"prices": {"overrides": own}}
    used = {"model": "gpt-5", "usage": {"code_executions": 2}, **TOKENS}
    assert price(settings, **used) == exact(22_500 + 60_000, "override")
    assert price(settings, **used, service_tier="scale") == exact(11_000 + 60_000, "override")
    assert price(settings, model="dall-e-3", usage={"images": 2}) == exact(80_000, "override")
    assert price(settings, **used | {"model": "gpt-5-new"}) == (
        at_least(60_000, "no rate for tokens")
    )
    with pytest.raises(VqmonError, match="both input_mtok and output_mtok"):
        load_settings({"prices": {"overrides": [{"model": "m", "input_mtok": 1}]}})


def test_rates_are_looked_up_once_a_day_unless_they_change_by_the_hour(monkeypatch):
    looked_up, look_up = [], pricing.look_up
    monkeypatch.setattr(pricing, "look_up", lambda *args: looked_up.append(1) or look_up(*args))
    monkeypatch.setattr(pricing, "_MAX_RATES", 50)
    pricer, day = Pricer(load_settings()), datetime(2025, 6, 1, tzinfo=UTC).timestamp()
    hours = [day + 3600 * hour for hour in range(24)]
    assert len({pricer.price(Request(ts, model="gpt-4o", **TOKENS)) for ts in hours}) == 1
    assert len(looked_up) == 1
    off_peak = {
        pricer.price(Request(ts, "deepseek", "", "deepseek-chat", **TOKENS)) for ts in hours
    }
    assert len(off_peak) == 2
    for number in range(100):
        pricer.price(Request(day, model=str(number)))
    assert len(pricer._rates) <= 50


@pytest.mark.parametrize(("days", "level"), [(60, "ok"), (61, "note")])
def test_doctor_says_when_the_prices_are_old(days, level):
    checked = catalogue.checked_on()
    assert checked >= date(2026, 12, 1)
    check = doctor.price_age(checked + timedelta(days))
    assert (check.level, f"{checked}, {days} days ago" in check.message) == (level, True)
