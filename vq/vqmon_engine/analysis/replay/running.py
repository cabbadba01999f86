"""Runs a replay. Its requests go into its own tables only, and so into no production figure."""

import hashlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from vqmon._readers.reading import Reading
from vqmon.errors import VqmonError
from vqmon_engine.analysis.replay import perturbing, sample
from vqmon_engine.analysis.replay.contenders import Contender, Question, Target, Valuer, question
from vqmon_engine.analysis.replay.grading import Grader, says_the_same
from vqmon_engine.analysis.replay.ledger import Answer, Ledger, Side
from vqmon_engine.analysis.replay.sample import Call, Drawing
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.jobs import Context
from vqmon_engine.pillars.quality import verdicts
from vqmon_engine.pillars.quality.chat import Chat, Failure, address
from vqmon_engine.pillars.quality.llm import FAILURES_IN_A_ROW, judge_chat, messages_about
from vqmon_engine.pillars.quality.settings import JudgeSettings

_WAITS_S = (1, 4, 15)  # before asking a busy endpoint again
_HINTS = {
    **dict.fromkeys((401, 403), "Check its key. "),
    **dict.fromkeys((400, 404), "Check the model's name and the URL, which mostly ends in /v1. "),
}
_UNSEEN_SHARE = 0.6  # tokenizers differ by less than this


@dataclass(frozen=True)
class Spec:
    candidate: Target
    baseline: Target | None  # None: the stored answers
    scope: Scope
    period: tuple[str | None, str | None]  # as it was typed, since "7d" moves
    drawing: Drawing
    perturb: bool = False
    judge: bool = True
    max_tokens: int | None = None
    timeout_s: float = 120

    @property
    def id(self) -> str:
        """The same for the same question, so that running the command again resumes it.

        A larger sample, more perturbations or another judge add to a replay.
        """
        sides = [
            side and (address(side.url), side.model, side.system)
            for side in (self.candidate, self.baseline)
        ]
        asked = sorted(self.scope.where.texts()), self.period, self.max_tokens
        drawing = vars(replace(self.drawing, size=0))
        return hashlib.sha256(repr((sides, asked, drawing)).encode()).hexdigest()[:12]


class Estimate(NamedTuple):
    requests: int
    likely_usd: float | None
    most_usd: float | None


class _Request(NamedTuple):
    answer: Answer
    contender: Contender
    question: Question
    system: str = ""


class _OutOfBudget(Exception):
    pass


