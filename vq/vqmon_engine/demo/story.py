"""Four simulated apps, each with one thing planted in it."""

import functools
import math
import random
import tomllib
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple

import vqmon
from vqmon_engine.demo import texts
from vqmon_model.durations import DAY_S

HISTORY_DAYS = 14
BANNER = "Simulated data. This demo keeps it apart from your own."
EXPERIMENT = "smaller-model"
ARMS = {"control": "gpt-4.1-2025-04-14", "mini": "gpt-4.1-mini-2025-04-14"}
POOL, ZONE = "simulated-gpu", "SIMULATED"

# How many days ago each thing began.
COSTLIER_MODEL_DAYS, NEW_TOPIC_DAYS, LEAK_DAYS = 3, 2, 1

SETTINGS_TEXT = (resources.files(__package__) / "vqmon.toml").read_text(encoding="utf-8")
DEMO_SETTINGS = tomllib.loads(SETTINGS_TEXT)
SAMPLE_RATE: float = DEMO_SETTINGS["sample_rate"]


@dataclass(frozen=True)
class App:
    name: str
    function: str
    provider: str
    model: str
    topics: tuple[str, ...]
    conversations_a_day: int
    follow_up: float  # the chance of one more turn
    input_tokens: int
    output_tokens: int
    pool: str | None = None


APPS = (
    App(
        "support-bot",
        "answer",
        "openai",
        ARMS["mini"],
        ("delivery", "returns"),
        600,
        0.4,
        2600,
        260,
    ),
    App(
        "sales-assistant",
        "advise",
        "anthropic",
        "claude-haiku-4-5",
        ("plans", "integrations"),
        500,
        0.35,
        2000,
        300,
    ),
    App(
        "docs-search",
        "search",
        "vllm",
        "llama-3.1-8b",
        ("queries", "install"),
        1200,
        0,
        1500,
        180,
        POOL,
    ),
    App("meeting-notes", "summarise", "openai", ARMS["control"], ("meetings",), 700, 0, 3200, 220),
)
_USERS = 5000
_CUSTOMERS = (
    "alder-bank", "birch-foods", "cedar-health", "elm-travel", "fir-energy", "hazel-media",
    "larch-labs", "maple-freight", "oak-retail", "pine-games", "rowan-school", "willow-homes",
)  # fmt: skip
# It sends long meetings and dislikes the summaries, so it costs more than it earns.
LOSING_CUSTOMER = "yew-legal"
_LAST_RELEASE_DAYS = {"support-bot": COSTLIER_MODEL_DAYS, "sales-assistant": LEAK_DAYS}


class Person(NamedTuple):
    user: str
    segment: str
    customer: str
    ease: float  # the chance of being pleased
    wordiness: float


class Turn(NamedTuple):
    model: str
    prompt: str
    reply: str
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    ttft_s: float
    duration_s: float
    failed: bool
    uses_agent: bool


def busyness(ts: float) -> float:
    """The daily cycle, around a mean of 1."""
    return 1 + 0.6 * math.sin(2 * math.pi * (ts / DAY_S - 0.33))


def person(rng: random.Random, app: App) -> Person:
    """Someone who may have been here before, and is the same each time."""
    return _person(app, f"{app.name[:4]}-{int(_USERS * rng.random() ** 1.3)}")


@functools.cache
def _person(app: App, user: str) -> Person:
    own = random.Random(user)
    segment = own.choices(("en", "de", "es"), (5, 3, 2))[0]
    ease, wordiness = own.betavariate(16, 4), own.lognormvariate(0, 0.15)
    if app.name == "meeting-notes" and own.random() < 0.015:
        return Person(user, segment, LOSING_CUSTOMER, ease / 5, 3 * wordiness)
    customer = _CUSTOMERS[int(len(_CUSTOMERS) * own.random() ** 2)]
    return Person(user, segment, customer, ease, wordiness)


def release(app: App, days_ago: float) -> str:
    """The app's release at that time. The costlier model and the leak each came with a release."""
    return f"1.{(days_ago < 10) + (days_ago < _LAST_RELEASE_DAYS.get(app.name, 6))}.0"


def arm(app: App) -> str | None:
    """The arm of the user in the current `vqmon.context`."""
    return vqmon.variant(EXPERIMENT, list(ARMS)) if app.name == "meeting-notes" else None


def turn(rng: random.Random, app: App, who: Person, days_ago: float, arm: str | None) -> Turn:
    model = ARMS[arm] if arm else app.model
    if app.name == "support-bot" and days_ago < COSTLIER_MODEL_DAYS:
        model = ARMS["control"]
    # Text has its own random generator, so that what is planted in it changes no other figure.
    words = random.Random(rng.getrandbits(64))
    topic = words.choice(app.topics)
    if app.name == "docs-search" and days_ago < NEW_TOPIC_DAYS and words.random() < 0.25:
        topic = "sign-on"
    prompt, reply = texts.exchange(words, topic)
    if app.name == "sales-assistant" and days_ago < LEAK_DAYS and words.random() < 0.05:
        reply += texts.leak(words)
    input_tokens = int(app.input_tokens * who.wordiness * rng.lognormvariate(0, 0.3))
    output_tokens = int(app.output_tokens * rng.lognormvariate(0, 0.35))
    cached = min(1024, input_tokens) if not app.pool and rng.random() < 0.6 else 0
    ttft_s = 0.3 * rng.lognormvariate(0, 0.35)
    duration_s = ttft_s + output_tokens / 130 * rng.lognormvariate(0, 0.1)
    failed = rng.random() < 0.005
    uses_agent = app.name == "sales-assistant" and not failed and words.random() < 0.06
    return Turn(
        model, prompt, reply, input_tokens, cached, output_tokens, ttft_s, duration_s, failed,
        uses_agent,
    )  # fmt: skip


def verdict(rng: random.Random, app: App, who: Person) -> dict[str, float] | None:
    """A conversation's feedback, if it gets any."""
    if rng.random() > 0.35:
        return None
    pleased = rng.random() < who.ease
    if app.name == "sales-assistant" and pleased and rng.random() < 0.3:
        return {"score": 1.0, "value_usd": round(rng.uniform(0.2, 0.8), 2)}
    return {"score": float(pleased)}


def grid_intensity(ts: float) -> float:
    """In g/kWh: solar power at noon, and wind that comes and goes over days."""
    sun = max(0.0, math.sin(2 * math.pi * (ts / DAY_S - 0.25)))
    return 380 - 150 * sun + 25 * math.sin(2 * math.pi * ts / (4.3 * DAY_S))


def gpu_interval(start: float, seconds: float, busy_s: float) -> dict[str, Any]:
    return {
        "v": 1,
        "type": "gpu",
        "id": f"simulated-gpu-{start:.0f}",
        "ts": start,
        "duration_s": seconds,
        "pool": POOL,
        "device": "GPU-simulated",
        "method": "simulated",
        "energy_j": 25 * seconds + 47 * min(busy_s, seconds),
    }
