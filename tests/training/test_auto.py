from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import endcap
from endcap.data.queries import Eligible, Event, Visit
from endcap.data.splits import Splitter
from endcap.display import as_text
from endcap.engine.requests import Request
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, ModelError
from endcap.models.base import Why
from endcap.models.fits import Fits
from endcap.ranking.objectives import sales_factors
from endcap.ranking.ranker import Ranker
from endcap.ranking.windows import TrainingConfig
from endcap.simulation.synthetic import SyntheticShop

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def larger():
    return SyntheticShop(products=300, customers=1500, events=30_000)


@pytest.fixture(scope="module")
def ranked(larger):
    return endcap.train(larger.dataset())


def figures(engine, placement, who=None):
    return next(
        row for row in engine.summary["backtest"] if (row["placement"], row["who"]) == (placement, who)
    )


def test_the_ranker_beats_the_obvious_baselines_on_unseen_days(ranked):
    assert ranked.models["home"].name == "ranker"
    for placement in ("home", "discover", "cart"):
        row = figures(ranked, placement)
        _, low, _ = row["score"]
        assert all(low > baseline for baseline, _, _ in row["baselines"].values())


def test_every_placement_and_first_timers_are_backtested(ranked):
    assert len({row["placement"] for row in ranked.summary["backtest"]}) == 8
    assert figures(ranked, "home", "first-time customers")["cases"] > 0
    recall = ranked.summary["ranker"]["home"]["recall"]
    assert recall["own"] > 0.1
    assert all(0 < share <= 1 for share in recall.values())


def test_a_batch_and_single_requests_give_the_same_lists(ranked):
    requests = [
        Request(user=user, viewed=["P0005"][: at % 2]) for at, user in enumerate(ranked.data.users.names[:60])
    ]
    alone = [ranked.answer([request])[0].to_dict() for request in requests]
    assert [answer.to_dict() for answer in ranked.answer(requests)] == alone


def test_buy_again_holds_only_what_was_bought(ranked, larger):
    bought = larger.events.filter(pl.col("event") == "purchase")
    for user in bought["user_id"].drop_nulls().unique(maintain_order=True)[:20]:
        own = set(bought.filter(user_id=user)["item_id"])
        assert set(ranked.recommend(user, placement="buy_again", viewed="P0005").item_ids) <= own


def test_removing_the_product_that_a_reason_names_lowers_the_score(ranked):
    """Always for the person's own products. A linked product is one signal of many to a non-linear ranker."""
    ranker, fell = ranked.models["home"], {True: [], False: []}
    for user in ranked.data.users.names[:40]:
        queries = ranked.data.queries([Visit(user=user)])
        top = ranker.retrieve(queries, 10)
        for place, source in enumerate(ranker.explain(queries, top.items).sources[0]):
            if source >= 0:
                fell[bool(source == top.items[0, place])].append(
                    ranker.score(queries.without(np.array([source])), top.items)[0, place]
                    < top.scores[0, place]
                )
    assert min(map(len, fell.values())) > 50
    assert all(fell[True])
    assert np.mean(fell[False]) > 0.85


def test_the_revenue_objective_offers_dearer_products(ranked):
    home, data = ranked.models["home"], ranked.data
    for_revenue = Ranker(objective="revenue").over(home.state, home.store, data)
    queries = data.queries([Visit(user=user) for user in data.users.names[:100]])
    usual, dearer = (data.prices[model.retrieve(queries, 10).items].mean() for model in (home, for_revenue))
    assert dearer > 1.2 * usual


def test_discover_gives_up_a_little_accuracy_for_reach(ranked):
    usual, data = ranked.models["discover"], ranked.data
    undamped = Ranker(kind="discover", popularity_damping=0).over(usual.state, usual.store, data)
    queries = data.queries([Visit(user=user) for user in data.users.names[:100]])
    sales = [
        usual.store.state["sales"][model.retrieve(queries, 10).items].mean() for model in (usual, undamped)
    ]
    assert 0.8 * sales[1] < sales[0] < sales[1]


def test_a_new_customer_s_group_has_a_say_until_they_buy(ranked):
    home, data = ranked.models["home"], ranked.data
    alone = Ranker(visit_weight=1).over(home.state, home.store, data)
    bought = [Event("P0005", "purchase")]
    queries = data.queries([Visit(attributes={"age": 70}), Visit(attributes={"age": 70}, events=bought)])
    mixed, unmixed = home.retrieve(queries, 10).scores, alone.retrieve(queries, 10).scores
    assert not np.allclose(mixed[0], unmixed[0])
    assert np.array_equal(mixed[1], unmixed[1])


def test_a_tiny_shop_gets_something_simple_and_is_told(engine):
    assert not any(isinstance(model, Ranker) for model in engine.models.values())
    assert any("single model" in note for note in engine.summary["notes"])