class Replay:
    def __init__(self, context: Context, spec: Spec) -> None:
        store, self.id = context.store, spec.id
        self.started = context.now
        for earlier in store.rows(
            "SELECT started, period_start, period_end FROM replays FINAL WHERE id = {id:String}",
            id=self.id,
        ):
            self.started = earlier["started"]
            scope = replace(spec.scope, start=earlier["period_start"], end=earlier["period_end"])
            spec = replace(spec, scope=scope)
        self.context, self.spec = context, spec
        self.ledger = Ledger(store, self.id)
        self.census = sample.census(store, spec.scope)
        begun = dict.fromkeys(answer.call_id for answer in self.ledger.answers.values())
        self.calls = sample.draw(context, spec.scope, spec.drawing, begun)
        self.grader = Grader(context)
        self._valuer = Valuer(context.settings, context.now)
        self._options = context.settings.section("judge", JudgeSettings)
        self.judges = [
            Contender(judge_chat(judge, self._options), self._valuer)
            for judge in self._options.judges() * spec.judge
        ]
        self._contenders: dict[tuple[Side, str], Contender] = {}
        self._failures: dict[Contender, int] = {}

    @property
    def contenders(self) -> list[Contender]:
        """Those that the estimate has come across."""
        return [*self._contenders.values(), *self.judges]

    def caveats(self) -> list[str]:
        return list(filter(None, dict.fromkeys(one.caveat for one in self.contenders)))

    def estimate(self) -> Estimate:
        """Of what is still to send. For the judges, both answers are taken to be the stored one."""
        requests: list[_Request] = []
        for call in self.calls:
            requests += self._answering(call)
            if (pair := self._pair(call)) is None:
                requests += self._judging(call, call.output_text, call.output_text)
            elif pair:
                requests += self._judging(call, *pair)
        waiting = [one for one in requests if self._is_due(one.answer)]
        priced = [one for one in waiting if one.contender.is_priced]
        if waiting and not priced:
            return Estimate(len(waiting), None, None)
        return Estimate(
            len(waiting),
            sum(one.contender.likely_usd(one.question) or 0 for one in priced),
            sum(one.contender.most_usd(one.question) or 0 for one in priced),
        )

    def run(self, budget_usd: float, on_progress: Callable[[int, int], None]) -> bool:
        """Call by call, so that a stop leaves whole pairs. False if the budget ran out."""
        try:
            for done, call in enumerate(self.calls):
                on_progress(done, len(self.calls))
                for request in self._answering(call):
                    self._send(call, request, budget_usd)
                self._keep_stored(call)
                if pair := self._pair(call):
                    for request in self._judging(call, *pair):
                        self._send(call, request, budget_usd)
        except _OutOfBudget:
            return False
        return True

    def _blank(self, call: Call, side: Side, variation: str, model: str) -> Answer:
        return Answer(
            replay=self.id, call_id=call.id, side=side, variation=variation, model=model,
            ts=call.ts, arrived=call.arrived, doubts=list(call.doubts),
        )  # fmt: skip

    def _model(self, call: Call, side: Side) -> str:
        target = self.spec.candidate if side == "candidate" else self.spec.baseline
        return target.model_for(call) if target else call.request.model

    def _plain(self, call: Call, side: Side) -> Answer | None:
        return self.ledger.answers.get((call.id, side, "", self._model(call, side)))

    def _is_due(self, answer: Answer) -> bool:
        """Whether to send the request. A perturbed prompt is skipped if the plain one failed."""
        plain = self.ledger.answers.get((answer.call_id, answer.side, "", answer.model))
        if answer.variation and plain and not plain.has_answer and plain.state != "unsent":
            return False
        return not self.ledger.is_settled(answer.step)

    def _answering(self, call: Call) -> Iterator[_Request]:
        prompts = {"": call.input_text}
        if self.spec.perturb:
            prompts |= perturbing.variations(call.input_text, call.id)
        sides: dict[Side, Target | None] = {
            "candidate": self.spec.candidate,
            "baseline": self.spec.baseline,
        }
        for variation, prompt in prompts.items():
            for side, target in sides.items():
                if target is None:
                    continue
                model = target.model_for(call)
                if (side, model) not in self._contenders:
                    chat = Chat(target.url, model, target.api_key, self.spec.timeout_s)
                    self._contenders[side, model] = Contender(chat, self._valuer)
                answer = self._blank(call, side, variation, model)
                answer.input_text = prompt
                system = target.system or call.system_text
                asked = question(call, system, prompt, self.spec.max_tokens)
                yield _Request(answer, self._contenders[side, model], asked, system)

    def _pair(self, call: Call) -> tuple[str, ...] | None:
        """The two texts to judge. None until both are in, and empty if there is no choice."""
        sides = self._plain(call, "candidate"), self._plain(call, "baseline")
        if any(one and self.ledger.is_settled(one.step) and not one.has_answer for one in sides):
            return ()
        texts = tuple(one.output_text or "" for one in sides if one and one.has_answer)
        return None if len(texts) < 2 else () if texts[0].strip() == texts[1].strip() else texts

    def _judging(self, call: Call, ours: str, theirs: str) -> Iterator[_Request]:
        """The judge is told neither the models nor the system prompts."""
        shared = {"context": call.context_text or None, "prompt": call.input_text}
        for judge in self.judges:
            for order, a, b in (("first", ours, theirs), ("second", theirs, ours)):
                material = {**shared, "reply_a": a, "reply_b": b}
                messages = messages_about(verdicts.PAIR_INSTRUCTIONS, material)
                asked = Question(messages, self._options.max_tokens, {"temperature": 0}, 2)
                yield _Request(self._blank(call, "judge", order, judge.chat.model), judge, asked)

    def _keep_stored(self, call: Call) -> None:
        if (
            self.spec.baseline
            or self._plain(call, "baseline")
            or not self._plain(call, "candidate")
        ):
            return
        answer = self._blank(call, "baseline", "", call.request.model)
        answer.state, answer.input_text = "stored", call.input_text
        answer.latency_s, answer.output_tokens = call.latency_s, call.request.output_tokens
        usd, grams = self._valuer(call.request, call.latency_s)
        answer.cost_usd = call.cost_usd if usd is None else usd
        answer.carbon_g = call.carbon_g if grams is None else grams
        self.grader.grade_stored(answer, call)
        self.ledger.write(answer, call)

    def _send(self, call: Call, request: _Request, budget_usd: float) -> None:
        answer, contender, asked, _ = request
        if not self._is_due(answer) or not sample.has_text(self.context.store, call):
            return
        answer.spent_usd = contender.most_usd(asked)
        if answer.spent_usd and self.ledger.spent_usd + answer.spent_usd > budget_usd:
            raise _OutOfBudget
        earlier = self.ledger.answers.get(answer.step)
        self.ledger.write(answer, call)
        try:
            reading, answer.latency_s = _ask(contender.chat, asked)
        except Failure as failure:
            self._fail(call, request, failure, is_news=not earlier or earlier.state != "refused")
            return
        self._failures[contender] = 0
        if (spent := contender.spent_usd(reading)) is not None:
            answer.spent_usd = spent
        answer.state = "answered"
        if answer.side == "judge":
            read = verdicts.read_pair if answer.variation == "first" else verdicts.read_swapped
            answer.verdict = read("".join(reading.parts))
        else:
            self._assess(call, request, reading)
        self.ledger.write(answer, call)

    def _assess(self, call: Call, request: _Request, reading: Reading) -> None:
        answer, billed = request.answer, request.contender.billed(reading)
        answer.output_tokens = billed.output_tokens
        answer.cost_usd, answer.carbon_g = self._valuer(billed, answer.latency_s)
        if answer.cost_usd is None and reading.cost_usd is not None:
            answer.cost_usd = request.contender.spent_usd(reading)
        seen, sent = call.request.input_tokens, billed.input_tokens
        if (
            seen
            and sent
            and request.system == call.system_text
            and sent < _UNSEEN_SHARE * seen - 32
        ):
            answer.doubts = answer.doubts or ["unseen"]
        self.grader.grade(answer, call, request.system, reading)
        if answer.variation and (plain := self._plain(call, answer.side)) and plain.has_answer:
            answer.is_alike = says_the_same(plain.output_text or "", answer.output_text or "")

    def _fail(self, call: Call, request: _Request, failure: Failure, is_news: bool) -> None:
        answer, contender = request.answer, request.contender
        stops = failure.will_recur and failure.status != 500  # the prompt may cause a 500
        answer.problem, answer.health = str(failure), ["errored"]
        if failure.may_be_billed:
            answer.state = "failed"
        else:
            answer.state, answer.spent_usd = "unsent" if stops else "refused", None
        self.ledger.write(answer, call)
        self._failures[contender] = self._failures.get(contender, 0) + is_news
        if stops or self._failures[contender] >= FAILURES_IN_A_ROW:
            raise VqmonError(
                f"the {answer.side} {answer.model} at {contender.chat.endpoint} {failure}. "
                f"{_HINTS.get(failure.status, '')}The same command goes on from here."
            )


def _ask(chat: Chat, asked: Question) -> tuple[Reading, float]:
    """The reply, and the seconds that it took."""
    waits = iter(_WAITS_S)
    while True:
        try:
            return chat.complete(asked.messages, asked.max_tokens, asked.params), chat.latency_s
        except Failure as failure:
            if not failure.is_busy or (wait_s := next(waits, None)) is None:
                raise
            time.sleep(wait_s)
