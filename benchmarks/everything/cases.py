"""Every feature as a timed case, with the CPU time that it should take."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import polars as pl
import service
from everything.bench import Bench, Skip
from everything.shops import SYNTHETIC
from everything.stopwatch import stopwatch

import endcap
from endcap.data.profile import profile
from endcap.data.queries import Visit
from endcap.data.report import describe_reading
from endcap.models import all_models, create
from endcap.shop import updating
from endcap.shop.privacy import erasure, personal_data


class Budget(NamedTuple):
    """CPU seconds: a fixed part, and a part for each row of the shop (see `shops.size_of`)."""

    fixed: float
    a_row: float = 0

    def __add__(self, other: Any) -> "Budget":
        return Budget(self.fixed + other.fixed, self.a_row + other.a_row)


# The project's own targets, as CPU time on two cores.
LIST = Budget(0.001)
BATCH = Budget(0.5)  # of 1,000 lists, at 4,000 a second
EVENTS = Budget(0.01)  # 100 of them, at 10,000 a second
PAGE = Budget(0.2)
HELP = Budget(0.3)
TRAINING = Budget(5, 180e-6)  # 15 minutes for 10 million events
# Our own judgement, where there is no target.
CALL = Budget(0.001)  # what HTTP may add
SMALL_JOB = Budget(0.01)
ONE_PASS = Budget(0.1, 2e-6)  # over the shop's rows
FIT = Budget(0.2, 10e-6)
SEVERAL_FITS = Budget(2, 50e-6)
START = Budget(1)  # of a process that opens a shop
FIRST_RUN = Budget(20)  # compiling

BATCH_SIZE = 1000


class Case(NamedTuple):
    way: str  # python, cli or http
    feature: str
    name: str
    budget: Budget
    work: Callable[[Bench], object]
    calls: int = 1  # at most: a slow case stops early
    shops: tuple[str, ...] | None = None  # where a default run has it; None for all


# Start-up is most of a command's time, and HTTP adds the same to every shop's.
_SOME = ("tiny", "online_retail", "big-catalogue")
_TINY = ("tiny",)
# Training is most of a run. These real shops have orders, ratings and undated visits.
_TRAINED = (*SYNTHETIC, "online_retail", "ml100k", "diginetica")
_BOOST = {"name": "cheap first", "action": "boost", "where": "price_tier = 'low'"}

# Bodies of POST /v1/recommend, under their features.
ASKS: dict[tuple[str, str], Callable[[Bench], dict[str, Any]]] = {
    ("lists", "home"): lambda b: {"user_id": b.user()},
    ("lists", "home, longest history"): lambda b: {"user_id": b.busiest()},
    ("lists", "home, stranger"): lambda b: {},
    ("lists", "home, 5 views"): lambda b: {"viewed": b.items(5)},
    ("lists", "discover"): lambda b: {"user_id": b.user(), "placement": "discover"},
    ("lists", "discover, longest history"): lambda b: {"user_id": b.busiest(), "placement": "discover"},
    ("lists", "buy_again"): lambda b: {"user_id": b.user(), "placement": "buy_again"},
    ("lists", "buy_again, longest history"): lambda b: {"user_id": b.busiest(), "placement": "buy_again"},
    ("lists", "similar"): lambda b: {"item_id": b.item()},
    ("lists", "cart"): lambda b: {"cart": b.items(3)},
    ("lists", "cart, signed in"): lambda b: {"cart": b.items(3), "user_id": b.user()},
    ("lists", "home, regular with 3 views"): lambda b: {"user_id": b.user(), "viewed": b.items(3)},
    ("lists", "together"): lambda b: {"item_id": b.item(), "placement": "together"},
    ("lists", "recently_viewed"): lambda b: {"viewed": b.items(20), "placement": "recently_viewed"},
    ("lists", "new_arrivals"): lambda b: {"user_id": b.user(), "placement": "new_arrivals"},
    ("lists", "home, with fields"): lambda b: {
        "user_id": b.user(),
        "fields": [b.column("price").name, "title"],
    },
    ("lists", "home, with attributes"): lambda b: {
        "attributes": {"region": "north"},
        "context": {"device": "phone"},
    },
    ("lists", "top categories"): lambda b: {"user_id": b.user(), "group_by": b.column("category").name},
    ("lists", "cart of 100"): lambda b: {"cart": b.items(100)},
    ("lists", "trending"): lambda b: {"placement": "trending"},
    ("lists", "search"): lambda b: {"query": b.word(), "user_id": b.user()},
    ("lists", "search with a typo"): lambda b: {
        "query": f"{b.word()}{'qxzjv'[next(b.numbers) % 5]} {b.word()}"
    },
    ("filters", "wide"): lambda b: {"user_id": b.user(), "filter": f"price < {b.price}"},
    ("filters", "narrow"): lambda b: {"user_id": b.user(), "filter": f"price <= {b.lowest_price}"},
}
# A filter that has not been seen is parsed and evaluated, for which the target is 5 ms.
NEW_FILTERS: dict[tuple[str, str], Callable[[Bench], dict[str, Any]]] = {
    ("filters", "new, on price"): lambda b: {"filter": f"price < {b.price + next(b.numbers) / 1000}"},
    ("filters", "new, LIKE"): lambda b: {
        "filter": f"title LIKE '%{b.word()}%' OR title = '{next(b.numbers)}'"
    },
}

# The target for ranking 1,000 products is 5 ms, and a listing scores 5,000 at most.
LISTINGS: dict[tuple[str, str], tuple[Budget, Callable[[Bench], dict[str, Any]]]] = {
    ("listings", "1,000 products"): (Budget(0.005), lambda b: {"user_id": b.user(), "items": b.items(1000)}),
    ("listings", "a page of half the shop, with facets"): (
        Budget(0.025),
        lambda b: {
            "user_id": b.user(),
            "placement": "rank",
            "filter": f"price < {b.price}",
            "n": 24,
            "facets": ["price_tier"],
        },
    ),
}
# Asked of `Bench.tuned`.
TUNED: dict[tuple[str, str], Callable[[Bench], dict[str, Any]]] = {
    ("markets", "home in a market"): lambda b: {"market": "de", "viewed": b.items(2)},
    ("search", "by a synonym"): lambda b: {"query": f"word{next(b.numbers) % 20}"},
    ("rules", "curated pairs"): lambda b: {"item": b.item(), "placement": "together"},
    ("rules", "on behaviour"): lambda b: {"user": b.user()},
}


def _asks() -> Iterator[tuple[str, str, Budget, Callable[[Bench], dict[str, Any]]]]:
    yield from ((*key, LIST, ask) for key, ask in ASKS.items())
    yield from ((*key, Budget(0.005), ask) for key, ask in NEW_FILTERS.items())
    yield from ((*key, *budget_and_ask) for key, budget_and_ask in LISTINGS.items())


def _respond(ask: Callable[[Bench], dict[str, Any]], b: Bench) -> None:
    b.shop.respond(**{field.removesuffix("_id"): value for field, value in ask(b).items()})


def _fit(name: str, b: Bench) -> None:
    if obstacle := create(name).obstacle(b.data):
        raise Skip(obstacle)
    b.fitted = name, create(name).fit(b.data)


def _retrieve(name: str, b: Bench) -> None:
    with stopwatch.paused():
        if b.fitted[0] != name:
            _fit(name, b)
        people = np.random.default_rng(0).integers(b.data.n_people, size=BATCH_SIZE).tolist()
        recent = [[b.data.items[item] for item in b.data.histories[at][-3:]] for at in people]
        queries = b.data.queries(
            [
                Visit(b.data.users[at], text=b.word() if name == "search" else None)
                if at < len(b.data.users)
                else Visit(viewed=viewed)
                for at, viewed in zip(people, recent, strict=True)
            ]
        )
    b.fitted[1].retrieve(queries, 10)


def _requests(b: Bench, field: str = "user_id") -> pl.DataFrame:
    with stopwatch.paused():
        return pl.DataFrame(
            {field: [b.user() if field == "user_id" else b.item() for _ in range(BATCH_SIZE)]}
        )


def _with_live_events(b: Bench) -> object:
    """A copy of the folder, with events that its model has not learned from."""
    with stopwatch.paused(), endcap.Shop(b.copy()) as shop:
        shop.record(b.views(1000))
        return shop.folder.path


def _with_an_import(b: Bench) -> Path:
    """A copy of the folder, whose second import can be undone."""
    with stopwatch.paused():
        updating.update(folder := b.copy(), b.orders())
        return folder


def _mailing(b: Bench, **options: Any) -> None:
    b.live.batch(_requests(b), mailing="weekly", **options)


def _preview(b: Bench) -> None:
    b.column("price")
    endcap.preview(b.shop.engine, _BOOST)


def _audit(b: Bench) -> None:
    if "users" not in b.export:
        raise Skip("no customer list")
    endcap.audit(b.shop.engine, b.export["users"].columns[1])


def _stock(b: Bench, count: int) -> list[dict[str, Any]]:
    return [{"item_id": item, "stock": next(b.numbers), "price": 5.0} for item in b.items(count)]


def _arrival(b: Bench) -> list[dict[str, Any]]:
    return [{"item_id": f"new-{next(b.numbers)}", "title": f"{b.word()} {b.word()}", "price": 5.0}]


def _then_list(write: Callable[[Bench], object], b: Bench) -> None:
    """Some of a change's work is left to the next request."""
    write(b)
    b.live.respond(viewed=b.items(1))


