"""Stores, for each hour, VQ over the trailing day by app, model and variant."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from vqmon_engine.analysis.score import tallies
from vqmon_engine.analysis.score.assessment import LABELS, assess, segment_codes
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.analysis.score.utility import STAGES, UtilityModel
from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.pillars.value import ValueSettings
from vqmon_model.durations import HOUR_S
from vqmon_model.measures import MOST_SCORED

_SPAN_S = 24 * HOUR_S
_HOURS_AT_ONCE = 120


def _note(context: Context, windows: Windows) -> None:
    # Only noted here: neighbouring batches share most of their trailing days.
    due = context.store.load_state("scores_due") or []
    context.store.save_state("scores_due", Windows([*due, *windows], HOUR_S).starts)


def _score(context: Context) -> None:
    store, settings = context.store, context.settings
    scales, utility = settings.section("vq", VqSettings), UtilityModel(settings)
    used = repr((scales, settings.section("value", ValueSettings), utility.fingerprint))
    due = store.load_state("scores_due") or []
    if used != store.load_state("scores_settings"):
        due += store.column("SELECT DISTINCT bucket FROM unit_rollup WHERE grain = 3600")
    elif not due:
        return
    later = (hour + step for hour in due for step in range(0, _SPAN_S, HOUR_S))
    hours = Windows([*due, *(hour for hour in later if hour <= context.now)], HOUR_S).starts
    for first in range(0, len(hours), _HOURS_AT_ONCE):
        chunk = hours[first : first + _HOURS_AT_ONCE]
        rows = _rows(context, chunk, scales, utility)
        store.replace_rows("scores", Windows(chunk, HOUR_S).sql("bucket"), rows)
    store.save_state("scores_due", [])
    store.save_state("scores_settings", used)


def _rows(
    context: Context, hours: list[int], scales: VqSettings, utility: UtilityModel
) -> Iterator[dict[str, Any]]:
    ends = np.array(hours) + HOUR_S
    starts = np.maximum(ends - _SPAN_S, 0)
    # Time is cut only where some trailing day starts or ends, so one live hour is a single slice.
    cuts = np.union1d(starts, ends)
    needed = Windows((t for end in ends for t in range(end - _SPAN_S, end, HOUR_S)), HOUR_S)
    labels = {
        "slice": f"roundDown(toUInt32(u.bucket), {cuts.tolist()})",
        **{name: f"u.{name}" for name in ("app", "model", "variants")},
        **LABELS,
    }
    found = tallies.read(context.store, needed.sql("u.bucket"), labels, "group_sums")
    slices = np.searchsorted(cuts, found.labels["slice"])
    segments, groups = segment_codes(found), np.array(found.labels["group"], dtype=np.intp)
    for (app, model, variant), cells in _series(found):
        used, segment = np.unique([0, *segments[cells]], return_inverse=True)
        cube = np.zeros((len(cuts), len(used), tallies.GROUPS, found.matrix.shape[1]))
        np.add.at(cube, (slices[cells] + 1, segment[1:], groups[cells]), found.matrix[cells])
        running = cube.cumsum(axis=0)
        result = assess(
            running[np.searchsorted(cuts, ends)] - running[np.searchsorted(cuts, starts)], scales
        )
        sums = result.sums
        overall = utility.of(model, sums, result.vq.value)
        columns = {
            "bucket": np.array(hours),
            "units": sums["units"].round().astype(int),
            "partial": result.partial,
            "weakest": result.weakest,
            "gap": result.gap,
            "utility": overall.value,
            "bottleneck": overall.bottleneck,
            **{f"{name}_coverage": share for name, share in result.coverage.items()},
        }
        estimates = {"vq": result.vq, "vcr": result.indicators["vcr"], **result.pillars}
        for name, estimate in estimates.items():
            columns.update(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
        for values in zip(*(column.tolist() for column in columns.values()), strict=True):
            row = dict(zip(columns, values, strict=True))
            if row["units"]:
                stage = STAGES.get(row["bottleneck"], "")
                yield {**row, "app": app, "model": model, "variant": variant, "stage": stage}


def _series(found: tallies.Tallies) -> list[tuple[tuple[str, ...], Any]]:
    """The cells of each choice of app, model and variant ('' for all), busiest first."""
    by_labels = defaultdict(list)
    labels = (found.labels["app"], found.labels["model"], map(tuple, found.labels["variants"]))
    for cell, key in enumerate(zip(*labels, strict=True)):
        by_labels[key].append(cell)
    members: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for (app, model, variants), cells in by_labels.items():
        for choice in itertools.product({"", app}, {"", model}, {"", *variants}):
            members[choice] += cells
    units = tallies.named(found.matrix)["units"]
    series = [(choice, np.array(cells)) for choice, cells in members.items()]
    series.sort(key=lambda item: (sum(map(bool, item[0])), -units[item[1]].sum(), item[0]))
    return series[:MOST_SCORED]


job = Job("score", _note, tick=_score, lane="watch", every_s=120, eager=True, rest=20)
