"""Two weeks of simulated events, loaded through the ordinary ingest."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

import vqmon
from vqmon._redaction import flags_for, redact
from vqmon.settings import Settings
from vqmon_engine.demo import story
from vqmon_engine.demo.rollouts import load_rollouts
from vqmon_engine.demo.story import App
from vqmon_engine.ingest.events import ingest_lines
from vqmon_engine.pillars.footprint.carbon import grid
from vqmon_engine.store import Store
from vqmon_model.durations import DAY_S

Event = dict[str, Any]
_BATCH = 25_000
_GPU_INTERVAL_S = 60
_TOKENS = ("input_tokens", "cache_read_tokens", "output_tokens")
_OF_ROOT = ("streamed", "ttft_s", "flags", "sample_rate", "input_text", "output_text")


def load_history(
    store: Store, settings: Settings, now: float, scale: float = 1.0, seed: int = 1
) -> int:
    """Returns the number of events. `scale` multiplies the traffic."""
    first = _first_midnight(now)
    grid.save(
        store,
        (
            grid.Point(
                story.ZONE, "lifecycle", ts, 3600, story.grid_intensity(ts), "simulated", False
            )
            for ts in range(first, int(now) + 7 * DAY_S, 3600)  # ahead too, for the live calls
        ),
    )
    lines = map(msgspec.json.encode, events(now, scale, seed))
    count = load_rollouts(store, settings, first + 8 * DAY_S, seed)  # first, as it runs the fold
    while batch := list(itertools.islice(lines, _BATCH)):
        count += ingest_lines(store, settings, batch, "demo").accepted
    return count


def events(now: float, scale: float, seed: int) -> Iterator[Event]:
    """Events that are the same on every run of a day, but for the planted changes.

    Those changes, such as the leak, begin a fixed time before `now`.
    """
    start = _first_midnight(now)
    busy: Counter[int] = Counter()  # milliseconds of work on the pool, by interval
    for app in story.APPS:
        ts, arrivals = float(start), random.Random(f"{seed} {app.name}")
        for number in itertools.count():
            ts += arrivals.expovariate(app.conversations_a_day * scale * story.busyness(ts) / DAY_S)
            if ts >= now:
                break
            rng = random.Random(arrivals.getrandbits(64))
            for event in _conversation(rng, app, f"{app.name}-{number}", ts, now):
                if event["ts"] + event.get("duration_s", 0) < now:
                    yield event
                    if event.get("pool"):
                        _occupy(busy, event["ts"] - start, event["duration_s"])
    for interval in range(int(now - start) // _GPU_INTERVAL_S):
        ts = start + interval * _GPU_INTERVAL_S
        yield story.gpu_interval(ts, _GPU_INTERVAL_S, busy[interval] / 1000)


def _first_midnight(now: float) -> int:
    return (int(now) // DAY_S - story.HISTORY_DAYS) * DAY_S


def _occupy(busy: Counter[int], offset: float, seconds: float) -> None:
    interval, into = divmod(offset, _GPU_INTERVAL_S)
    here = min(seconds, _GPU_INTERVAL_S - into)
    busy.update({int(interval): int(here * 1000), int(interval) + 1: int((seconds - here) * 1000)})


def _conversation(
    rng: random.Random, app: App, conversation: str, ts: float, now: float
) -> Iterator[Event]:
    who = story.person(rng, app)
    shared: Event = {
        "v": 1, "type": "call", "environment": "simulated", "kind": "llm", "app": app.name,
        "name": app.function, "provider": app.provider, "pool": app.pool, "user": who.user,
        "segment": who.segment, "conversation": conversation, "streamed": True,
        "tags": {"customer": who.customer},
    }  # fmt: skip
    with vqmon.context(user=who.user):
        arm = story.arm(app)
    if arm:
        shared["experiments"] = {story.EXPERIMENT: arm}
        shared["arm_shares"] = {story.EXPERIMENT: 1 / len(story.ARMS)}
    sampled = rng.random() < story.SAMPLE_RATE
    for number in itertools.count():
        turn = story.turn(rng, app, who, (now - ts) / DAY_S, arm)
        call = {**shared, "id": f"{conversation}-{number}", "ts": ts, "model": turn.model}
        call |= {"request_model": turn.model, "release": story.release(app, (now - ts) / DAY_S)}
        if turn.failed:
            yield call | {
                "status": "error",
                "error_type": "TimeoutError",
                "duration_s": turn.ttft_s,
            }
            return
        call |= _outcome(turn, sampled)
        yield from _as_agent(call) if turn.uses_agent else [call]
        ts += turn.duration_s + rng.uniform(5, 40)
        if rng.random() >= app.follow_up:
            break
    if verdict := story.verdict(rng, app, who):
        yield {
            "v": 1, "type": "feedback", "id": f"{conversation}-rating", "ts": ts,
            "call_id": call["id"], **verdict,
        }  # fmt: skip


def _as_agent(call: Event) -> Iterator[Event]:
    """The same turn in steps, which share its time and tokens."""
    usage = {name: call.pop(name) for name in _TOKENS}
    yield call | {"kind": "function", "finish_reason": None}
    plain = {name: value for name, value in call.items() if name not in _OF_ROOT}
    first = {name: count // 4 for name, count in usage.items()}
    rest = {name: count - first[name] for name, count in usage.items()}
    no_model = dict.fromkeys(("provider", "model", "request_model", "finish_reason"))
    ts = call["ts"]
    for name, share, own in (
        ("search_catalogue", 0.1, no_model | {"kind": "retrieval"}),
        ("plan", 0.25, first | {"finish_reason": "tool_calls", "tool_calls": ["quote_price"]}),
        ("quote_price", 0.15, no_model | {"kind": "tool"}),
        ("write_reply", 0.5, rest),
    ):
        step = {"id": f"{call['id']}-{name}", "parent_id": call["id"], "name": name, "ts": ts}
        yield plain | step | own | {"duration_s": share * call["duration_s"]}
        ts += share * call["duration_s"]


def _outcome(turn: story.Turn, sampled: bool) -> Event:
    outcome: Event = {
        "duration_s": turn.duration_s,
        "ttft_s": turn.ttft_s,
        "finish_reason": "stop",
        "input_tokens": turn.input_tokens,
        "cache_read_tokens": turn.cached_tokens,
        "output_tokens": turn.output_tokens,
        "flags": flags_for(turn.reply, turn.prompt),
    }
    if sampled:
        outcome["sample_rate"] = story.SAMPLE_RATE
        outcome["input_text"], outcome["output_text"] = turn.prompt, redact(turn.reply)[0]
    return outcome
