"""False alarms and delay of the default regression rules, on seeded simulated traffic.

python -m benchmarks.alerts null [--runs 24]
python -m benchmarks.alerts delay [--runs 100]
python -m benchmarks.alerts rise [--runs 20]
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from benchmarks.simulated_days import DAYS, Days
from benchmarks.simulated_units import add_up, unit_sums
from vqmon_engine.analysis.alerts.detection import Detector, Traffic, threshold
from vqmon_engine.analysis.alerts.regressions import SHARE_OF_BUDGET
from vqmon_engine.analysis.alerts.settings import AlertSettings, Regression
from vqmon_engine.analysis.alerts.watches import Shift, Watch
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.analysis.experiments.sequential import GROUPS
from vqmon_engine.analysis.score.formulas import Array
from vqmon_engine.analysis.score.settings import VqSettings
from vqmon_engine.jobs import WINDOW_S

DAY = 288  # windows
SETTINGS = AlertSettings()
RULES = {name: rule for name, rule in SETTINGS.rules.items() if isinstance(rule, Regression)}
COST = Regression(type="regression", metric="cost")


@dataclass(frozen=True)
class Scenario:
    """Traffic swings by 60% over a day, and the incident rate and cost by `cycle`."""

    units: float = 100  # in five minutes
    incident_rate: float = 0.02
    factor: float = 2  # by which the incident rate rises, where it does
    cycle: float = 0.3
    session: float = 1  # a user's mean number of units in one sitting, which spans about an hour
    likeness: float = 0  # the share of an outcome's variance that is the user's own
    cost_sigma: float = 0.7
    days: Days = DAYS["days alike"]  # for costs and incident rates
    is_value_reported: bool = False


NULLS = {
    "independent": Scenario(),
    "correlated users": Scenario(session=10, likeness=0.7),
    "correlated, 0.2% incidents": Scenario(incident_rate=0.002, session=10, likeness=0.7),
    "correlated, heavy-tailed cost": Scenario(session=10, likeness=0.7, cost_sigma=2),
    "correlated, rare purchases": Scenario(session=10, likeness=0.7, is_value_reported=True),
    "correlated, days differ by 5%": Scenario(session=10, likeness=0.7, days=Days(0.05)),
    "correlated, days differ by 10%": Scenario(session=10, likeness=0.7, days=Days(0.1)),
    "correlated, 10%, half carried over": Scenario(session=10, likeness=0.7, days=Days(0.1, 0.5)),
    "correlated, days differ by 20%": Scenario(session=10, likeness=0.7, days=Days(0.2)),
    "correlated, 3 units in 5 minutes": Scenario(units=3, session=3, likeness=0.7),
}

LEAK = Scenario(units=2, incident_rate=1e-7, factor=7e5)  # from none to 7%, on thin traffic


def simulate(
    scenario: Scenario,
    days: int,
    seed: int,
    riskier: tuple[float, float] = (0, 0),
    dearer: tuple[float, float] = (0, 0),
) -> Traffic:
    """The incident rate is up between the windows in `riskier`, and cost by 30% in `dearer`."""
    rng = np.random.default_rng(seed)
    count = days * DAY
    phase = 2 * np.pi * np.arange(count) / DAY
    busy = scenario.units / scenario.session * (1 + 0.6 * np.sin(phase))
    starts = np.repeat(np.arange(count), rng.poisson(busy))
    # Sittings are heavy-tailed in length, and their users come back on other days.
    lengths = 1 + rng.poisson((scenario.session - 1) * rng.lognormal(-0.5, 1, len(starts)))
    pool = len(starts) // 3 if scenario.likeness else len(starts)
    users = rng.integers(pool, size=len(starts)) if scenario.likeness else np.arange(pool)
    window, user = np.repeat(starts, lengths), np.repeat(users, lengths)
    if scenario.session > 1:
        window = (window + rng.exponential(6, len(window)).astype(int)) % count
        order = np.argsort(window.astype(np.uint16), kind="stable")
        window, user = window[order], user[order]
    size = len(window)

    def trait() -> Array:
        own = np.sqrt(scenario.likeness) * rng.normal(size=pool)[user] if scenario.likeness else 0
        return own + np.sqrt(1 - scenario.likeness) * rng.normal(size=size)

    level = 1 + scenario.cycle * np.cos(phase)
    level *= scenario.days.levels(rng, count, DAY)
    is_riskier = (np.arange(count) >= riskier[0]) & (np.arange(count) < riskier[1])
    rate = scenario.incident_rate * level * np.where(is_riskier, scenario.factor, 1)
    level *= 1 + 0.3 * ((np.arange(count) >= dearer[0]) & (np.arange(count) < dearer[1]))
    purchases = None
    if scenario.is_value_reported:
        purchases = (trait() > ndtri(0.99)) * rng.lognormal(3, 1, size)
    sums = unit_sums(
        size,
        cost=0.01
        * level[window]
        * np.exp(scenario.cost_sigma * (trait() - scenario.cost_sigma / 2)),
        rated=1.0 * (rng.random(size) < 1 / 3),
        success=1.0 * (trait() < ndtri(0.8)),
        incident=1.0 * (trait() < ndtri(rate)[window]),
        value=purchases,
    )
    group = rng.integers(GROUPS, size=pool)[user]

    def by_group(start: int, end: int) -> Array:
        chosen = slice(*np.searchsorted(window, [start // WINDOW_S, end // WINDOW_S]))
        part = {name: x[chosen] if np.ndim(x) else x for name, x in sums.items()}
        return add_up(part, group[chosen], GROUPS)

    return Traffic(0, add_up(sums, window, count), by_group)


def shifts(traffic: Traffic, name: str, start: int = 0, apps: int = 1) -> list[Shift]:
    """What the rule `name`, a default one or `cost`, finds from the window `start` on."""
    budget = SHARE_OF_BUDGET * SETTINGS.false_alarms_per_month / (apps * len(RULES))
    rule, watch = RULES.get(name, COST), Watch(start * WINDOW_S)
    of = metric(rule.metric, VqSettings())
    detector = Detector(traffic, watch, of, rule.least_change, threshold(budget))
    detector.advance(len(traffic.windows) * WINDOW_S)
    return watch.shifts


def delay_minutes(scenario: Scenario, days: int, seed: int, apps: int = 1) -> float:
    """From a doubling at a random time, after `days` of history, to the data that shows it."""
    onset = days * DAY + int(np.random.default_rng(seed).integers(DAY))
    traffic = simulate(scenario, days + 2, seed, (onset, np.inf))
    found = shifts(traffic, "incident_rate", onset, apps)
    return (found[0].raised - onset * WINDOW_S) / 60 if found else np.inf


def planted(days: Days, seed: int, lasts: float = np.inf) -> tuple[int, list[Shift]]:
    """When cost rose by 30%, after two weeks of history, and the next two weeks' shifts."""
    onset = 14 * DAY + int(np.random.default_rng(seed).integers(DAY))
    traffic = simulate(Scenario(units=20, days=days), 29, seed, dearer=(onset, onset + lasts))
    return onset * WINDOW_S, shifts(traffic, "cost", onset)


