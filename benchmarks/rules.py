"""What rules, filters and the engine itself add to a request, and what default diversity costs in accuracy."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from harness import parser, public_data, timed
from rich import box
from rich.console import Console
from rich.table import Table

from endcap.data.cases import cases
from endcap.data.dataset import Dataset
from endcap.data.placements import eligible_items
from endcap.data.splits import Splitter
from endcap.engine.engine import Engine
from endcap.engine.requests import Request
from endcap.metrics.accuracy import accuracy
from endcap.models.popularity import Popular
from endcap.models.product_types import product_types
from endcap.models.registry import create
from endcap.simulation.synthetic import SyntheticShop
from endcap.training.backtest import lists_for
from endcap.training.train import train

NO_DIVERSITY = {"dial": 0, "price_spread": False}


def twenty_rules(data: Dataset) -> list[dict[str, Any]]:
    brands, categories = (data.catalogue.labels(name).names for name in ("brand", "category"))
    ids = data.items.ids.filter(data.offered).to_list()
    rules = [
        {"action": "block", "items": ids[:200]},
        {"action": "block", "where": f"brand = '{brands[0]}'"},
        {"action": "block", "where": "title LIKE '%terracotta%' AND price > 60"},
        {"action": "block", "where": f"category = '{categories[0]}'", "audience": "user.region = 'North'"},
        {"action": "filter", "where": "margin > 0.1 AND stock >= 2"},
        {"action": "filter", "where": "price <= 3 * anchor.price"},
        {"action": "boost", "by": "margin"},
        {"action": "boost", "by": "overstock"},
        {"action": "boost", "where": "'premium' IN tags", "audience": "user.age >= 45"},
        {
            "action": "boost",
            "where": f"category = '{categories[1]}'",
            "starts": "2020-01-01",
            "ends": "2099-01-01",
        },
        {"action": "boost", "where": "brand = anchor.brand"},
        {"action": "bury", "where": "stock < 5"},
        {"action": "bury", "where": "colour IN ('sage', 'navy') AND price < 4"},
        {"action": "pin", "items": ids[300:310], "position": 2},
        {"action": "collection", "items": ids[400:420], "position": 7, "slots": 2},
        {"action": "sponsored", "where": f"brand = '{brands[1]}'", "positions": [4]},
        {"action": "cap", "by": "brand", "max": 3},
        {"action": "cap", "where": "price_tier = 'high'", "max": 5},
        {"action": "quota", "where": "price < 10", "min": 2},
        {"action": "new", "share": 0.1},
    ]
    return [{"name": f"rule {at}", **rule} for at, rule in enumerate(rules, 1)]


def medians(works: Sequence[Callable[[Any], Any]], inputs: Sequence[Any]) -> list[float]:
    """Microseconds a call. The works take turns in short runs, so that they meet the same machine."""
    seconds = np.empty((len(works), len(inputs)))
    for start in range(0, len(inputs), 50):
        for row, work in enumerate(works):
            for at, given in enumerate(inputs[start : start + 50], start):
                began = time.perf_counter()
                work(given)
                seconds[row, at] = time.perf_counter() - began
    return (np.median(seconds, axis=1) * 1e6).tolist()


def speed() -> Table:
    data = SyntheticShop(products=120_000, customers=50_000, events=1_000_000).dataset()
    model = create("item-knn").fit(data)
    plain = Engine(data, {"home": model, "similar": model}, Popular().fit(data))
    ruled = plain.with_rules(twenty_rules(data))
    ruled.warm_filters()
    rng = np.random.default_rng(0)
    users = [data.users[at] for at in rng.choice(len(data.users), 1500)]
    anchors = [data.items[at] for at in rng.choice(data.histories.items, 1500)]
    table = Table(
        "Work", "Measured", "Target", title="120,000 simulated products, item-knn", box=box.MARKDOWN
    )

    def add(work: str, microseconds: float, most: float | None = None) -> None:
        verdict = "" if most is None else f"{most:,g} us {'met' if microseconds <= most else 'MISSED'}"
        table.add_row(work, f"{microseconds:,.0f} us", verdict)

    def model_alone(asked: Any) -> None:
        queries, eligible = asked
        model.explain(queries, np.ascontiguousarray(model.retrieve(queries, 100, eligible).items[:, :10]))

    ruled.recommend(users[0]), ruled.recommend(item=anchors[0])
    queries = {user: data.queries([Request(user=user)]) for user in users}
    prepared = {user: (asked, eligible_items("home", asked, data)) for user, asked in queries.items()}
    bare, home, home_ruled = medians(
        [lambda user: model_alone(prepared[user]), plain.recommend, ruled.recommend], users
    )
    add("The model alone: shortlist and evidence", bare)
    add("The engine around it, with diversity and reasons", home - bare, 150)
    add("Twenty rules add, on home", home_ruled - home, 300)
    page, page_ruled = medians(
        [lambda item: plain.recommend(item=item), lambda item: ruled.recommend(item=item)], anchors
    )
    add("Twenty rules add, on similar (two read the anchor)", page_ruled - page, 300)
    brand = data.catalogue.labels("brand").names[2]
    for name, text in {
        "price and brand": f"price < {{}} AND brand = '{brand}'",
        "a tag": "'premium' IN tags AND price > {}",
        "LIKE on titles": "title LIKE '%mug%' OR price = {}",
    }.items():
        filters = [text.format(10 + at / 7) for at in range(50)]
        add(
            f"A request with a new filter: {name}",
            medians([lambda text: plain.recommend(users[0], filter=text)], filters)[0],
            5000,
        )
    narrow = f"price >= {np.quantile(data.catalogue.numbers('price')[data.offered], 0.999):.2f}"
    full = sum(len(plain.recommend(user, filter=narrow)) == 10 for user in users[:200])
    add(
        f"A filter that leaves 0.1% ({full} of 200 lists full)",
        medians([lambda user: plain.recommend(user, filter=narrow)], users[:200])[0],
    )
    requests = [Request(user=user) for user in data.users.names[:20_000]]
    for name, engine in (("no rules", plain), ("twenty rules", ruled)):
        rate = len(requests) / timed(lambda engine=engine: engine.lists(requests))[0]
        table.add_row(
            f"A batch, {name}", f"{rate:,.0f} a second", f"4,000 {'met' if rate >= 4000 else 'MISSED'}"
        )

    def after_a_change(at: int) -> None:
        ruled.shelf.update({anchors[at]: {"stock": at % 2 * 50, "price": 5 + at}})
        ruled.recommend(users[at])

    add("A change of stock and price, and the next request", medians([after_a_change], range(50))[0])
    return table


def crowding(engine: Engine, lists: np.ndarray) -> np.ndarray:
    """How many slots the commonest kind of thing takes in each list."""
    kinds = product_types(engine.data).codes[lists]
    known = (kinds >= 0) & (lists >= 0)
    return ((kinds[:, :, None] == kinds[:, None]) & known[:, None]).sum(axis=2).max(axis=1)


def quality(shops: dict[str, Dataset], models: Sequence[str]) -> Table:
    columns = (
        "Shop",
        "List",
        "Model",
        "NDCG@10",
        "With diversity",
        "4+ of a kind",
        "7+ of a kind",
        "Sensitive topics",
    )
    table = Table(
        *columns,
        title="Defaults on the last days of real shops (target: diversity costs at most 1%)",
        box=box.MARKDOWN,
    )
    for shop, data in shops.items():
        split = Splitter.suited_to(data).split(data)
        fallback = Popular().fit(split.train)
        asked = {placement: cases(split, placement, limit=4000) for placement in ("home", "discover", "cart")}
        for name in models:
            if name == "auto":
                default = train(split.train, backtest=False, placements=tuple(asked))
            else:
                default = Engine(split.train, dict.fromkeys(asked, create(name).fit(split.train)), fallback)
            varied = default.with_settings(sensitive={"enabled": False})
            engines = varied.with_settings(diversity=NO_DIVERSITY), varied, default
            for placement, some in asked.items():
                lists = [lists_for(engine, placement, some.queries, 10) for engine in engines]
                before, after, guarded = (accuracy(each, some.truth, 10)["ndcg"].mean() for each in lists)
                crowds = [crowding(default, each) for each in lists[:2]]
                shares = [" to ".join(f"{(crowd >= most).mean():.1%}" for crowd in crowds) for most in (4, 7)]
                cost = f"{after / before - 1:+.2%}" + " MISSED" * bool(after < 0.99 * before)
                table.add_row(
                    shop, placement, name, f"{before:.4f}", cost, *shares, f"{guarded / after - 1:+.2%}"
                )
    return table


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=("speed", "quality"))
    options.add_argument(
        "--model",
        action="append",
        help="for the accuracy table; by default item-knn and als. auto takes minutes",
    )
    arguments, console = options.parse_args(), Console(width=200)
    if arguments.only != "quality":
        console.print(speed())
    if arguments.only != "speed":
        folders = [arguments.data / name for name in ("online_retail", "completejourney")]
        shops = {
            each.name: public_data(each / "events.parquet", items=each / "items.parquet") for each in folders
        }
        console.print(
            quality(
                {name: data for name, data in shops.items() if data}, arguments.model or ["item-knn", "als"]
            )
        )


if __name__ == "__main__":
    main()
