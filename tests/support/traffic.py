"""Simulated users as events, for tests of experiments and alerts."""

import numpy as np

from tests.support.events import T0, call, feedback

HOUR, DAY = 3600, 86_400
LEAK = ["output:pii:email"]


def arm(name, users, *, seed=0, experiment="test", success=0.7, cost=0.01, leaks=None, **fields):
    """One rated call for each user, spread over two days. `leaks` of None leaves them unscanned."""
    rng = np.random.default_rng([seed, *name.encode()])
    rated, value = fields.pop("rated", 1), fields.pop("value", None)
    events = []
    for user in range(users):
        flags = {} if leaks is None else {"flags": LEAK if rng.random() < leaks else []}
        made = call(
            ts=T0 + rng.uniform(0, 2 * DAY),
            user=f"{name}-{user}",
            experiments={experiment: name},
            cost_usd=cost * rng.uniform(0.5, 1.5),
            **flags,
            **fields,
        )
        events.append(made)
        if rng.random() < rated:
            score = float(rng.random() < success)
            worth = {} if value is None else {"value_usd": value * score}
            events.append(feedback(call_id=made["id"], ts=made["ts"] + 30, score=score, **worth))
    return events


def traffic(start, end, *, per_hour=60, seed=0, cost=0.01, leaks=0.0, lag=60, **fields):
    """Scanned calls with a daily cycle and returning users. Half get a score and a value."""
    rng = np.random.default_rng([seed, int(start)])
    times = rng.uniform(start, end, rng.poisson(1.5 * per_hour * (end - start) / HOUR))
    times = times[1.5 * rng.random(len(times)) < 1 + 0.5 * np.sin(2 * np.pi * times / DAY)]
    events = []
    for ts in np.sort(times).tolist():
        made = call(
            **{
                "ts": ts,
                "user": f"u{rng.integers(2000)}",
                "model": "small",
                "cost_usd": cost * rng.uniform(0.5, 1.5),
                "flags": LEAK if rng.random() < leaks else [],
                **fields,
            }
        )
        events.append(made)
        if rng.random() < 0.5:
            score = float(rng.random() < 0.8)
            events.append(feedback(call_id=made["id"], ts=ts + lag, score=score, value_usd=score))
    return events
