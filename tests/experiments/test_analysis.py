import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from endcap.errors import ConfigError, DataError, EndcapError
from endcap.experiments.analysis import analyze
from endcap.experiments.errors import TooEarlyError
from endcap.experiments.settings import AnalysisSettings, Metric

CONVERSION = Metric(name="conversion", column="converted", once=True)
FIXED = AnalysisSettings(fixed_horizon=True)


def counted(stage=0, **variants):
    """From each variant's (conversions, people)."""
    return pl.concat(
        pl.DataFrame({"variant": name, "stage": stage, "converted": np.arange(people) < conversions})
        for name, (conversions, people) in variants.items()
    )


def goal(result, at=0):
    return result["comparisons"][at]["metrics"][0]


@pytest.mark.parametrize(
    ("conversions", "verdict"), [(1300, "better"), (1030, "undecided"), (700, "worse"), (0, "worse")]
)
def test_verdicts(conversions, verdict):
    result = analyze(counted(control=(1000, 10_000), b=(conversions, 10_000)), CONVERSION)
    assert result["verdict"] == verdict
    assert result["winner"] == ("b" if verdict == "better" else None)
    assert goal(result)["lift"] == pytest.approx(conversions / 1000 - 1)
    assert goal(result)["low"] <= goal(result)["lift"] < goal(result)["high"]


def test_the_fixed_horizon_interval_is_welchs_and_the_default_is_wider():
    people = counted(control=(1000, 10_000), b=(1100, 10_000))
    converted = people["converted"].cast(float).to_numpy()
    welch = stats.ttest_ind(converted[10_000:], converted[:10_000], equal_var=False).confidence_interval()
    fixed = analyze(people, CONVERSION, settings=FIXED)
    assert (goal(fixed)["difference_low"], goal(fixed)["difference_high"]) == pytest.approx(welch, abs=1e-5)
    assert (fixed["verdict"], analyze(people, CONVERSION)["verdict"]) == ("better", "undecided")


def test_more_variants_need_more_evidence():
    two = {"control": (1000, 10_000), "b": (1090, 10_000)}
    assert analyze(counted(**two), CONVERSION, settings=FIXED)["verdict"] == "better"
    four = analyze(counted(**two, c=(1000, 10_000), d=(500, 10_000)), CONVERSION, settings=FIXED)
    assert [each["verdict"] for each in four["comparisons"]] == ["undecided", "undecided", "worse"]
    assert four["verdict"] == "undecided"


def test_a_wrong_split_withholds_the_verdict():
    people = counted(control=(900, 9000), b=(2000, 10_000))
    result = analyze(people, CONVERSION)
    assert (result["verdict"], result["winner"], goal(result)["verdict"]) == ("invalid", None, "invalid")
    assert result["sample_ratio"]["p_value"] == pytest.approx(stats.chisquare([9000, 10_000]).pvalue)
    assert analyze(people, CONVERSION, split={"control": 9, "b": 10})["verdict"] == "better"


def test_a_ramp_into_a_good_week_is_no_lift():
    people = pl.concat(
        [counted(0, control=(450, 9000), b=(50, 1000)), counted(1, control=(1000, 5000), b=(1000, 5000))]
    )
    result = analyze(people, CONVERSION, split=[{"control": 9, "b": 1}, {"control": 1, "b": 1}])
    assert (result["verdict"], goal(result)["lift"]) == ("undecided", pytest.approx(0))
    assert analyze(people.drop("stage"), CONVERSION, split={"control": 7, "b": 3})["verdict"] == "better"


def test_behaviour_before_the_test_narrows_the_interval():
    random = np.random.default_rng(0)
    habit, treated = random.gamma(1, 5, 8000), np.arange(8000) % 2
    people = pl.DataFrame(
        {
            "variant": np.where(treated, "b", "control"),
            "before": random.poisson(habit),
            "before_nothing": 0,
            "orders": random.poisson(habit * (1 + 0.1 * treated)),
        }
    )
    orders = Metric(name="orders", column="orders")
    adjusted, plain = goal(analyze(people, orders)), goal(analyze(people.drop("before"), orders))
    assert adjusted["low"] < 0.1 < adjusted["high"]
    assert adjusted["high"] - adjusted["low"] < 0.65 * (plain["high"] - plain["low"])