def python_cases() -> Iterator[Case]:
    case = partial(Case, "python")
    yield case("reading", "CSV", ONE_PASS, lambda b: endcap.read(**b.files))
    yield case("reading", "Parquet", ONE_PASS, lambda b: endcap.read(**b.parquet))
    yield case("reading", "inspect", ONE_PASS, lambda b: (describe_reading(b.data), profile(b.data)))
    # A dataset's models share one fit of content, and factor models one encoding, which als pays for.
    for name in sorted(all_models(), key=lambda name: name != "content"):
        if name != "ranker":  # the default engine is made of them
            yield case("models", f"{name}: fit", FIT, partial(_fit, name))
            yield case("models", f"{name}: 1,000 lists", BATCH, partial(_retrieve, name))
    case = partial(case, shops=_TRAINED)
    yield case("training", "default, into a folder", TRAINING, Bench.train)
    yield case(
        "training", "update", FIT + ONE_PASS + ONE_PASS, lambda b: updating.update(_with_live_events(b))
    )
    yield case(
        "training", "update with an export", FIT + ONE_PASS, lambda b: updating.update(b.copy(), b.orders())
    )
    few = ["popular", "item-knn", "als"]
    yield case("evaluation", "three models", SEVERAL_FITS, lambda b: endcap.evaluate(b.data, few).to_html())
    yield case("evaluation", "audit", SEVERAL_FITS, _audit, shops=_SOME)
    yield case("storage", "load and save", ONE_PASS, lambda b: endcap.load(b.trained).save(b.new_path()))
    yield case("storage", "load, and one list", ONE_PASS, lambda b: endcap.load(b.trained).recommend())
    yield case("storage", "load, and warm", ONE_PASS + PAGE, lambda b: endcap.Shop(b.trained).warm())
    for feature, name, budget, ask in _asks():
        yield case(feature, name, budget, partial(_respond, ask), 100)
    for (feature, name), ask in TUNED.items():
        yield case(feature, name, LIST + Budget(0.0003), lambda b, ask=ask: b.tuned.respond(**ask(b)), 100)
    yield case("lists", "page of rows", SMALL_JOB, lambda b: b.shop.respond_page(b.user()), 20)
    yield case(
        "lists", "product page", SMALL_JOB, lambda b: b.shop.respond_page(name="product", item=b.item()), 20
    )
    yield case("search", "report", ONE_PASS, lambda b: b.tuned.searches())
    yield case("rules", "replace 1,000 pairs", PAGE, lambda b: b.live.pairs.replace(b.pairs()))
    yield case("audiences", "first", ONE_PASS + ONE_PASS, lambda b: b.user() and b.shop.audience(b.item()))
    yield case("audiences", "ten products", ONE_PASS, lambda b: b.user() and b.shop.audience(b.items(10)), 3)
    yield case("batch", "a mailing to 1,000", BATCH, _mailing)
    yield case("batch", "a reminder to 1,000", BATCH, partial(_mailing, due_within=7))
    yield case("items", "look one up", SMALL_JOB, lambda b: b.shop.item(b.item()), 20)
    yield case(
        "people", "store attributes", SMALL_JOB, lambda b: b.live.update_user(b.user(), {"tier": "gold"}), 10
    )
    yield case(
        "history",
        "count the events",
        ONE_PASS,
        lambda b: b.live.history.events().group_by("event").len().collect(),
    )
    yield case("rules", "eight, on home", LIST + Budget(0.0003), lambda b: b.ruled.recommend(b.user()), 100)
    yield case(
        "rules", "eight, on similar", LIST + Budget(0.0003), lambda b: b.ruled.recommend(item=b.item()), 100
    )
    yield case("rules", "preview", SEVERAL_FITS, _preview, shops=_SOME)
    yield case("reasons", "explain", SMALL_JOB, lambda b: b.shop.explain(b.item(), b.user()), 20)
    yield case(
        "reasons", "explain, longest history", SMALL_JOB, lambda b: b.shop.explain(b.item(), b.busiest()), 5
    )
    yield case("batch", "1,000 customers", BATCH, lambda b: b.shop.batch(_requests(b)))
    yield case(
        "batch", "1,000 products", BATCH, lambda b: b.shop.batch(_requests(b, "item_id"), placement="similar")
    )
    for feature, name, budget, write in (
        ("events", "100, then a list", EVENTS, lambda b: b.live.record(b.views(100))),
        ("events", "one, then a list", LIST, lambda b: b.live.record(b.views(1))),
        ("items", "one change, then a list", SMALL_JOB, lambda b: b.live.update_items(_stock(b, 1))),
        ("items", "1,000 changes, then a list", PAGE, lambda b: b.live.update_items(_stock(b, 1000))),
        ("items", "new product, then a list", SMALL_JOB, lambda b: b.live.update_items(_arrival(b))),
    ):
        yield case(feature, name, budget + LIST, partial(_then_list, write), 10)
    yield case("privacy", "opt out", SMALL_JOB, lambda b: b.live.set_controls(b.user(), opted_out=True), 10)
    yield case("privacy", "export", ONE_PASS, lambda b: personal_data.export(b.live.folder.path, b.busiest()))
    yield case("privacy", "erase", ONE_PASS + ONE_PASS, lambda b: erasure.erase(b.copy(), b.busiest()))
    yield case("reports", "business metrics", ONE_PASS, lambda b: b.logged.metrics(), shops=_SOME)
    yield case("reports", "experiment", ONE_PASS, lambda b: b.logged.experiments.results("test"), shops=_SOME)


