"""Has a panel of models score sampled calls: item by item, and in pairs in both orders."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.jobs import Context, Job, Windows
from vqmon_engine.pillars.quality import verdicts
from vqmon_engine.pillars.quality.llm import ChatModel
from vqmon_engine.pillars.quality.settings import JudgeSettings
from vqmon_engine.pillars.sampled import WEIGHT
from vqmon_engine.store import Store

_BUDGET_SHARE = 0.8  # the rest is kept for the safety cascade
_RUN_S = 30  # the safety detectors wait on the same thread
_CALLS_A_RUN = 200
_WAIT_S = 86_400  # a call that the budget did not reach in this time is left out
_LEAST_PAIRED_CHARS = 12  # "go on" is not the same request in two conversations
_LABELS = ("ts", "call_id", "app", "name", "model", "variants", "weight", "output_chars")
_QUEUED = f"FROM judge_queue FINAL WHERE NOT done AND arrived > now() - {_WAIT_S}"

_CALLS = f"""
SELECT
    ts, id AS call_id, app, name, model, variants, input_text, output_text, system_text,
    context_text, {WEIGHT} AS weight,
    coalesce(output_chars, lengthUTF8(output_text)) AS output_chars
FROM call_events
WHERE ts = {{ts:Time}} AND id = {{call_id:String}} AND output_text IS NOT NULL"""

# No call is in two pairs, so that pairs are independent. A pair that was begun is taken up again.
_PARTNER = """
WITH pairs AS (
    SELECT call_id AS one, versus_call_id AS other FROM judge_verdicts
    WHERE versus_call_id != '' AND ts >= (SELECT min(ts) FROM judge_queue)
)
SELECT ts, call_id FROM judge_queue
WHERE prompt = {prompt:UInt64} AND contender != {contender:UInt64} AND (
    ({call_id:String}, call_id) IN (SELECT one, other FROM pairs)
    OR (
        call_id NOT IN (SELECT arrayJoin([one, other]) FROM pairs)
        AND {call_id:String} NOT IN (SELECT arrayJoin([one, other]) FROM pairs)
    )
)
ORDER BY abs(ts - {ts:Time}), call_id LIMIT 1"""

_Row = dict[str, Any]


class _Question(NamedTuple):
    item: str
    instructions: str
    material: Mapping[str, str | None]
    read: Callable[[str | None], float | None]
    versus_call_id: str = ""
    versus_chars: int = 0


def is_configured(settings: Settings) -> bool:
    return bool(settings.section("judge", JudgeSettings).judges())


def queued(store: Store) -> int:
    return int(store.value(f"SELECT count() {_QUEUED}"))


def _enqueue(context: Context, windows: Windows) -> None:
    options = context.settings.section("judge", JudgeSettings)
    if not options.judges():
        return
    context.store.execute(
        f"""
        INSERT INTO judge_queue (ts, call_id, prompt, contender)
        SELECT ts, id,
            if(lengthUTF8(assumeNotNull(input_text)) < {_LEAST_PAIRED_CHARS}, 0,
                sipHash64(app, name, assumeNotNull(input_text), coalesce(context_text, ''))),
            sipHash64(model, toString(variants))
        FROM call_events
        WHERE {windows.calls()} AND is_root AND status = 'ok' AND input_text != ''
            AND output_text != '' AND sipHash64('judge', id) % 1000000 < {{rate:Float64}} * 1000000
            AND (empty({{apps:Array(String)}}) OR has({{apps:Array(String)}}, app))""",
        rate=options.sample_rate,
        apps=list(options.apps),
    )


def _judge(context: Context) -> None:
    store, options = context.store, context.settings.section("judge", JudgeSettings)
    panel = [ChatModel(context, judge, _BUDGET_SHARE) for judge in options.judges()]
    if not panel:
        return
    deadline = time.monotonic() + _RUN_S
    # In random order, so that what a short budget reaches is still a fair sample.
    waiting = store.rows(f"""
        SELECT ts, call_id, prompt, contender {_QUEUED}
        ORDER BY sipHash64('turn', call_id) LIMIT {_CALLS_A_RUN}""")
    for entry in waiting:
        if not _judge_call(store, options, panel, entry, deadline):
            break
        store.touch("ratings", [entry["ts"]])  # verdicts correct the success rate
        store.insert("judge_queue", [{**entry, "done": 1}])
    if problems := [judge.problem for judge in panel if judge.stopped == "endpoint"]:
        raise VqmonError("; ".join(problems))


def _judge_call(
    store: Store, options: JudgeSettings, panel: list[ChatModel], entry: _Row, deadline: float
) -> bool:
    """Ask what has not been asked about this call. False if the run must stop first."""
    call = next(iter(store.rows(_CALLS, **entry)), None)
    if call is None:
        return True
    asked = store.columns(
        """
        SELECT versus_call_id, item, judge FROM judge_verdicts
        WHERE ts = {ts:Time} AND call_id = {call_id:String}""",
        **entry,
    )
    answered = set(zip(*asked.values(), strict=True))
    for question in _questions(store, options, entry, call):
        for judge in panel:
            if (question.versus_call_id, question.item, judge.name) in answered:
                continue
            if time.monotonic() > deadline:
                return False
            answer = judge.ask(question.instructions, question.material, app=call["app"])
            if not judge.attempted:
                return False
            # Stored at once, so that a kill wastes one request at most.
            row = {name: call[name] for name in _LABELS} | {
                "versus_call_id": question.versus_call_id,
                "versus_chars": question.versus_chars,
                "item": question.item,
                "judge": judge.name,
                "verdict": question.read(answer),
            }
            store.insert("judge_verdicts", [row])
    return True


def _questions(
    store: Store, options: JudgeSettings, entry: _Row, call: _Row
) -> Iterator[_Question]:
    shared = {"context": call["context_text"], "prompt": call["input_text"]}
    for item, question in options.rubric.items():
        material = {"system": call["system_text"], **shared, "reply": call["output_text"]}
        yield _Question(item, verdicts.item_instructions(question), material, verdicts.read_item)
    if not (options.pairwise and entry["prompt"]):
        return
    for partner in store.rows(_PARTNER, **entry):
        for other in store.rows(_CALLS, **partner):
            ours, theirs = call["output_text"], other["output_text"]
            versus = other["call_id"], other["output_chars"]
            for item, a, b, read in (
                ("first", ours, theirs, verdicts.read_pair),
                ("second", theirs, ours, verdicts.read_swapped),
            ):
                material = {**shared, "reply_a": a, "reply_b": b}
                yield _Question(item, verdicts.PAIR_INSTRUCTIONS, material, read, *versus)


job = Job(
    "judge", _enqueue, tick=_judge, lane="text", every_s=30, idle_s=30, exclusive=True,
    calls_out=is_configured,
)  # fmt: skip
