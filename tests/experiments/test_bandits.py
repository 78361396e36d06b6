from collections import Counter
from random import Random

import numpy as np
import pytest

from endcap.experiments.stats.thompson import ExploreSettings, ItemBandit, StrategyBandit, Tally


def test_exploration_keeps_to_its_share_and_to_the_rules():
    bandit, rng = ItemBandit([0] * 6, [0] * 6, ExploreSettings(share=0.25)), Random(0)
    allowed = np.array([False, True, True, True, False, True])
    lists = [bandit.draw(10, allowed, rng) for _ in range(2000)]
    assert {len(picks) for picks in lists} == {2, 3}
    assert sum(map(len, lists)) / 20_000 == pytest.approx(0.25, abs=0.005)
    assert all(len({pick.arm for pick in picks}) == len(picks) for picks in lists)
    assert {pick.arm for picks in lists for pick in picks} == {1, 2, 3, 5}
    assert {pick.position for picks in lists for pick in picks} == set(range(1, 10))
    assert bandit.draw(10, np.zeros(6, bool), rng) == ItemBandit([], []).draw(10, None, rng) == []


def test_propensities_are_the_frequencies():
    bandit, rng = ItemBandit([200, 100, 0, 50], [6, 2, 0, 3]), Random(1)
    allowed = np.array([True, True, True, False])
    drawn = Counter(pick[1:] for _ in range(10_000) for pick in bandit.draw(10, allowed, rng))
    assert len(drawn) == 3
    for (_, propensity), times in drawn.items():
        assert times / 10_000 == pytest.approx(propensity, abs=0.015)


def test_losers_retire_and_the_unseen_do_not():
    bandit = ItemBandit([2000, 2000, 2000, 20, 0], [100, 90, 10, 0, 0])
    assert bandit.retired.tolist() == [False, False, True, False, False]
    assert (bandit.weights > 0).tolist() == [True, True, False, True, True]
    assert bandit.draw(10, bandit.retired, Random(0)) == []


def test_each_context_learns_its_own_strategy_and_a_restart_changes_nothing():
    rates = {("phone", "a"): 0.1, ("phone", "b"): 0.04, ("desktop", "a"): 0.05, ("desktop", "b"): 0.12}
    rng, tallies = Random(2), []
    for _ in range(20):
        bandit, shown, rewarded = StrategyBandit(["a", "b"], tallies), Counter(), Counter()
        for device in ["phone", "desktop"] * 100:
            strategy, propensity = bandit.choose({"device": device}, rng)
            assert propensity == bandit.chances({"device": device})["ab".index(strategy)]
            shown[device, strategy] += 1
            rewarded[device, strategy] += rng.random() < rates[device, strategy]
        tallies += [Tally({"device": key[0]}, key[1], shown[key], rewarded[key]) for key in shown]
    bandit = StrategyBandit(["a", "b"], tallies)
    assert bandit.chances({"device": "phone"})[0] > 0.9
    assert 0.025 <= bandit.chances({"device": "desktop"})[0] < 0.1
    assert sum(bandit.chances({"device": "watch"})) == pytest.approx(1)
    assert StrategyBandit(["a", "b"], tallies[::-1]).chances({}) == bandit.chances({})
