"""Builds GPU intervals, and reads what the energy jobs made of them."""

from tests.support.events import T0, event


def intervals(start, end, watts=100, step=1, pool="p", device="GPU-a", **fields):
    """From `start` to `end`, in seconds after T0."""
    return [
        event("gpu", ts=T0 + start + number * step, duration_s=step, energy_j=watts * step)
        | {"pool": pool, "device": device, **fields}
        for number in range(round((end - start) / step))
    ]


def figures(store, column="energy_j"):
    found = store.columns(f"SELECT id, {column} AS figure FROM call_facts")
    return dict(zip(found["id"], found["figure"], strict=True))
