import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.experiments.errors import TooEarlyError
from endcap.experiments.stats.team_draft import NO_TEAM, analyze_interleaving, team_draft

rankings = st.lists(st.integers(0, 15), unique=True)


@settings(derandomize=True, deadline=None)
@given(rankings, rankings, st.integers(0, 20), st.text())
def test_a_draft_is_full_fair_and_free_of_repeats(a, b, n, seed):
    items, teams = team_draft(a, b, n, seed)
    assert len(set(items)) == len(items) == len(teams) == min(n, len({*a, *b}))
    assert abs(teams.count(0) - teams.count(1)) <= 1
    for team, ranking in enumerate((a, b)):
        picked = [item for item, picker in zip(items, teams, strict=True) if picker == team]
        assert picked == [item for item in ranking if item in picked]


def test_neither_team_is_favoured_at_any_position():
    teams = np.array([team_draft("abcde", "vwxyz", 5, str(seed))[1] for seed in range(3000)])
    assert teams.mean(axis=0) == pytest.approx([0.5] * 5, abs=0.03)
    assert team_draft("abc", "abc", 3, "s") == (list("abc"), [NO_TEAM] * 3)


@pytest.mark.parametrize(("rate", "winner"), [(0.4, "new"), (0.3, None), (0.2, "old")])
def test_the_preferred_ranker_wins(rate, winner):
    random = np.random.default_rng(0)
    result = analyze_interleaving(random.poisson(0.3, 3000), random.poisson(rate, 3000), ("old", "new"))
    assert result["winner"] == winner
    assert result["low"] < rate / (rate + 0.3) < result["high"]


def test_one_busy_person_decides_nothing_and_no_clicks_is_a_message():
    assert analyze_interleaving([1, 0] * 50 + [0], [0, 1] * 50 + [5000])["verdict"] == "undecided"
    with pytest.raises(TooEarlyError, match="Nobody"):
        analyze_interleaving([0, 0], [0, 0])
