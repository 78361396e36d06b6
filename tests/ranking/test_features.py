"""Every built-in feature's value, against a plain calculation of it."""

from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from math import log, log1p, sqrt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import endcap
from endcap.data.placements import eligible_items
from endcap.data.queries import Event, Visit
from endcap.data.ragged import Ragged
from endcap.kernels.ranker.habits import NEVER
from endcap.models import Demographic
from endcap.models.buy_again import repurchase_habits
from endcap.models.fits import Fits
from endcap.models.table import matrix_in
from endcap.ranking.defaults import default_quotas
from endcap.ranking.features.groups import groupings
from endcap.ranking.features.items import item_statistics
from endcap.ranking.store import OF_VISIT, FeatureComputer, Retriever, feature_names
from endcap.ranking.tasks import QueryParts, RankingTask, parts_of
from endcap.ranking.windows import TrainingConfig

DAY = 86_400
# Product, kind, days ago, quantity, and how many orders or views came later.
HISTORY = [
    ("P0001", "purchase", 30, 2, 2),
    ("P0002", "purchase", 30, 1, 2),
    ("P0001", "purchase", 10, 3, 1),
    ("P0003", "view", 1, None, 0),
]
WEIGHTS = {"purchase": 5, "view": 0.5}


class Paper:
    """One shopper with the history above, and every product as a candidate."""

    def __init__(self, data):
        self.data, self.store = data, TrainingConfig.suited_to(data).feature_store(Fits(data))
        events = [
            Event(item, kind, data.end - days * DAY, quantity, f"order {steps}")
            for item, kind, days, quantity, steps in HISTORY
        ]
        self.queries = data.queries([Visit(events=events, attributes={"age": 70})])
        self.candidates = np.arange(data.n_items, dtype=np.int32)[None]
        self.first, self.second, self.viewed = data.items.encode(["P0001", "P0002", "P0003"]).tolist()
        computer = FeatureComputer(self.store, feature_names(self.store))
        values = computer(QueryParts(self.queries), self.candidates, self.candidates)[:, 0]
        self.features = dict(zip(computer.names, values, strict=True))
        seeds = {
            "lasting": np.log1p(self.summed(lambda kind, days, steps: WEIGHTS[kind] * 2 ** (-days / 150))),
            "recent": self.summed(lambda kind, days, steps: sqrt(WEIGHTS[kind]) * 0.7**steps),
            "last": self.summed(lambda kind, days, steps: steps == 0),
        }
        self.seeds = {name: weights / np.linalg.norm(weights) for name, weights in seeds.items()}

    def summed(self, worth):
        sums = np.zeros(self.data.n_items)
        for item, kind, days, _, steps in HISTORY:
            sums[self.data.items.find(item)] += worth(kind, days, steps)
        return sums

    def decayed(self, half_life):
        return self.summed(lambda kind, days, steps: 2 ** (-days / half_life))

    def own(self, first, second, viewed, others=0):
        values = np.full(self.data.n_items, others, float)
        values[[self.first, self.second, self.viewed]] = first, second, viewed
        return values

    def check(self, block, expected):
        assert set(expected) == set(self.store.parts[block].names)
        for name, values in expected.items():
            assert_allclose(self.features[name], values, rtol=2e-3, atol=1e-6, err_msg=name)

    def through(self, table, family):
        expected = {f"{family}: {name}": weights @ table for name, weights in self.seeds.items()}
        return expected | {f"{family}: closest": table[self.seeds["lasting"] > 0].max(axis=0).clip(0)}


@pytest.fixture(scope="module")
def paper(data):
    return Paper(data)


def test_customer_features(paper):
    expected = {
        "recent events": paper.decayed(35).sum(),
        "events": 4,
        "orders and steps": 3,
        "order size": 4 / 3,
        "days away": 1,
        "last action": 4,  # a view
    }
    paper.check("customer", {f"customer: {name}": value for name, value in expected.items()})


