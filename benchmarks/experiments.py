"""Whether the statistics keep their promises, on simulated shoppers whose true behaviour is known."""

import argparse
import os
import time
from bisect import bisect_left
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from operator import call
from random import Random
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import polars as pl

import endcap
from endcap.data.events import DAY
from endcap.experiments.analysis import analyze
from endcap.experiments.assignment import Bucketer
from endcap.experiments.planning import sample_size
from endcap.experiments.settings import AnalysisSettings, Metric
from endcap.experiments.stats.team_draft import analyze_interleaving, team_draft
from endcap.experiments.stats.thompson import ItemBandit, StrategyBandit, Tally
from endcap.simulation.synthetic import SyntheticShop

ADDED = Metric(name="add_to_cart", column="carts", once=True)
CARTS = Metric(name="carts", column="carts")
REVENUE = Metric(name="revenue", column="revenue")
FIXED = AnalysisSettings(fixed_horizon=True)
SLOTS = 10


def trial(seed, people=4000, days=30, lift=0.0, novelty=0.0, decay=3.0):
    """(people, days). Some shoppers are far keener than others, weekends are busier, and orders have a long tail."""
    random = np.random.default_rng(seed)
    treated, first_day = random.random(people) < 0.5, random.integers(days, size=people)
    keenness = random.gamma(0.7, 0.06, people)  # carts a day
    # Carts are drawn at the highest rate that any day could have, and then thinned.
    most = 1.5 * (1 + max(lift, 0) + novelty)
    person = np.repeat(np.arange(people), random.poisson(most * keenness * (days - first_day)))
    day = random.integers(first_day[person], days)
    effect = 1 + treated[person] * (lift + novelty * np.exp((first_day[person] - day) / decay))
    kept = random.random(len(day)) * most < effect * np.where(day % 7 >= 5, 1.5, 1)
    spent = (random.random(len(day)) < 0.5) * random.lognormal(3.5, 1, len(day))
    return (
        pl.DataFrame(
            {"variant": _variants(treated), "first_day": first_day, "before": random.poisson(30 * keenness)}
        ),
        pl.DataFrame({"person": person, "day": day, "carts": 1, "revenue": spent}).filter(kept),
    )


def _variants(treated):
    return pl.Series(["control", "b"]).gather(treated.astype(np.int64))


def _holds(figures, truth):
    low, high = figures["low"], figures["high"]
    return (low is None or low <= truth) and (high is None or truth <= high)


def ever_wrong(runs, metric=ADDED, lift=0.0, **options):
    """The share of tests whose interval leaves out the true lift on any of 30 days."""
    wrong = 0
    for seed in range(runs):
        people, days = trial(seed, lift=lift)
        history = analyze(people, metric, days=days, **options)["comparisons"][0]["history"]
        wrong += not all(_holds(look, lift) for look in history)
    return wrong / runs


def fixed_coverage(runs, lift=0.18):
    """For carts and for revenue, the share of single looks that hold the true lift."""
    held = []
    for seed in range(runs):
        people, days = trial(seed, lift=lift)
        totals = {name: np.bincount(days["person"], days[name], len(people)) for name in ("carts", "revenue")}
        result = analyze(people.with_columns(**totals), CARTS, others=[REVENUE], settings=FIXED)
        held.append([_holds(figures, lift) for figures in result["comparisons"][0]["metrics"]])
    return np.mean(held, axis=0)


def power(runs, rate=0.1, lift=0.2, shares=(0.5, 0.5)):
    """(the calculator's sample size, the share of tests of that size that find the lift)."""
    size, found, split = (
        sample_size(rate, lift, shares=shares),
        0,
        dict(zip(("control", "b"), shares, strict=True)),
    )
    random = np.random.default_rng(0)
    for _ in range(runs):
        treated = random.random(size) < shares[1]
        people = pl.DataFrame(
            {"variant": _variants(treated), "carts": random.random(size) < rate * (1 + lift * treated)}
        )
        found += analyze(people, ADDED, split=split)["verdict"] == "better"
    return size, found / runs


