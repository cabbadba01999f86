import json

import numpy as np
import pytest

from tests.support.commands import csv_rows
from tests.support.events import T0, call, feedback, run_jobs, write
from vqmon_engine.analysis.experiments.leaderboard import Games, leaderboard, rate

TRUTH = {"a": 1150, "b": 1000, "c": 850}


def played(rng, users, votes):
    """Each user votes the same way every time."""
    games = []
    for user in range(users):
        first, second = rng.choice(list(TRUTH), 2, replace=False)
        wins = rng.random() < 1 / (1 + 10 ** ((TRUTH[second] - TRUTH[first]) / 400))
        games.append(Games(first, second, user % 256, votes, votes * wins))
    return games


def test_three_wins_in_four_are_191_points():
    first, second = rate("model", [Games("a", "b", group, 40, 30) for group in range(100)])
    assert first.rating - second.rating == pytest.approx(400 * np.log10(3), abs=0.1)
    assert (first.name, first.win_rate, first.rating + second.rating) == ("a", 0.75, 2000)


@pytest.mark.parametrize("votes", [1, 20])
def test_intervals_cover_the_truth_even_when_users_repeat_themselves(votes):
    rng = np.random.default_rng(0)
    ratings = [r for _ in range(150) for r in rate("model", played(rng, 200, votes))]
    assert 0.92 <= np.mean([r.low < TRUTH[r.name] < r.high for r in ratings]) <= 0.99


def test_unlinked_entries_get_leagues_and_an_unbeaten_one_a_finite_rating():
    games = [Games("a", "b", n, 1, 1) for n in range(30)] + [Games("x", "y", 0, 2, 1)]
    ratings = rate("model", games)
    assert [(r.name, r.league) for r in ratings] == [("a", 1), ("b", 1), ("x", 2), ("y", 2)]
    assert 1000 < ratings[0].low < ratings[0].high < 2000


def test_preferences_of_users_and_the_judge_rank_models_and_arms(store, settings, cli):
    events, verdicts = [], []
    for n in range(40):
        big = call(model="big", user=f"u{n}", experiments={"prompt": "long"})
        small = call(model="small", user=f"u{n}", experiments={"prompt": "short"})
        pair = {"call_id": big["id"], "versus_call_id": small["id"]}
        events += [big, small, feedback(**pair, score=float(n < 30))]
        verdicts += [
            {"ts": T0, **pair, "item": item, "verdict": 0.5} for item in ("first", "second")
        ]
    write(store, events + events + [feedback(call_id="gone", versus_call_id="too", score=1)])
    store.insert("judge_verdicts", verdicts)
    run_jobs(store, settings, "experiments")

    def best(source):
        return [
            (r.board, r.name, r.comparisons, r.win_rate) for r in leaderboard(store, source=source)
        ]

    assert best("users")[::2] == [
        ("model", "big", 40, 0.75),
        ("experiment: prompt", "long", 40, 0.75),
    ]
    assert best("judge")[0][2:] == (40, 0.5)
    assert store.value("SELECT win_rate FROM leaderboard WHERE name = 'big'") == 0.625
    assert json.loads(cli("leaderboard", "--json").stdout)["ratings"][0]["comparisons"] == 80
    assert csv_rows(cli("leaderboard", "--csv"))[0]["comparisons"] == "80"