def test_own_history_features(paper):
    own, cycles = paper.own, repurchase_habits(paper.data)[1]
    cycle = own((20 + cycles[paper.first]) / 2, cycles[paper.second], cycles[paper.viewed])
    orders = sum(2 ** (-days / 150) for days in (30, 10, 1))
    expected = {
        "times": own(2, 1, 1),
        "lasting": paper.decayed(150),
        "last few orders": own(0.7**2 + 0.7, 0.7**2, 1),
        "last month": paper.decayed(35),
        "last week": paper.decayed(8),
        "days since": own(10, 30, 1, NEVER),
        "steps since": own(1, 2, 0, NEVER),
        "days since first": own(30, 30, 1),
        "share of orders": own(2 / 4, 1 / 4, 1 / 2),
        "purchases": own(2, 1, 0),
        "quantity": own(3, 1, 0),
        "last action": own(0, 0, 4),
        "last gap": own(20, 0, 0),
        "repurchase cycle": cycle,
        "due": own(11, 31, 2) / (cycle + 1),
        "share of recent orders": paper.decayed(150) / (orders + 1),
    }
    named = {f"own history: {name}": value for name, value in expected.items()}
    paper.check("own history", named | {"customer: repeats": 1 / 4})


def test_rhythm_features(paper):
    state, own = paper.store.parts["rhythm"].state, paper.own
    first, second = np.maximum(state["cycles"][[paper.first, paper.second]], 20)  # they order 20 days apart
    stocked = own(3 / 2, np.clip(state["usual_quantities"][paper.second] ** -0.5, 1 / 4, 4), 0)
    gaps = own(sqrt(20 * first), second, 0) * stocked ** state["elasticity"][0]
    expected = {
        "days since bought": own(10, 30, 0),
        "expected gap": gaps,
        "share of gap": own(10, 30, 0) / gaps.clip(1e-9),
        "irregularity": own(0.6, 0.6, 0),
        "stocked up": stocked,
    }
    paper.check("rhythm", {f"rhythm: {name}": value for name, value in expected.items()})


def test_loyalty_features(paper):
    types = paper.store.parts["loyalty"].state["types"]
    expected = defaultdict(lambda: np.zeros(paper.data.n_items))
    for item, name in enumerate(paper.data.items.names):
        of_type = [line for line in HISTORY if types[paper.data.items.find(line[0])] == types[item] >= 0]
        orders = sorted({days for _, _, days, _, _ in of_type})
        own = {days: quantity or 1 for product, _, days, quantity, _ in of_type if product == name}
        if not orders:
            continue
        lasting, recent = (sum(2 ** (-days / half_life) for days in orders) for half_life in (150, 35))
        recent_share, gap = (
            sum(2 ** (-days / 35) for days in own) / (recent + 0.2),
            (orders[-1] + 1) / len(orders),
        )
        values = {
            "share of its type": sum(2 ** (-days / 150) for days in own) / (lasting + 0.5),
            "recent share of its type": recent_share,
            "times passed over": sum(days < min(own, default=np.inf) for days in orders),
            "products of its type": len({line[0] for line in of_type}),
            "orders of its type": lasting,
            "usual gap of its type": gap,
            "type due": orders[0] / gap,
            "outlook": recent_share * lasting,
            "usual quantity": sum(own.values()) / max(len(own), 1),
        }
        for feature, value in values.items():
            expected[f"loyalty: {feature}"][item] = value
    paper.check("loyalty", expected)


def test_own_order_features(paper):
    block, left = paper.store.parts["own orders"], 2 ** (-30 / 150)
    assert len(set(block.state["types"][[paper.first, paper.second, paper.viewed]])) == 3
    queries = replace(paper.queries, cart=Ragged.of([[paper.second]]))
    values = np.zeros((len(block.names), *paper.candidates.shape), np.float32)
    block.compute(queries, paper.candidates, values)
    expected = {
        "own orders: with the cart": left,
        "own orders: share of the cart's orders": left / (left + 1),
        "own orders: in like orders": left / 2,
        "own orders: with the cart's types": left / 2 / (left / 2 + 0.1),
    }
    assert block.names == tuple(expected)
    assert_allclose(values[:, 0], [paper.own(value, value, 0) for value in expected.values()], rtol=1e-4)