def planted(runs, people=40_000, lift=0.0, **fading):
    """Shares of tests by what they report, and the mean estimates."""
    rows = []
    for seed in range(runs):
        cohort, days = trial(seed, people, lift=lift, **fading)
        found = analyze(cohort, CARTS, days=days)["comparisons"][0]
        goal, novelty = found["metrics"][0], found["novelty"]
        rows.append(
            {
                "better": found["verdict"] == "better",
                "fading": novelty["fading"],
                "overall": goal["lift"],
                "overall_holds": _holds(goal, lift),
                "lasting": novelty["lasting"]["lift"],
                "lasting_holds": _holds(novelty["lasting"], lift),
            }
        )
    return pl.DataFrame(rows).mean().row(0, named=True)


def traffic_needed(truth, engines, people=200_000):
    """People that each method needs to tell two engines' home pages apart 80% of the time."""
    from endcap.simulation.behaviour import Behaviour

    random = np.random.default_rng(0)
    customers = truth.users["user_id"].to_numpy()
    lists = [
        [[each.item_id for each in engine.recommend(who, n=SLOTS)] for who in customers] for engine in engines
    ]
    person = np.repeat(np.arange(people), 1 + random.poisson(random.lognormal(0, 1, people)))
    tastes = random.integers(len(customers), size=people)[person]

    def by_person(slots):
        return np.bincount(person, slots.sum(axis=1), people)

    clicks, carts = [], []
    for shown in lists:
        behaviour = Behaviour(
            truth, 0.8, np.random.default_rng(1)
        )  # the same luck, to measure the gap closely
        appeal = behaviour.appeal(customers, np.array(shown, object))[tastes]
        clicked = behaviour.clicks(appeal)
        clicks.append(by_person(clicked))
        carts.append((by_person(behaviour.carts(appeal, clicked)) > 0).mean())
    drafts = [
        team_draft(a, b, SLOTS, f"{at} {coin}")
        for at, (a, b) in enumerate(zip(*lists, strict=True))
        for coin in range(32)
    ]
    drawn = 32 * tastes + random.integers(32, size=len(person))
    appeal = behaviour.appeal(customers.repeat(32), np.array([items for items, _ in drafts], object))
    clicked, teams = behaviour.clicks(appeal[drawn]), np.array([teams for _, teams in drafts])[drawn]
    credit = np.array([by_person(clicked & (teams == team)) for team in (0, 1)])
    lift = clicks[1].mean() / clicks[0].mean() - 1
    right = "better" if lift > 0 else "worse"

    def is_enough(size):
        samples = (credit[:, random.integers(people, size=size)] for _ in range(100))
        return np.mean([analyze_interleaving(*sample)["verdict"] == right for sample in samples]) >= 0.8

    sizes = np.geomspace(100, people, 80).astype(int).tolist()
    return {
        "lift": lift,
        "interleaving": sizes[min(bisect_left(sizes, True, key=is_enough), len(sizes) - 1)],
        "clicks": sample_size(clicks[0].mean(), lift, variance=clicks[0].var()),
        "add_to_cart": sample_size(carts[0], carts[1] / carts[0] - 1),
    }