def test_a_ratio_has_the_spread_of_resampled_people():
    random = np.random.default_rng(1)
    lists = 1 + random.poisson(random.gamma(0.5, 30, (2, 2000)))
    clicks = random.binomial(lists, random.beta(1, 5, (2, 2000)))
    people = pl.DataFrame(
        {"variant": np.repeat(["control", "b"], 2000), "clicks": clicks.ravel(), "lists": lists.ravel()}
    )
    found = goal(analyze(people, Metric(name="ctr", column="clicks", per="lists"), settings=FIXED))
    again = random.integers(2000, size=(1000, 2000))
    rates = clicks[:, again].sum(axis=2) / lists[:, again].sum(axis=2)
    assert found["difference_high"] - found["difference"] == pytest.approx(
        1.96 * rates.var(axis=1).sum() ** 0.5, 0.07
    )


def test_a_broken_guardrail_outweighs_a_win():
    people = counted(control=(1000, 10_000), b=(1300, 10_000))
    people = people.with_columns(
        returned=pl.col("converted")
        & (pl.int_range(pl.len()) % pl.when(variant="b").then(3).otherwise(10) == 0)
    )
    returns = Metric(name="return_rate", column="returned", per="converted", higher_is_better=False)
    result = analyze(people, CONVERSION, guardrails=[returns])
    assert (result["verdict"], goal(result)["verdict"]) == ("worse", "better")
    assert "raises return rate" in result["sentence"]
    watched = analyze(people, CONVERSION, others=[returns])
    assert (watched["verdict"], watched["notes"]) == ("better", ["b is worse than control on return rate."])


def test_the_history_is_what_each_day_would_have_said():
    random = np.random.default_rng(2)
    people = pl.DataFrame(
        {
            "variant": random.choice(["control", "b"], 3000),
            "first_day": random.integers(100, 110, 3000),
            "before": random.random(3000),
        }
    )
    days = pl.DataFrame(
        {"person": random.integers(3000, size=4000), "day": random.integers(100, 110, 4000), "converted": 1}
    )
    history = analyze(people, CONVERSION, days=days)["comparisons"][0]["history"]
    assert [look["day"] for look in history] == list(range(100, 110))
    then = (
        people.with_row_index("person")
        .join(days.filter(pl.col("day") <= 105), on="person", how="left")
        .filter(pl.col("first_day") <= 105)
        .group_by("person", "variant", "before")
        .agg(converted=(pl.col("day") >= pl.col("first_day")).any())
    )
    expected = goal(analyze(then, CONVERSION))
    assert (history[5]["low"], history[5]["high"]) == pytest.approx((expected["low"], expected["high"]))


@pytest.mark.parametrize(
    ("people", "error", "words"),
    [
        (counted(control=(0, 9)).clear(), TooEarlyError, "no data"),
        (counted(control=(5, 90)), TooEarlyError, "only one variant"),
        (counted(control=(0, 90), b=(0, 90)), TooEarlyError, "no conversions in any"),
        (counted(control=(0, 90), b=(3, 90)), TooEarlyError, "no conversions in 'control'"),
        (counted(a=(5, 90), b=(3, 90)), DataError, "No variant is named 'control'"),
        (counted(control=(5, 90), b=(3, 90)).rename({"converted": "convert"}), ConfigError, "mean 'convert'"),
    ],
)
def test_nothing_to_analyse_is_a_message(people, error, words):
    with pytest.raises(error, match=words):
        analyze(people, CONVERSION)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.integers(0, 10_000), st.sampled_from([2, 5, 70, 600]), st.sampled_from([0.02, 0.5, 1]), st.booleans()
)
def test_any_log_gives_plain_json_or_a_message(seed, size, rate, ratio):
    random = np.random.default_rng(seed)
    people = pl.DataFrame(
        {
            "variant": random.choice(["control", "b", "c"][: 2 + seed % 2], size),
            "stage": random.integers(1 + seed % 3, size=size),
            "first_day": random.integers(4, size=size),
            "before": random.poisson(0.1, size),
        }
    )
    days = pl.DataFrame(
        {
            "person": random.integers(size, size=5 * size),
            "day": random.integers(12, size=5 * size),
            "spent": (random.random(5 * size) < rate)
            * random.choice([1, -3 if seed % 5 == 0 else 1], 5 * size),
            "lists": random.poisson(rate, 5 * size),
        }
    )
    try:
        result = analyze(people, Metric(name="m", column="spent", per="lists" if ratio else None), days=days)
    except EndcapError:
        return
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    assert "nan" not in result["sentence"]