def _serve(b: Bench) -> None:
    with service.serving(b.copy()):
        pass


def _first_run(work: Callable[[Bench], object], b: Bench) -> None:
    """The cases share one cache, which starts empty: a new user trains, and then serves."""
    with stopwatch.paused():
        _ = b.trained
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(b.empty_cache)):
        work(b)


def _restore(b: Bench) -> None:
    b.command("backup", b.trained, "--out", backup := b.new_path())
    b.command("restore", backup, "--out", b.new_path())


def cli_cases() -> Iterator[Case]:
    def case(feature: str, name: str, budget: Budget, arguments: Any, shops: tuple[str, ...] = _SOME) -> Case:
        return Case("cli", feature, name, budget, lambda b: b.command(*arguments(b)), shops=shops)

    demo = case("start-up", "demo", START + TRAINING, lambda b: ["demo", "--no-serve"], _TINY)
    serve = Case(
        "cli", "start-up", "serve until ready, and stop", START + START + ONE_PASS, _serve, shops=_SOME
    )
    for each in (demo, serve):
        yield each
        work = partial(_first_run, each.work)
        budget = each.budget + (FIRST_RUN if each is demo else START)
        yield Case("cli", "first-run", f"{each.name}, compiling", budget, work, shops=_TINY)
    yield case("start-up", "--help", HELP, lambda b: ["--help"], _TINY)
    yield case("start-up", "models", START, lambda b: ["models"], _TINY)
    yield case("start-up", "versions", START, lambda b: ["versions", b.trained], _TINY)
    yield case("start-up", "keys", START, lambda b: ["keys", "show", b.copy()], _TINY)
    yield case("reading", "inspect", START + ONE_PASS, lambda b: ["inspect", *b.file_flags])
    yield case(
        "training",
        "train",
        START + TRAINING,
        lambda b: ["train", *b.file_flags, "--out", b.new_path()],
        _TINY,
    )
    yield case("training", "retrain", START + TRAINING, lambda b: ["retrain", _with_live_events(b)], _TINY)
    yield case(
        "training", "update", START + FIT + ONE_PASS, lambda b: ["update", _with_live_events(b)], _TINY
    )
    yield case("evaluation", "evaluate", START + SEVERAL_FITS, lambda b: ["evaluate", *b.file_flags], _TINY)
    yield case("lists", "home", START, lambda b: ["recommend", b.trained, "--user", b.user()])
    yield case("lists", "search", START, lambda b: ["recommend", b.trained, "--query", b.word()])
    yield case(
        "filters", "wide", START, lambda b: ["recommend", b.trained, "--filter", f"price < {b.price}"], _TINY
    )
    yield case("reasons", "explain", START, lambda b: ["explain", b.trained, "--item", b.item()], _TINY)
    yield case(
        "batch", "everyone", START + BATCH, lambda b: ["batch", b.trained, "--out", b.new_path(".csv")], _TINY
    )
    for feature, name, budget, arguments in (
        (
            "audiences",
            "one product",
            ONE_PASS + ONE_PASS,
            lambda b: ["audience", b.trained, "--item", b.item(), "--out", b.new_path(".csv")],
        ),
        (
            "batch",
            "mailing",
            BATCH,
            lambda b: ["batch", b.copy(), "--mailing", "weekly", "--out", b.new_path(".csv")],
        ),
        ("search", "report", ONE_PASS, lambda b: ["searches", b.tuned.folder.path]),
        ("history", "list imports", SMALL_JOB, lambda b: ["imports", "list", b.trained]),
        ("history", "undo an import", TRAINING, lambda b: ["imports", "undo", _with_an_import(b), 2]),
    ):
        yield case(feature, name, START + budget, arguments, _TINY)
    yield case("privacy", "erase", START + ONE_PASS, lambda b: ["erase", b.copy(), "--user", b.user()], _TINY)
    yield case(
        "reports", "business metrics", START + ONE_PASS, lambda b: ["metrics", b.logged.folder.path], _TINY
    )
    results = lambda b: ["experiment", "results", b.logged.folder.path, "test"]  # noqa: E731
    yield case("reports", "experiment", START + ONE_PASS, results, _TINY)
    yield Case("cli", "storage", "backup and restore", START + START + ONE_PASS, _restore, shops=_TINY)