def regret_ratio(runs, items=50, impressions=200_000):
    """The bandit's lost clicks over those of an even rotation. It learns in batches, as it does when serving."""
    ours = even = 0.0
    for seed in range(runs):
        random = np.random.default_rng(seed)
        rates, shown, clicked = random.beta(2, 98, items), np.zeros(items), np.zeros(items)
        while left := impressions - int(shown.sum()):
            batch = min(left, max(100, int(shown.sum()) // 20), 2000)
            served = random.multinomial(batch, ItemBandit(shown, clicked).weights)
            shown, clicked = shown + served, clicked + random.binomial(served, rates)
        ours += shown @ (rates.max() - rates)
        even += impressions * (rates.max() - rates.mean())
    return ours / even


def request_costs():
    """Microseconds a call."""
    rng, split, items = Random(0), Bucketer("test", [1, 1]), ItemBandit(np.full(200, 50), np.arange(200) % 3)
    strategies = StrategyBandit("abc", [Tally({"device": "phone"}, name, 100, 5) for name in "abc"])
    allowed, a, b = np.arange(200) % 2 == 0, list(range(SLOTS)), list(range(5, 5 + SLOTS))
    calls = {
        "assignment": lambda: split.variant("visitor-0123456789abcdef"),
        "team draft": lambda: team_draft(a, b, SLOTS, "visitor-0123456789abcdef"),
        "item bandit": lambda: items.draw(SLOTS, allowed, rng),
        "strategy bandit": lambda: strategies.choose({"device": "phone"}, rng),
    }
    return {name: min(repeat(work, number=200, repeat=10)) / 200 * 1e6 for name, work in calls.items()}


def through_a_shop(visits_a_day, **planting):
    """Three weeks of the simulator against a real shop, whose two variants differ only in what is planted."""
    from endcap.simulation import simulate

    truth, now = SyntheticShop(), time.time()
    with (
        TemporaryDirectory() as folder,
        endcap.Shop.train(folder, truth.events, truth.items, model="item-knn") as shop,
    ):
        shop.experiments.create("test", {"variants": {"b": {}}, "metric": "add_to_cart"}, at=now - 21 * DAY)
        simulate(shop, truth, days=21, until=now, visits_a_day=visits_a_day, **planting)
        return shop.experiments.results("test")


def false_winners():
    return [("1,000 A/A tests, looked at daily: ever a winner", f"{ever_wrong(1000):.1%}", "at most 5%")]


def error_rates():
    daily, once = 1 - ever_wrong(200, REVENUE, 0.18), "{:.1%}, {:.1%}".format(*fixed_coverage(1000))
    rows = [
        ("100 of them, with fixed-horizon tests instead", f"{ever_wrong(100, settings=FIXED):.0%}", ""),
        ("Always-valid interval holds a revenue lift on all 30 days", f"{daily:.1%}", "at least 95%"),
        ("Fixed-horizon interval holds the lift: carts, revenue", once, "95%"),
    ]
    for shares, runs in (((0.5, 0.5), 2000), ((0.8, 0.2), 500)):
        size, found = power(runs, shares=shares)
        rows.append((f"Power at the calculator's {size:,} people, split {shares}", f"{found:.1%}", "80%"))
    return rows


def planted_lifts():
    report = (
        "overall {overall:+.1%}, lasting {lasting:+.1%} (holds the truth {lasting_holds:.0%}); "
        "fading {fading:.0%}, better {better:.0%}"
    )
    lasting, both = planted(30, lift=0.18), planted(30, lift=0.18, novelty=0.6, decay=5)
    return [
        ("A lasting lift of 18% is inside the interval, 30 tests", f"{lasting['overall_holds']:.0%}", "95%"),
        ("  what those tests report", report.format(**lasting), "not fading"),
        ("Only novelty: 60%, decaying in 3 days", report.format(**planted(30, novelty=0.6)), "fading"),
        ("Both: 18% and 60%, decaying in 5 days", report.format(**both), ""),
    ]


def savings():
    truth = SyntheticShop()
    needed = traffic_needed(truth, [endcap.train(truth.dataset(), model=name) for name in ("als", "auto")])
    ours = needed["interleaving"]
    return [
        (f"People that interleaving needs (auto has {needed['lift']:+.1%} clicks on als)", f"{ours:,}", ""),
        *(
            (
                f"  as a share of an A/B test's on {name}",
                f"{ours / needed[name]:.2f} of {needed[name]:,}",
                "0.1",
            )
            for name in ("add_to_cart", "clicks")
        ),
        (
            "The bandit's regret over an even rotation's, 30 catalogues",
            f"{regret_ratio(30):.3f}",
            "about 0.1",
        ),
    ]


def lasting_in_a_shop():
    result = through_a_shop(1500, visitors=200_000, lift={"b": 0.18})
    return [("Through a shop: a lasting 18% in carts", result["sentence"], "")]


def novelty_in_a_shop():
    result = through_a_shop(1500, visitors=4000, novelty={"b": 1})
    return [("Through a shop: only novelty", result["sentence"], "fading")]


def timings():
    rows = [(f"One {name}", f"{cost:.1f} us", "") for name, cost in request_costs().items()]
    people, days = trial(0, 1_000_000)
    start = time.perf_counter()
    analyze(people, ADDED, days=days, others=[REVENUE])
    return [*rows, ("A million people, with history and novelty", f"{time.perf_counter() - start:.1f} s", "")]


def show(rows):
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--live", action="store_true", help="plant the lifts in a real shop instead")
    studies = [false_winners, error_rates, planted_lifts, savings]
    live = options.parse_args().live
    show([("Figure (simulated)", "Measured", "Target"), ("---",) * 3])
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # of the workers, which have a core each
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for rows in pool.map(call, [lasting_in_a_shop, novelty_in_a_shop] if live else studies):
            show(rows)
    show([] if live else timings())


if __name__ == "__main__":
    main()