def test_exposure_features(paper):
    events, expected = paper.data.histories, {}
    ages = (paper.data.end - events.times) / DAY

    def shares(newest, oldest):
        within = (events.weights > 0) & (ages >= newest) & (ages < oldest)
        return np.bincount(events.items[within], minlength=paper.data.n_items) / within.sum()

    crowd = {30: shares(30, 42), 10: shares(8, 14), 1: shares(0, 4)}
    for span, half_life in (("lasting", 150), ("recent", 35)):
        chances = sum(2 ** (-days / half_life) * crowd[days] for _, _, days, _, _ in HISTORY)
        lift = (paper.decayed(half_life) + 0.3) / (chances + 0.3)
        outlook = lift * paper.features["popularity: in small orders, 5 days"]
        for name, value in {"chances": chances, "lift": lift, "outlook": outlook}.items():
            expected[f"against the crowd: {span} {name}"] = value
    paper.check("against the crowd", expected)


@pytest.mark.parametrize("label", ["orders", "recent orders", "next steps"])
def test_neighbour_features(paper, label):
    model = Fits(paper.data)(paper.store.config.sources[label])
    paper.check(label, paper.through(model.table.to_scipy(paper.data.n_items).toarray(), label))


def test_content_features(paper):
    state = paper.store.parts["content"].state
    terms = matrix_in(state, "terms").to_scipy(len(state["idf"])).toarray()
    expected = paper.through(matrix_in(state).to_scipy(paper.data.n_items).toarray(), "content")
    expected |= {f"affinity to text: {name}": seeds @ terms @ terms.T for name, seeds in paper.seeds.items()}
    paper.check("content", expected)


@pytest.mark.parametrize("label", ["forecast", "order patterns"])
def test_vector_features(paper, label):
    state, expected = paper.store.parts[label].state, {}
    lengths = np.sqrt(np.square(state["item_factors"]).sum(axis=1) + 1e-15)
    for name in ("lasting", "recent"):
        vector = paper.seeds[name] @ state["history_factors"]
        expected[f"{label}: {name}"] = products = state["item_factors"] @ vector
        expected[f"{label}: {name} cosine"] = products / lengths / np.linalg.norm(vector)
    paper.check(label, expected)


def test_group_features(paper):
    sales, lasting = paper.store.state["sales"], paper.decayed(150)
    recent, ages = paper.own(0.7**2 + 0.7, 0.7**2, 1), paper.own(10 + 1 / 64, 30 + 2 / 64, 1, NEVER)
    for label, groups in groupings(paper.data).items():
        alike = groups[:, None] == groups
        fellows = alike & (groups >= 0)
        share = sales / (alike @ sales + 0.5)
        expected = {
            "lasting": fellows @ lasting / lasting.sum(),
            "recent": fellows @ recent / recent.sum(),
            "days since": np.where(fellows, ages, NEVER).min(axis=1),
            "product's share": share,
            "expected": fellows @ lasting / lasting.sum() * share,
            "lift": (fellows @ lasting + 0.5) / (lasting.sum() * (alike @ sales) / sales.sum() + 0.5),
        }
        block = f"affinity to {label}"
        paper.check(block, {f"{block}: {name}": value for name, value in expected.items()})


def test_kind_features(paper):
    state = paper.store.parts["kinds bought together"].state
    kinds, table = state["kinds"], matrix_in(state)
    by_item = table.to_scipy(len(table)).toarray()[kinds][:, kinds] * (kinds >= 0) * (kinds >= 0)[:, None]
    assert by_item.any()
    paper.check("kinds bought together", paper.through(by_item, "kinds bought together"))


