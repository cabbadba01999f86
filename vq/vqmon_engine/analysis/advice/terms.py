"""Changes that need no more than the workload itself: a cheaper tier, and fewer wasted calls."""

from collections import Counter
from collections.abc import Iterator

from vqmon_engine.analysis.advice.plans import Change, Plan
from vqmon_engine.analysis.advice.workloads import Workload
from vqmon_engine.pillars.cost.terms import DEARER_TIERS

NOBODY_WAITS = "Nobody seems to wait for these answers: no stream, conversation or tool call."
_ENDINGS = {"error": "failed", "ok": "worked for a call that then failed or was given up"}


def tiers(workload: Workload) -> Iterator[Change]:
    if workload.can_wait:
        yield Change(
            "tier",
            Plan(tier="batch"),
            "Send as batches, or on the flex tier",
            f"{NOBODY_WAITS} A batch may take a day. Flex, where offered, costs the same.",
            workload.key.rollout("batch"),
        )
    elif any(part.mean.service_tier.lower() in DEARER_TIERS for part in workload.slices):
        yield Change(
            "tier",
            Plan(tier=""),
            "Use the standard tier",
            "Slower answers at busy times would do.",
            workload.key.rollout("standard"),
        )


def failures(workload: Workload) -> Iterator[Change]:
    counts: Counter[str] = Counter()
    statuses: Counter[str] = Counter()
    for part in workload.slices:
        if part.is_wasted and part.is_billed:
            statuses["error" if part.status == "ok" else part.status] += part.requests
            counts[_ENDINGS.get(part.status, f"were {part.status}")] += part.requests
    if counts:
        found = ", ".join(f"{count:,} {ending}" for ending, count in counts.most_common())
        yield Change(
            "failures",
            Plan(drops_wasted=True),
            "Stop paying for failed and abandoned calls",
            f"Of {workload.requests:,} requests, {found}. This is the most to gain: it takes "
            "all of them to be avoidable, and their answers to be of no use.",
            f"vqmon calls {workload.key.flags()} --status {statuses.most_common(1)[0][0]}",
        )
