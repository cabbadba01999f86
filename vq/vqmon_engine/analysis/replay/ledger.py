"""A replay's requests. Each is booked at the most it can cost before it is sent."""

from typing import Literal

import msgspec

from vqmon_engine.analysis.replay.sample import Call, has_text
from vqmon_engine.store import Store

Side = Literal["baseline", "candidate", "judge"]
# A request left at `sent` was interrupted. It may have been billed, so it is not sent again, and
# neither is a `failed` one. `refused` and `unsent` requests were not billed, and are sent again.
State = Literal["stored", "sent", "answered", "failed", "refused", "unsent"]
Step = tuple[str, str, str, str]  # a call's id, and the side, variation and model


class Answer(msgspec.Struct, kw_only=True):
    """A row of `replay_answers`."""

    replay: str
    call_id: str
    side: Side
    variation: str
    model: str
    ts: float
    arrived: float
    state: State = "sent"
    problem: str = ""
    doubts: list[str] = []
    spent_usd: float | None = None  # what the replay paid
    cost_usd: float | None = None  # without cache or tier, so that the sides compare
    carbon_g: float | None = None
    latency_s: float | None = None
    output_tokens: int | None = None
    health: list[str] = []
    rules_checked: list[str] = []
    rules_failed: list[str] = []
    findings: list[str] = []
    verdict: float | None = None
    is_alike: bool | None = None
    input_text: str | None = None
    output_text: str | None = None
    version: int = 0

    @property
    def step(self) -> Step:
        return self.call_id, self.side, self.variation, self.model

    @property
    def has_answer(self) -> bool:
        return self.state in ("stored", "answered")

    @property
    def has_outcome(self) -> bool:
        return self.state not in ("sent", "unsent")


class Ledger:
    def __init__(self, store: Store, replay: str) -> None:
        self._store = store
        rows = store.rows(
            f"SELECT {', '.join(Answer.__struct_fields__)} FROM replay_answers FINAL "
            "WHERE replay = {replay:String} ORDER BY ts, call_id",
            replay=replay,
        )
        self.answers = {one.step: one for one in (Answer(**row) for row in rows)}
        self.spent_usd = sum(answer.spent_usd or 0 for answer in self.answers.values())

    def is_settled(self, step: Step) -> bool:
        return step in self.answers and self.answers[step].state not in ("refused", "unsent")

    def write(self, answer: Answer, call: Call) -> None:
        earlier = self.answers.get(answer.step)
        answer.version = 1 + (earlier.version if earlier else 0)
        self._store.insert("replay_answers", [answer])
        self.answers[answer.step] = msgspec.structs.replace(answer)
        self.spent_usd += (answer.spent_usd or 0) - ((earlier and earlier.spent_usd) or 0)
        # Asked after writing, so that a `forget` meanwhile either finds the row or is seen here.
        if (answer.input_text or answer.output_text) and not has_text(self._store, call):
            self._store.execute(
                "ALTER TABLE replay_answers UPDATE input_text = NULL, output_text = NULL "
                "WHERE call_id = {id:String}",
                id=call.id,
            )