def http_cases() -> Iterator[Case]:
    def case(feature: str, name: str, budget: Budget, route: str, sent: Any = None, calls: int = 1) -> Case:
        method, path = route.split()
        field = "params" if method == "GET" else "data" if path.startswith("/console") else "json"

        def work(b: Bench) -> None:
            given = sent(b) if sent else {}
            b.call(method, path.format_map(given), **({field: given} if given and "{" not in path else {}))

        return Case("http", feature, name, budget + CALL, work, calls, _SOME)

    for feature, name, budget, ask in _asks():
        yield case(feature, name, budget, "POST /v1/recommend", ask, 100)
    yield case("lists", "page of rows", SMALL_JOB, "POST /v1/pages", lambda b: {"user_id": b.user()}, 20)
    yield case("lists", "onboarding", SMALL_JOB, "GET /v1/onboarding", calls=20)
    yield case("lists", "product cards", LIST, "POST /v1/products", lambda b: {"item_ids": b.items(20)}, 100)
    why = lambda b: {"item_id": b.item(), "request": {"user_id": b.user()}}  # noqa: E731
    yield case("reasons", "explain", SMALL_JOB, "POST /v1/explain", why, 20)
    yield case("reports", "business metrics", ONE_PASS, "GET /v1/metrics")
    yield case("reports", "experiment", ONE_PASS, "GET /v1/experiments/test/results")
    yield case("reports", "Prometheus", SMALL_JOB, "GET /metrics", calls=20)
    for page in (
        "",
        "/figures",
        "/rules",
        "/rules/edit",
        "/models",
        "/products",
        "/search",
        "/search/report",
        "/connect",
        "/install",
        "/experiments",
        "/experiments/new",
    ):
        yield case(
            "console", page or "/", PAGE + ONE_PASS if page == "/figures" else PAGE, f"GET /console{page}"
        )
    for route, sent in {
        "GET /experiments/results": lambda b: {"name": "test", "phase": "running"},
        "GET /preview": lambda b: {"user": b.busiest()},
        "GET /products/view": lambda b: {"id": b.item()},
        "GET /preview/why": lambda b: {"user": b.user(), "product": b.item()},
        "POST /preview/find": lambda b: {"text": b.word(), "purpose": "scene"},
        "POST /rules/values": lambda b: {
            "field": "where",
            "where_attribute": "title",
            "where_value": b.word(),
        },
        "POST /rules/try": lambda b: {"action": "boost", "where": f"title LIKE '%{b.word()}%'"},
    }.items():
        budget = PAGE + ONE_PASS if "results" in route else PAGE
        yield case("console", route.split()[1], budget, route.replace(" ", " /console"), sent)
    yield case("audiences", "one product", ONE_PASS, "POST /v1/audience", lambda b: {"items": b.items(1)}, 3)
    yield case("search", "report", ONE_PASS, "GET /v1/searches")
    yield case("search", "add a synonym", PAGE, "POST /v1/synonyms", lambda b: {"words": ["sofa", b.word()]})
    yield case("rules", "replace 1,000 pairs", PAGE, "PUT /v1/pairs", lambda b: {"pairs": b.pairs()})
    yield case("history", "list imports", SMALL_JOB, "GET /v1/imports", calls=20)
    yield case("items", "look one up", SMALL_JOB, "GET /v1/items/{id}", lambda b: {"id": b.item()}, 20)
    yield case("events", "100", EVENTS, "POST /v1/events", lambda b: {"events": b.views(100)}, 20)
    yield case("events", "one", LIST, "POST /v1/events", lambda b: {"events": b.views(1)}, 100)
    yield case("items", "one change", SMALL_JOB, "PATCH /v1/items", lambda b: {"items": _stock(b, 1)}, 20)
    yield case("items", "new product", SMALL_JOB, "PATCH /v1/items", lambda b: {"items": _arrival(b)}, 20)
    yield case("rules", "save", PAGE, "POST /v1/rules", lambda b: _BOOST | {"name": str(next(b.numbers))})
    yield case("privacy", "export", ONE_PASS, "GET /v1/users/{id}/export", lambda b: {"id": b.busiest()})
    yield case(
        "privacy", "erase", ONE_PASS + ONE_PASS, "DELETE /v1/users/{id}", lambda b: {"id": b.busiest()}
    )


def all_cases() -> list[Case]:
    return [*python_cases(), *cli_cases(), *http_cases()]