def test_features_against_the_usual(paper):
    weights, expected = paper.seeds["lasting"] + paper.seeds["recent"], {}
    for name in ("price", "popularity", "era"):
        usual = np.average(paper.features[name], weights=weights)
        expected[f"{name}: their usual"] = usual
        expected[f"{name}: against their usual"] = paper.features[name] - np.float32(usual)
    paper.check("against their usual", expected)


def test_the_demographic_feature(paper):
    scores = Demographic().fit(paper.data).score(paper.queries, paper.candidates)[0]
    assert scores.max() > 0
    paper.check("demographics", {"demographics": scores.clip(0)})


def test_ranks_are_among_the_candidates(paper):
    ranked = [name.removesuffix(", rank") for name in paper.features if name.endswith(", rank")]
    assert len(ranked) > 5
    for name in ranked:
        values = paper.features[name]
        assert_array_equal(paper.features[f"{name}, rank"], (values >= values[:, None]).sum(axis=1))
        assert_allclose(paper.features[f"{name}, share of best"], values / values.max(), rtol=1e-5)


def test_context_features(paper):
    data, events = paper.data, paper.data.histories
    moment = datetime(2024, 1, 2, 9, tzinfo=UTC)
    device, region = (data.contexts[name].drop_nulls()[0] for name in ("device", "region"))
    context = {"device": device.upper(), "region": region, "time": moment.timestamp()}
    clock = [datetime.fromtimestamp(time, UTC) for time in events.times]
    alike = {
        "device": (data.contexts["device"] == device).fill_null(False).to_numpy(),
        "region": (data.contexts["region"] == region).fill_null(False).to_numpy(),
        "hour": np.array([8 <= each.hour < 12 for each in clock]),
        "weekday": np.array([each.weekday() == moment.weekday() for each in clock]),
    }
    block, liked = paper.store.parts["context"], events.weights > 0
    values = np.zeros((4, 2, data.n_items), np.float32)
    block.compute(data.queries([Visit(), Visit(context=context)]), paper.candidates.repeat(2, axis=0), values)
    for name, (unknown, given) in zip(block.names, values, strict=True):
        among = alike[name.removeprefix("context: ")] & liked
        seen, overall = (np.bincount(events.items[each], minlength=data.n_items) for each in (among, liked))
        assert_allclose(unknown, 1)
        assert_allclose(given, (seen + 10) / (overall * among.sum() / liked.sum() + 10), rtol=1e-4)


