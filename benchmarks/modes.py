"""The three serving modes on the simulated shop: the engine's time for one request, and what each gives up.

Each customer who came back after the cut is asked for `home` once they have looked at two products. The right
answers are the other products that they went on to choose. HTTP and the store are not in these times.
"""

from functools import partial

import numpy as np
from harness import parser, timed
from rich import box
from rich.console import Console
from rich.table import Table

import endcap
from endcap.data.ragged import Ragged
from endcap.data.splits import Splitter
from endcap.engine.engine import Engine
from endcap.engine.modes import with_stored_lists
from endcap.engine.requests import Request
from endcap.metrics.accuracy import accuracy
from endcap.metrics.intervals import estimate
from endcap.simulation.synthetic import SyntheticShop

TARGETS = {"live": None, "hybrid": 330, "precomputed": 110}  # microseconds, leaving 100 for HTTP
VIEWED = 2


def ask(engine: Engine, mode: str, visits: list[tuple[str, list[str]]]) -> None:
    for user, viewed in visits:
        engine.recommend(user, viewed=viewed, placement=mode).to_dict()


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--products", type=int, default=3000)
    options.add_argument("--customers", type=int, default=10_000)
    given = options.parse_args()
    data = SyntheticShop(given.products, given.customers, 20 * given.customers).dataset()
    split = Splitter.suited_to(data).split(data)
    data = split.train
    trained = endcap.train(data, placements=("home",), backtest=False, budget=0)

    later = {
        data.users[user]: [*dict.fromkeys(split.test.histories[user].tolist())]
        for user in range(len(data.users))
    }
    later = {user: items for user, items in later.items() if len(items) > VIEWED}
    visits = [(user, [data.items[item] for item in items[:VIEWED]]) for user, items in later.items()]
    truth = Ragged.of([items[VIEWED:] for items in later.values()])

    columns = "Mode", "Storing", "Stored", "No visit", "With a visit", "Target", "NDCG@10 (95% interval)"
    table = Table(*columns, title=f"{data!r}, simulated; {trained.models['home'].name}", box=box.MARKDOWN)
    for mode, target in TARGETS.items():
        engine = trained.with_settings(placements={mode: {"kind": "home", "mode": mode}})
        storing, engine = timed(partial(with_stored_lists, engine))
        stored = sum(a.nbytes for key, m in engine.models.items() if ":" in key for a in m.state.values())
        micros = [
            timed(partial(ask, engine, mode, asked), repeats=3)[0] / len(asked) * 1e6
            for asked in ([(user, []) for user, _ in visits], visits)
        ]
        lists = engine.lists(
            [Request(user, viewed=seen, exclude=seen, placement=mode) for user, seen in visits]
        )
        mean, low, high = estimate(accuracy(np.array([items for items, _ in lists]), truth, 10)["ndcg"])
        table.add_row(
            mode,
            f"{storing:.1f} s",
            f"{stored / 1e6:.1f} MB",
            *(f"{each:.0f} µs" for each in micros),
            "" if target is None else f"{target} µs {'met' if max(micros) <= target else 'MISSED'}",
            f"{mean:.3f} ({low:.3f}-{high:.3f})",
        )
    Console(width=200).print(table)


if __name__ == "__main__":
    main()
