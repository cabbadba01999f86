"""Puts the changes in order of what they would save in a month."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from vqmon.errors import VqmonError
from vqmon_engine.analysis.advice import caching, models, repeats, terms
from vqmon_engine.analysis.advice.grids import Grids
from vqmon_engine.analysis.advice.plans import Amount, Calculator, Change, Plan
from vqmon_engine.analysis.advice.pools import idle_pools
from vqmon_engine.analysis.advice.workloads import Key, Workload, read_workloads
from vqmon_engine.analysis.scope import Scope
from vqmon_engine.jobs import Context
from vqmon_engine.pillars.value import ValueSettings
from vqmon_engine.wording import figure, percent
from vqmon_model.durations import DAY_S

NO_PROMISE = "None of this says that quality will hold. Test a change before you make it."
MONTH_DAYS = 30
MOST_WORKLOADS = 30
_LEAST_SHARE = 0.02  # of a workload's cost or carbon: a smaller saving is lost in the assumptions
_LEAST_TEXTS = 20


@dataclass(frozen=True)
class Advice:
    """Savings are for a month. One below zero is a rise, and None is not known."""

    kind: str
    target: str
    change: str
    saving_usd: float | None
    saving_g: float | None
    share: float | None  # of the target's cost, or of its carbon if it saves no money
    assumption: str
    test: str
    # Once the changes that rank above it are made. These add up.
    further_usd: float | None = None
    further_g: float | None = None
    app: str | None = None
    name: str | None = None
    model: str | None = None
    pool: str | None = None


@dataclass
class Report:
    start: float
    end: float
    advice: list[Advice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on what the figures leave out
    requests: int = 0

    def together(self) -> Amount:
        usd, grams = (
            [part for one in self.advice if (part := getattr(one, name)) is not None]
            for name in ("further_usd", "further_g")
        )
        return Amount(sum(usd) if usd else None, sum(grams) if grams else None)


def advise(
    context: Context,
    scope: Scope,
    *,
    by_carbon: bool = False,
    model: str | None = None,
    zones: Sequence[str] = (),
) -> Report:
    """`model` and `zones` take the place of the candidates that it would choose itself."""
    scope, days, notes = _whole_days(context, scope)
    adviser = _Adviser(context, scope, MONTH_DAYS / days, model, zones)
    usd_per_g = context.settings.section("value", ValueSettings).carbon_usd_per_tonne / 1e6

    def worth(advice: Advice) -> tuple[float, float]:
        usd, grams = advice.saving_usd or 0, advice.saving_g or 0
        return (grams, usd) if by_carbon else (usd + usd_per_g * grams, grams)

    ranked = sorted(adviser.all_advice(), key=lambda found: worth(found[0]), reverse=True)
    advice = list(adviser.one_after_another(ranked))
    requests = sum(workload.requests for workload in adviser.workloads)
    return Report(scope.start, scope.end, advice, [*notes, *adviser.notes()], requests)


def _whole_days(context: Context, scope: Scope) -> tuple[Scope, float, list[str]]:
    """Where the history is shorter than the period, whole days of it, as traffic has a cycle."""
    store, notes = context.store, []
    first, last = store.rows(
        f"SELECT minOrNull(ts) AS first, maxOrNull(ts) AS last FROM {scope.facts}", **scope.times
    )[0].values()
    if first is None:
        return scope, max((scope.end - scope.start) / DAY_S, 1), []
    if store.value(f"SELECT 1 FROM {scope.facts} LIMIT 1", start=0, end=scope.start):
        first = scope.start
    end = min(scope.end, max(context.now, last))
    days = (end - first) / DAY_S
    if end - last > DAY_S:
        notes.append(
            f"The last call came {figure((end - last) / DAY_S)} days before the period's end, and "
            "those days count as quiet. If the history ends there, give that time as --to."
        )
    elif first > scope.start:
        days = math.floor(days + 0.01) or days
        scope = replace(scope, start=max(end - max(days, 1) * DAY_S, scope.start))
    if days < 0.99:
        notes.append(
            f"There are only {days * 24:.2g} hours of history. They count as a whole "
            "day's traffic, so the monthly figures are probably too low."
        )
    elif days < 6.99:
        notes.append(f"A month is worked out from {days:.3g} of a week's 7 days.")
    return scope, max(days, 1), notes


_Found = tuple[Advice, Workload | None, Plan]


class _Adviser:
    def __init__(
        self,
        context: Context,
        scope: Scope,
        monthly: float,
        model: str | None,
        zones: Sequence[str],
    ) -> None:
        self._context, self._scope, self._monthly, self._model = context, scope, monthly, model
        self._calculator = Calculator(context.settings)
        self.workloads = read_workloads(context.store, scope, context.now)
        self._now = {one.key: self._calculator.amount(one, Plan()) for one in self.workloads}
        self._largest = self._pick_largest()
        self._grids = Grids(context.store, scope, self._largest, zones)
        self._texts = repeats.count(context.store, scope, self._largest)
        slices = [part for one in self.workloads for part in one.slices]
        if model and slices and not any(self._calculator.moved(part, model) for part in slices):
            raise VqmonError(
                f"no price is known for {model!r} on these requests. Check its name, or price it "
                "with [[prices.overrides]]."
            )

    def _pick_largest(self) -> list[Workload]:
        """By their share of all cost or of all carbon, whichever is greater."""
        usd, grams = (sum(now[n] or 0 for now in self._now.values()) or 1 for n in (0, 1))
        shares = {
            key: max((now.usd or 0) / usd, (now.grams or 0) / grams)
            for key, now in self._now.items()
        }
        known = (one for one in self.workloads if shares[one.key])
        return sorted(known, key=lambda one: -shares[one.key])[:MOST_WORKLOADS]

    def all_advice(self) -> Iterator[_Found]:
        store, scope = self._context.store, self._scope
        reuse = caching.Reuse(store, scope, self._largest)
        for workload in self._largest:
            others = models.changes(self._calculator, workload, self.workloads, self._model)
            yield from list(self._worthwhile(workload, others))[:1]
            is_priced = self._now[workload.key].usd is not None
            for options in (
                reuse.changes(workload) if is_priced else (),
                repeats.changes(workload, self._texts.get(workload.key)),
                terms.tiers(workload),
                terms.failures(workload),
                self._grids.zones(workload),
                self._grids.hours(workload),
            ):
                if found := list(self._worthwhile(workload, options)):
                    yield max(found, key=lambda one: (one[0].saving_usd or 0, one[0].saving_g or 0))
        for idle in idle_pools(store, self._context.settings, scope):
            if any(saving := idle.saving.times(self._monthly)):
                words = ("idle", f"pool {idle.pool}", idle.title)
                advice = Advice(
                    *words, *saving, idle.share, idle.assumption, "vqmon carbon", *saving
                )
                yield replace(advice, pool=idle.pool), None, Plan()

    def one_after_another(self, ranked: Iterable[_Found]) -> Iterator[Advice]:
        made: dict[Key, Plan] = {}
        for advice, workload, plan in ranked:
            if workload is not None:
                before = made.get(workload.key, Plan())
                made[workload.key] = before | plan
                usd, grams = self._saving(workload, before, before | plan)
                advice = replace(advice, further_usd=usd, further_g=grams)
            yield advice

    def _saving(self, workload: Workload, before: Plan, after: Plan) -> Amount:
        old, new = (
            self._calculator.amount(workload, plan, self._grids.factor(workload, plan))
            for plan in (before, after)
        )
        return old.less(new).times(self._monthly * workload.scale)

    def _worthwhile(self, workload: Workload, changes: Iterable[Change]) -> Iterator[_Found]:
        key, now = workload.key, self._now[workload.key].times(self._monthly * workload.scale)
        for change in changes:
            saving = self._saving(workload, Plan(), change.plan)
            usd, grams = (
                (part or 0) / whole if whole else 0.0
                for part, whole in zip(saving, now, strict=True)
            )
            if usd >= _LEAST_SHARE or (grams >= _LEAST_SHARE and usd > -1e-9):
                advice = Advice(
                    change.kind, _target(key), change.title, *saving,
                    usd if usd >= _LEAST_SHARE else grams,
                    " ".join([change.assumption, *self._caveats(workload, saving)]), change.test,
                    app=key.app, name=key.name or None, model=key.model or None,
                    pool=workload.pool or None,
                )  # fmt: skip
                yield advice, workload, change.plan

    def _unpriced(self, workload: Workload) -> int:
        billed = (part for part in workload.slices if part.is_billed and not workload.pool)
        return sum(part.requests for part in billed if self._calculator.usd(part) is None)

    def _caveats(self, workload: Workload, saving: Amount) -> Iterator[str]:
        if workload.replaces:
            yield f"The requests of {_some(workload.replaces)}, no longer in use, count for it."
        elif (late_s := workload.first - self._scope.start) > DAY_S:
            yield f"It had no calls in the first {late_s / 3600:.0f} hours, so it may save more."
        if workload.pool and saving.usd is None:
            yield "The pool is paid for whether or not it works, so no money is counted."
        elif unpriced := self._unpriced(workload):
            share = percent(unpriced / workload.requests)
            yield f"{share} of its requests have no full price, and are not in the dollars."

    def notes(self) -> Iterator[str]:
        unpriced: Counter[str] = Counter()
        for workload in self.workloads:
            unpriced[workload.key.model or "no model"] += self._unpriced(workload)
        if unpriced := +unpriced:
            yield (
                f"{unpriced.total():,} requests have no full price, and are in no dollar figure: "
                f"{_some(name for name, _ in unpriced.most_common())}. `vqmon doctor` says why."
            )
        if unknown := {one.key.model or "no model" for one in self.workloads if not one.carbon}:
            yield f"No carbon is known for {_some(sorted(unknown))}."
        sampled = {key: row["sampled"] for key, row in self._texts.items()}
        if textless := [one.key for one in self._largest if sampled.get(one.key, 0) < _LEAST_TEXTS]:
            yield (
                f"With fewer than {_LEAST_TEXTS} sampled prompts, repeats and shared starts may be "
                f"missed in {_some(map(_target, textless))}."
            )
        if len(self._largest) == MOST_WORKLOADS < len(self.workloads):
            yield (
                f"Only the {MOST_WORKLOADS} largest of {len(self.workloads):,} pairs of function "
                "and model were looked at. Reach the others with --where."
            )


def _target(key: Key) -> str:
    return f"{'/'.join(filter(None, key[:2]))} on {key.model or 'an unnamed model'}"


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if len(listed) > 3 else "")
