"""The H100 recording as events."""

from pathlib import Path

import numpy as np

_FOLDER = Path(__file__).with_name("h100")
CALLS, POWER = (
    np.genfromtxt(_FOLDER / name, delimiter=",", names=True, dtype=None, encoding="utf-8")
    for name in ("calls.csv", "power.csv")
)
DEVICE_J = float(POWER["energy_mj"][-1] - POWER["energy_mj"][0]) / 1000


def call_events(start, pool="h100", first_tokens=True):
    return [
        {
            "v": 1,
            "type": "call",
            "id": f"{pool}-{number:04}",
            "ts": start + arrival,
            "pool": pool,
            "duration_s": end - arrival,
            "ttft_s": first_token - arrival if first_tokens else None,
            "input_tokens": prompt,
            "output_tokens": output,
        }
        for number, (_, arrival, first_token, end, prompt, output, _) in enumerate(CALLS.tolist())
    ]


def gpu_events(start, pool="h100", every=1):
    """The counter's rise between every `every`-th reading. Readings are 25 ms apart."""
    kept = POWER[np.union1d(np.arange(0, len(POWER), every), [len(POWER) - 1])]
    rises = zip(kept["t_s"], np.diff(kept["t_s"]), np.diff(kept["energy_mj"]), strict=False)
    return [
        {
            "v": 1,
            "type": "gpu",
            "id": f"{pool}-{start}-{every}-{number}",
            "ts": start + float(seconds),
            "pool": pool,
            "device": f"GPU-{pool}",
            "duration_s": float(length),
            "energy_j": float(millijoules) / 1000,
        }
        for number, (seconds, length, millijoules) in enumerate(rises)
    ]


def error(joules, phase):
    """Σ|estimate − reference| ÷ Σ reference over the phases whose name starts with `phase`."""
    chosen = np.char.startswith(CALLS["phase"], phase)
    reference = CALLS["reference_j"][chosen]
    return float(np.abs(np.asarray(joules, float)[chosen] - reference).sum() / reference.sum())