def leaked(seed: int) -> tuple[int, list[Shift]]:
    """When a lasting leak began, after eight days without an incident, and the shifts since."""
    onset = 8 * DAY + seed * 37 % DAY
    traffic = simulate(LEAK, 11, seed, (onset, np.inf))
    return onset * WINDOW_S, shifts(traffic, "incident_rate", onset)


def report_rise(title: str, trials: list[tuple[int, list[Shift]]]) -> None:
    found = [(began, own[0]) for began, own in trials if own]
    delays = [(own[0].raised - began) / 86_400 if own else np.inf for began, own in trials]
    median, slow = np.quantile(delays, [0.5, 0.9], method="higher")
    print(
        f"{title:26} found {len(found)} of {len(trials)}, median {median:.1f} days, 90% within "
        f"{slow:.1f}; called recovered {sum(shift.ended is not None for _, shift in found)}; "
        f"onset in its range {sum(s.earliest <= began <= s.latest for began, s in found)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("null", "delay", "rise"))
    parser.add_argument("--runs", type=int, help="Months for null; onsets for the others.")
    parser.add_argument("--only", default="", help="Only scenarios with this in their name.")
    options = parser.parse_args()
    if options.part == "rise":
        for title, days in DAYS.items():
            if options.only in title:
                report_rise(title, [planted(days, seed) for seed in range(options.runs or 20)])
        report_rise("a leak", [leaked(seed) for seed in range(120)])
        return
    if options.part == "delay":
        runs, wait = options.runs or 100, SETTINGS.settle / 60
        for days, apps in ((14, 1), (14, 4), (4, 1), (1, 1)):
            delays = [delay_minutes(NULLS["independent"], days, seed, apps) for seed in range(runs)]
            median, slow = np.quantile(delays, [0.5, 0.9], method="higher") + wait
            print(
                f"{days:2} days of history, {apps} app(s): median {median:.0f} min, 90% within "
                f"{slow:.0f} min, with the {wait:.0f} min wait for late findings",
                flush=True,
            )
        return
    months = options.runs or 24
    for title, scenario in NULLS.items():
        if options.only in title:
            alarms = dict.fromkeys(RULES, 0)
            for seed in range(months):
                traffic = simulate(scenario, 31, seed)  # the first day is never judged
                for name in RULES:
                    alarms[name] += len(shifts(traffic, name))
            rate = sum(alarms.values()) / months
            print(f"{title:34} {rate:.2f} a month over {months} months: {alarms}", flush=True)


if __name__ == "__main__":
    main()