def scrambled_last_days(synthetic, share):
    """The shop, with this share of the printed window's products shuffled among its events."""
    window = timedelta(days=Splitter.suited_to(synthetic.dataset()).amount)
    drawn = pl.Series(np.random.default_rng(0).random(synthetic.events.height) < share)
    moved = (pl.col("timestamp") > pl.col("timestamp").max() - window) & drawn
    items = pl.when(moved).then(pl.col("item_id").shuffle(0)).otherwise("item_id")
    return endcap.read(synthetic.events.with_columns(item_id=items), synthetic.items)


def test_the_printed_days_take_no_part_in_the_choice(synthetic):
    real, noisy = (
        endcap.train(scrambled_last_days(synthetic, share), placements=["home"]) for share in (0, 0.5)
    )
    assert repr(real.models) == repr(noisy.models)
    assert figures(noisy, "home")["score"][0] < 0.8 * figures(real, "home")["score"][0]


def fickle_shop(days_of_habit):
    """Each customer keeps to three products of their own; after the days of habit, all buy one bestseller."""
    rows = [
        (f"u{user}", f"p{user % 40 * 3 + day // 7 % 3}" if day < days_of_habit else "hit", day)
        for user in range(200)
        for day in range(user % 7, 140, 7)
    ]
    rows += [(f"passer-by{day}-{each}", "hit", day) for day in range(140) for each in range(3)]
    orders = pl.DataFrame(rows, ["user_id", "item_id", "day"], orient="row")
    return endcap.read(
        orders.with_columns(timestamp=pl.date(2024, 1, 1) + pl.duration(days="day")).drop("day")
    )


def test_a_model_that_clearly_lost_the_latest_days_gives_way_to_the_baseline():
    steady, changed = (endcap.train(fickle_shop(days), placements=["home"]) for days in (140, 126))
    assert steady.models["home"].name != "popular"
    assert changed.models["home"].name == figures(changed, "home")["model"] == "popular"
    assert figures(changed, "home")["verdict"] == "level"
    assert any("clearly lost to popular" in note for note in changed.manifest.notes)


def test_a_loss_is_reported_on_every_case_as_auto_judges_it(data, monkeypatch):
    def row():
        return figures(endcap.train(data, "random", placements=["similar"]), "similar")

    of_all = row()
    monkeypatch.setattr("endcap.training.scorecard._MOST_CASES", of_all["cases"] - 1)
    assert of_all["verdict"] == "worse"
    assert row() == of_all


def test_a_named_model_that_lost_still_serves_and_the_owner_is_told(data):
    engine = endcap.train(data, "random", placements=["home", "buy_again"])
    assert engine.models["home"].name == "random"
    told = [block for block in engine.blocks() if isinstance(block, str) and block.startswith("Weak")]
    assert told[0].startswith("Weak: home did worse than buy-again")
    assert all("Leave the choice to 'auto'" in line for line in told)


def test_training_ends_with_the_gains_and_keeps_the_sources_for_verbose(ranked):
    plain, verbose = as_text(ranked.blocks()), as_text(ranked.blocks(verbose=True))
    assert "Better than the best simple rule: home (+" in plain.split("Backtest on")[1]
    assert "each source proposed" in verbose
    assert "each source proposed" not in plain
    assert figures(ranked, "cart", "signed-in customers")["cases"] > 0


def test_a_hybrid_shares_the_parts_that_are_fitted_already(data):
    fits = Fits(data)
    assert fits({"name": "weighted", "models": ["item-knn", "popular"]}).parts["0"] is fits("item-knn")


def test_a_shop_moves_through_three_phases(synthetic, engine):
    new = endcap.train(endcap.read(None, synthetic.items))
    young = endcap.train(endcap.read(synthetic.events.head(40), synthetic.items))
    assert [each.summary["phase"] for each in (new, young, engine)] == [
        "content",
        "popularity",
        "collaborative",
    ]
    assert "Phase 1" in new.summary["notes"][0]
    assert len(new.recommend()) == len(new.recommend(item="P0001")) == 10


def walks(column, ordered=True):
    """Each person steps through neighbouring products."""
    rng = np.random.default_rng(0)
    steps = (rng.integers(60, size=(400, 1)) + np.arange(6)) % 60
    steps = steps if ordered else rng.permuted(steps, axis=1)
    return pl.DataFrame({column: np.arange(400).repeat(6).astype(str), "item_id": steps.ravel().astype(str)})


@pytest.mark.parametrize(
    ("events", "method"),
    [
        (walks("user_id"), "last"),
        (walks("user_id", ordered=False), "share"),
        (walks("session_id").with_columns(event=pl.lit("view")), "visits"),
    ],
)
def test_data_with_no_dates_gets_a_split_that_fits_it(events, method):
    data = endcap.read(events)
    assert Splitter.suited_to(data).method == method
    for model in ("auto", "ranker"):
        engine = endcap.train(data, model, placements=["discover"])
        row = figures(engine, "discover")
        assert row["score"][0] > 3 * row["baselines"]["bestsellers"][0]
        assert {"13", "9"} & set(
            engine.recommend(viewed=["10", "11", "12"], placement="discover", n=2).item_ids
        )


