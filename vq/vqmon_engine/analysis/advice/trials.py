"""The command that tries a change on real users."""

import re

from vqmon_engine.analysis.advice.workloads import Key


def rollout(key: Key, arm: str) -> str:
    name = re.sub(r"[^\w.]+", "-", f"{key.name or key.app}-{arm}").strip("-")
    return f"vqmon rollout start {name} --arm {arm} --steps 10,50,100"