def sums_by_item(data):
    """Event by event, what `item_statistics` adds up."""
    sums, events = defaultdict(lambda: np.zeros(data.n_items)), data.histories
    sums["newest"] += 90
    sizes = Counter(events.baskets[events.weights > 0].tolist())
    for person in range(len(events)):
        met, span = set(), range(events.offsets[person], events.offsets[person + 1])
        for at in span:
            item, age, size = events.items[at], (data.end - events.times[at]) / DAY, sizes[events.baskets[at]]
            liked, vote = events.weights[at] > 0, sqrt(events.weights[at] / events.weights.max())
            returning, first_time = events.baskets[at] != events.baskets[span[0]], liked and item not in met
            share = vote / sqrt(max(size, 1))
            amounts = {
                "sales": liked,
                "fans": first_time,
                "votes": vote,
                "share": share,
                "bought": liked and events.kinds[at] == 0,
                "returns": events.kinds[at] == 6,
                "size": liked * log1p(size),
                "repeats": (liked and not first_time) * 2 ** (-age / 45),
                "returning": returning * 2 ** (-age / 45),
                "recent sales": liked * 2 ** (-age / 15),
                "coming": vote * (348 < age < 368),
                "past": vote * (368 < age < 388),
                ("week", age // 7): share,
            }
            for days in (1.5, 5, 15, 45):
                left = 2 ** -min(age / days, 60)
                amounts["votes", days] = vote * left
                amounts["new", days] = first_time * returning * share * left
                amounts["small", days] = vote / max(size, 1) * left
                if data.paid[at] > 0:
                    amounts["priced", days] = left
                    amounts["discount", days] = left * log(data.paid[at] / data.prices[item])
            for name, amount in amounts.items():
                sums[name][item] += amount
            if liked:
                met.add(item)
                sums["newest"][item] = min(sums["newest"][item], age)
                sums["oldest"][item] = max(sums["oldest"][item], min(age, 90))
    return sums


def test_item_features(paper):
    data, sums = paper.data, sums_by_item(paper.data)

    def share(name):
        return 1000 * sums[name] / max(sums[name].sum(), 1e-20)

    sales, floor = sums["sales"], 100 / np.count_nonzero(sums["sales"])
    weeks = np.array([share(("week", week)) for week in range(8)])
    expected = {
        "price": np.log(data.prices),
        "popularity": np.log(share("votes") + 1e-3),
        "era": 0,
        "popularity: in small orders": share("share"),
        "repeat rate: events per person": sales / (sums["fans"] + 1),
        "repeat rate": repurchase_habits(data)[0],
        "repurchase cycle": repurchase_habits(data)[1],
        "return rate": sums["returns"] / (sums["bought"] + 20),
        "conversion rate": sums["bought"] / (sales + 5),
        "order size": (sums["size"] + 1) / (sales + 1),
        "repeat rate: lately": (sums["repeats"] + 0.3) / (sums["returning"] + 2),
        "popularity: in a usual week": np.median(weeks, axis=0),
        "trend: swings between weeks": weeks.std(axis=0) / (weeks.mean(axis=0) + floor),
        "season: a year ago": (share("coming") + floor) / (share("past") + floor),
        "days since last sale": sums["newest"],
        "days since first sale": sums["oldest"],
        "days since last sale: sales missed": sums["newest"]
        * sums["recent sales"]
        * 2 ** (sums["newest"] / 15),
    }
    for days in (1.5, 5, 15, 45):
        expected[f"popularity: last {days} days"] = share(("votes", days))
    for short, long in ((1.5, 15), (5, 15), (5, 45), (15, 45)):
        trend = (share(("votes", short)) + floor) / (share(("votes", long)) + floor)
        expected[f"trend: {short} over {long} days"] = trend
    for days in (5, 15):
        expected[f"popularity: with new buyers, {days} days"] = share(("new", days))
        expected[f"popularity: in small orders, {days} days"] = share(("small", days))
    for days in (1.5, 15):
        expected[f"discount: last {days} days"] = sums["discount", days] / (sums["priced", days] + 0.5)
    paper.check("items", expected)


def test_item_features_with_no_dates():
    events = pl.DataFrame({"session_id": list("11122"), "item_id": list("abbbc"), "event": "view"})
    statistics = item_statistics(endcap.read(events), 1.0)
    sales, lately = np.array([1, 3, 1]), np.array([0.6**3, 0.6**2 + 0.6 + 0.6**2, 0.6])
    latest = np.array([1, 2, 0]) / 16 + np.array([0, 1, 1])
    expected = {
        "popularity: as a first choice": (np.array([1, 1, 0]) + 0.5) / (sales + 3),
        "popularity: as a last choice": (np.array([0, 1, 1]) + 0.5) / (sales + 3),
        "popularity: lately": 1000 * lately / lately.sum(),
        "repeat rate: at once": (np.array([0, 1, 0]) + 0.3) / (sales + 5),
        "popularity: last 25.0% of visits": 3 * latest / latest.sum(),
        "trend: last 25.0% of visits": (3 * latest / latest.sum() + 0.2) / (3 * sales / 5 + 0.2),
    }
    for name, values in expected.items():
        assert_allclose(statistics[name], values, rtol=1e-5, err_msg=name)
    assert (np.diff(statistics["era"]) > 0).all()


def test_a_candidate_listed_twice_has_the_same_features_twice(paper):
    candidates = np.array([[paper.first, 7, -1, paper.first, 7]], np.int32)
    computer = FeatureComputer(paper.store, feature_names(paper.store, signed_in=True))
    values = computer(QueryParts(paper.queries), candidates, candidates[:, :3].copy())[:, 0]
    assert_array_equal(values[:, :2], values[:, 3:])


def features_at(data, moment, visits):
    past = data.before(moment)
    store, queries = TrainingConfig.suited_to(data).feature_store(Fits(past)), past.queries(visits)
    retrieve = Retriever(store, default_quotas(store, RankingTask("home"), reads_visit=False))
    candidates = retrieve(QueryParts(queries), eligible_items("home", queries, past)).items
    return candidates, FeatureComputer(store, feature_names(store))(
        QueryParts(queries), candidates, candidates
    )


@pytest.mark.slow
def test_changing_the_future_moves_no_feature(synthetic):
    events = synthetic.events
    cut = events["timestamp"].max() - timedelta(days=30)
    later = pl.col("timestamp") > cut
    rewritten = events.with_columns(
        item_id=pl.when(later).then(pl.lit("P0007")).otherwise("item_id"),
        price=pl.when(later).then(999.0).otherwise("price"),
        event=pl.when(later & (pl.col("event") == "cart")).then(pl.lit("return")).otherwise("event"),
    )
    restocked = synthetic.items.with_columns(price=pl.col("price") * 3, stock=pl.col("stock").reverse())
    visits = [Visit(user=user) for user in synthetic.users["user_id"][:40]]
    visits += [Visit(viewed=["P0007"]), Visit()]

    real = features_at(endcap.read(events, synthetic.items, synthetic.users), cut.timestamp(), visits)
    changed = features_at(endcap.read(rewritten, restocked, synthetic.users), cut.timestamp(), visits)

    assert_array_equal(changed[0], real[0])
    assert_array_equal(changed[1], real[1])
    assert np.isfinite(real[1]).all()
    assert (np.ptp(real[1], axis=(1, 2)) > 0).mean() > 0.9


def test_a_column_that_only_mentions_a_vendor_is_no_grouping():
    row = pl.int_range(20)
    items = pl.select(
        item_id=row,
        vendor=(row % 4).cast(pl.String),
        vendor_lead=pl.duration(days=row % 5),
        brand_logo=pl.lit(b"\xff"),
    )
    assert list(groupings(endcap.read(None, items))) == ["brand"]


def test_the_features_of_a_visit_are_zero_without_one_whoever_else_is_in_the_batch(data):
    store, task = TrainingConfig.suited_to(data).feature_store(Fits(data)), RankingTask("home")
    features = FeatureComputer(store, feature_names(store, visit=True))
    of_visit = [
        at for at, name in enumerate(features.names) if name.startswith(OF_VISIT) and "rank" not in name
    ]

    def computed(*visits):
        candidates = np.tile(np.arange(20, dtype=np.int32), (len(visits), 1))
        return features(parts_of(data.queries(visits), task, data, reads_visit=True), candidates, candidates)

    idle, browsing = Visit(data.users[0]), Visit(data.users[0], viewed=[data.items[3]])
    together = computed(idle, browsing)

    assert not together[of_visit, 0].any()
    assert together[of_visit, 1].any()
    assert_array_equal(together, np.concatenate([computed(idle), computed(browsing)], axis=1))


def test_a_guests_cart_is_spared_the_features_of_a_persons_past(paper):
    tasks = [RankingTask("cart"), RankingTask("cart", signed_in=True), RankingTask("home")]
    names = [feature_names(paper.store, cart_alone=task.is_cart_alone) for task in tasks]
    assert ["loyalty: outlook" in each for each in names] == [False, True, True]