def test_discover_shares_the_task_of_home_only_where_the_two_are_the_same_list(synthetic, data):
    once_each = synthetic.events.filter(event="purchase").unique("item_id", keep="first", maintain_order=True)
    assert TrainingConfig.suited_to(endcap.read(once_each)).task_of("discover").kind == "home"
    assert TrainingConfig.suited_to(data).task_of("discover").kind == "discover"


def test_a_log_of_visits_without_dates_is_hidden_from_its_end():
    data = endcap.read(walks("session_id").with_columns(event=pl.lit("view")))
    splitter = Splitter.suited_to(data)
    first, second = (split for split, _ in zip(splitter.windows(data), range(2), strict=False))
    assert np.flatnonzero(first.test.histories.lengths).tolist() == list(range(350, 400))
    assert np.flatnonzero(second.test.histories.lengths).tolist() == list(range(307, 350))
    assert np.flatnonzero(second.train.histories.lengths).tolist() == list(range(307))
    assert splitter.describe() == "the last 12.5% of the visits"


def test_a_slow_seller_that_nothing_ties_to_the_person_is_marked_down(ranked, monkeypatch):
    home, data = ranked.models["home"], ranked.data
    queries = data.queries([Visit(user=data.users[0])])
    products = np.arange(data.n_items, dtype=np.int32)[None]
    sales, scores = home.store.state["sales"], []
    for factors in (np.ones_like, lambda sales: np.full_like(sales, 0.5)):
        monkeypatch.setattr("endcap.ranking.ranker.sales_factors", factors)
        scores.append(Ranker().over(home.state, home.store, data).score(queries, products)[0])
    is_spared = home.store.state["whys"] == Why.NEW
    is_spared[queries.history[0]] = True
    is_spared[(found := home.retrieve(queries, 1000, Eligible.anything(1, len(sales))).items)[found >= 0]] = (
        True
    )
    assert not is_spared.all()
    assert np.array_equal(scores[1], scores[0] * np.where(is_spared, 1, 0.5))
    factors = sales_factors(np.array([0, 1, *[4] * 199, 9], np.float32))
    assert factors[[0, 1, 2, -1]] == pytest.approx([0.01**0.75, 0.26**0.75, 1, 1])


def test_undated_orders_are_hidden_whole():
    orders = pl.DataFrame(
        {"user_id": list("uuuuuuvv"), "order_id": list("11223344"), "item_id": list("ABCDEFAB")}
    )
    data = endcap.read(orders)
    hidden = [split.test.histories.items.tolist() for split in Splitter.suited_to(data).windows(data)]
    assert [[data.items[item] for item in items] for items in hidden] == [["E", "F"], ["C", "D"]]


def test_windows_pass_over_days_with_no_trade(synthetic):
    data = endcap.read(synthetic.events.with_columns(pl.col("timestamp").dt.truncate("1mo")))
    hidden = [split.test.n_events for split in Splitter.suited_to(data).windows(data)]
    assert all(hidden)
    assert sum(hidden) == np.count_nonzero(data.histories.times > data.histories.times.min())


def test_a_placement_may_have_its_own_model(data):
    own = {"cart": {"model": "random"}, "mail": {"kind": "discover", "model": "als"}}
    engine = endcap.train(data, settings=EngineSettings.parse({"placements": own}), backtest=False)
    assert [engine.models[name].name for name in own] == ["random", "als"]
    assert len(engine.recommend("C0001", placement="mail")) == 10


def test_what_cannot_work_is_refused_before_any_training(synthetic, data):
    with pytest.raises(ConfigError, match="cost"):
        endcap.train(endcap.read(synthetic.events), objective="margin")
    with pytest.raises(ModelError, match="svd"):
        endcap.train(data, "svd")
    with pytest.raises(ConfigError, match=r"endcap\.read"):
        endcap.train(synthetic.events)


def test_a_placement_may_leave_its_model_to_auto_when_the_shop_names_one(data):
    own = {"cart": {"model": "auto"}, "mail": {"kind": "home", "model": "auto"}}
    engine = endcap.train(data, "random", settings=EngineSettings.parse({"placements": own}), backtest=False)
    assert [engine.models[name].name == "random" for name in ("home", "cart", "mail")] == [True, False, False]


@pytest.mark.parametrize(("a_day", "days"), [(10, 14), (5, 28), (1, 56)])
def test_a_quiet_shop_is_tested_on_a_longer_window(a_day, days):
    orders = pl.DataFrame({"user_id": range(600 * a_day), "item_id": "tea"})
    data = endcap.read(
        orders.with_columns(timestamp=pl.date(2024, 1, 1) + pl.duration(days=pl.col("user_id") // a_day))
    )
    assert (Splitter.suited_to(data).amount, Splitter.suited_to(data).pace) == (days, 1)
