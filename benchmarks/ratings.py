"""Rating models beside Surprise: the time to fit and predict, and the error, on the same folds.

Both sides get the same number of factors, and svd and svdpp the same number of passes: Surprise's defaults.
Each side keeps its own other defaults. Surprise has one thread only; `--threads 1` holds us to the same.
MovieLens 100K is by GroupLens.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import harness
import numpy as np
import surprise

import endcap
from endcap.compute import limit_threads
from endcap.data.dataset import Dataset
from endcap.data.splits import Split, k_fold
from endcap.models import create
from endcap.simulation.synthetic import synthetic_ratings

BEST_RMSE = 0.905
PEERS = {
    "svd": (surprise.SVD, 5),
    "nmf": (surprise.NMF, 5),
    "svdpp": (partial(surprise.SVDpp, cache_ratings=True), 20),
}


class Outcome(NamedTuple):
    fit: float  # seconds
    predict: float
    rmse: float


def outcome(fit: Callable[[], Any], predict: Callable[[Any], Any], truth: Any) -> Outcome:
    fit_seconds, model = harness.timed(fit)
    predict_seconds, predicted = harness.timed(lambda: predict(model))
    return Outcome(fit_seconds, predict_seconds, float(np.sqrt(np.mean((predicted - truth) ** 2))))


def ours(name: str, split: Split) -> Outcome:
    test = split.test.histories.ratings
    return outcome(
        lambda: create(name).fit(split.train),
        lambda model: model.predict_pairs(split.train, test.rows, test.items),
        test.weights,
    )


def theirs(name: str, split: Split) -> Outcome:
    """Building Surprise's own tables is not timed."""
    train, test = split.train.histories.ratings, split.test.histories.ratings
    scale = float(train.weights.min()), float(train.weights.max())
    rows = zip(train.rows.tolist(), train.items.tolist(), train.weights.tolist(), strict=True)
    trainset = surprise.Dataset(surprise.Reader(rating_scale=scale)).construct_trainset(
        [(*row, None) for row in rows]
    )
    pairs = list(zip(test.rows.tolist(), test.items.tolist(), strict=True))
    return outcome(
        lambda: PEERS[name][0](random_state=0).fit(trainset),
        lambda model: np.array([model.predict(*pair).est for pair in pairs]),
        test.weights,
    )


def mean(outcomes: list[Outcome]) -> Outcome:
    return Outcome(*np.mean(outcomes, axis=0))


def compare(results: harness.Results, label: str, name: str, splits: list[Split]) -> None:
    us, them = (mean([side(name, split) for split in splits]) for side in (ours, theirs))
    verdict = "no higher" if us.rmse <= them.rmse else "HIGHER"
    quality = f"RMSE {us.rmse:.4f} / {them.rmse:.4f}, {verdict}"
    work, target = f"{name}, {label}, {len(splits)} of 5 folds", PEERS[name][1]
    results.add(f"{work}: fit", "Surprise", us.fit, them.fit, target, quality)
    results.add(f"{work}: fit and predict", "Surprise", us.fit + us.predict, them.fit + them.predict, target)


def simulated(users: int, items: int, ratings: int) -> list[Split]:
    return k_fold(endcap.read(synthetic_ratings(users, items, ratings)))[:1]


def accuracy(data: Dataset) -> None:
    splits = k_fold(data)
    print("\n| Model on ml100k, by default | 5-fold RMSE | Fit |\n| --- | --- | --- |")
    errors = []
    for name in ("bayesian-average", "baseline", "nmf", "svd", "svdpp", "bayesian-mf"):
        result = mean([ours(name, split) for split in splits])
        errors.append(result.rmse)
        print(f"| {name} | {result.rmse:.4f} | {result.fit:.3g} s |")
    print(f"\nThe best at {BEST_RMSE} or lower: {'met' if min(errors) <= BEST_RMSE else 'MISSED'}")


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument(
        "--large", choices=PEERS, action="append", help="time this model on simulated ratings instead"
    )
    parser.add_argument("--ratings", type=int, help="how many to simulate: 10 million, or 200,000 for svdpp")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    with limit_threads(options.threads):
        warm_up = simulated(300, 200, 12_000)[0]
        for name in (*PEERS, "bayesian-mf"):
            ours(name, warm_up)
        results = harness.Results("Rating models")
        if options.large:
            for name in options.large:
                count = options.ratings or (200_000 if name == "svdpp" else 10_000_000)
                splits = simulated(max(count // 140, 1000), max(count // 1000, 1000), count)
                compare(results, f"{count:,} simulated ratings", name, splits)
            results.print()
        elif data := harness.public_data(options.data / "ml100k" / "events.parquet"):
            splits = k_fold(data)
            for name in PEERS:
                compare(results, "ml100k", name, splits[:1] if name == "svdpp" else splits)
            results.print()
            accuracy(data)


if __name__ == "__main__":
    main()
