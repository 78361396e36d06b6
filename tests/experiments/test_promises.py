"""Small, seeded runs of benchmarks/experiments.py."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import endcap
from endcap.errors import EndcapError
from endcap.experiments.planning import days_needed, sample_size

study = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "experiments.py")))


@pytest.mark.slow
def test_daily_looks_fool_a_fixed_horizon_test_and_not_the_default():
    assert study.ever_wrong(40) <= 0.05
    assert study.ever_wrong(40, settings=study.FIXED) > 0.1


@pytest.mark.slow
def test_intervals_cover_at_their_stated_rate():
    assert study.fixed_coverage(200) == pytest.approx([0.95, 0.95], abs=0.035)


def test_the_calculators_sample_finds_the_lift_four_times_in_five():
    assert study.power(300, rate=0.3)[1] == pytest.approx(0.8, abs=0.05)


def test_a_lasting_lift_is_recovered():
    found = study.planted(5, lift=0.18)
    assert (found["better"], found["overall_holds"], found["lasting_holds"], found["fading"]) == (1, 1, 1, 0)
    assert found["lasting"] == pytest.approx(0.18, abs=0.03)


def test_novelty_is_reported_as_fading_and_wins_nothing():
    found = study.planted(5, novelty=0.6)
    assert (found["fading"], found["better"], found["overall_holds"], found["lasting_holds"]) == (1, 0, 0, 1)


def test_an_early_gain_that_turns_into_a_loss_wins_nothing():
    found = study.planted(3, people=100_000, days=14, lift=-0.4, novelty=0.75, decay=6)
    assert found["overall"] > 0
    assert (found["fading"], found["better"]) == (1, 0)


def test_what_lasts_can_still_win():
    found = study.planted(3, lift=0.4, novelty=0.8)
    assert (found["fading"], found["better"], found["lasting_holds"]) == (1, 1, 1)


@pytest.mark.slow
def test_interleaving_needs_less_traffic(synthetic, data):
    engines = [endcap.train(data, model=name) for name in ("popular", "item-knn")]
    needed = study.traffic_needed(synthetic, engines, people=20_000)
    assert needed["interleaving"] < needed["clicks"] < needed["add_to_cart"]


@pytest.mark.slow
def test_the_bandit_has_a_tenth_of_the_regret_of_a_rotation():
    assert study.regret_ratio(4) < 0.1


def test_the_fixed_horizon_sample_is_the_textbooks():
    assert sample_size(0.1, 0.2, settings=study.FIXED) == pytest.approx(2 * 3841, abs=5)
    assert sample_size(0.1, 0.2, shares=[1, 1, 1]) > 1.5 * sample_size(0.1, 0.2)


def test_days_allow_for_regulars_who_come_back():
    arrivals = [300, 200] + [100] * 7
    assert [days_needed(people, arrivals) for people in (500, 501, 2200)] == [2, 3, 19]
    assert days_needed(1100, arrivals, traffic=0.5) == 19


@pytest.mark.parametrize(("mean", "lift"), [(0, 0.1), (0.1, 0), (3, 0.1), (0.1, 1e-12), (float("nan"), 0.1)])
def test_a_plan_that_cannot_be_met_is_a_message(mean, lift):
    with pytest.raises(EndcapError):
        sample_size(mean, lift)
