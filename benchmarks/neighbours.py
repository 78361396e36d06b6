"""Neighbour and linear models beside implicit, similaripy, irspack and Surprise."""

import time
import warnings
from functools import partial

import harness
import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

import endcap
from endcap.compute import thread_count
from endcap.data import splits
from endcap.data.queries import Eligible, Visit
from endcap.models import EASE, GraphFilter, ItemKNN, RP3beta, UserKNN
from endcap.simulation.synthetic import synthetic_ratings

K = 100  # peers get one more, since they count an item as its own neighbour
PLAIN = {"weight_power": 0, "max_history": 100_000}  # peers read ones, and the whole of a history


def ones(data):
    matrix = csr_matrix(data.interests().to_scipy(data.n_items))
    matrix.data[:] = 1
    matrix.sort_indices()
    return matrix


def public(options, name, *columns):
    """A public data set by name, as far as it is there."""
    path = options.data / name / "events.parquet"
    if not path.exists():
        return harness.public_data(path)
    return endcap.read(pl.read_parquet(path, columns=["user_id", "item_id", *columns]).drop_nulls())


def best_run(work, repeats=2):
    runs = [harness.measured(work) for _ in range(repeats)]
    return runs[-1]._replace(seconds=min(run.seconds for run in runs))


def item_neighbours(results, options):
    import similaripy
    from implicit.nearest_neighbours import CosineRecommender

    def ours(data):
        model = ItemKNN(neighbors=K, similarity="cosine", shrinkage=0, activity_damping=0, **PLAIN)
        return model.fit(data).table

    def with_implicit(matrix):
        model = CosineRecommender(K=K + 1, num_threads=thread_count())
        model.fit(matrix, show_progress=False)
        return model.similarity

    def with_similaripy(matrix):
        return similaripy.cosine(
            matrix.T, k=K + 1, verbose=False, num_threads=thread_count(), format_output="csr"
        )

    ours(harness.random_dataset(200, 100, 2000))
    sets = {
        "simulated sparse": harness.sparse_dataset,
        "simulated dense": harness.dense_dataset,
        "online_retail": partial(public, options, "online_retail"),
    }
    for label, load in sets.items():
        if not (data := load()):
            continue
        mine, matrix = best_run(partial(ours, data)), ones(data)
        for peer, fit, target in (("implicit", with_implicit, 3), ("similaripy", with_similaripy, 1)):
            theirs = best_run(partial(fit, matrix))
            total = theirs.result.data.sum(dtype=float) - theirs.result.diagonal().sum(dtype=float)
            quality = (
                f"sum of similarities {mine.result.weights.sum(dtype=float):,.0f} / {total:,.0f}; "
                f"{mine.megabytes:.0f} / {theirs.megabytes:.0f} MB"
            )
            results.add(f"item-knn fit, {label}", peer, mine.seconds, theirs.seconds, target, quality)


def new_items(model, data, people, k):
    queries = data.queries_for(people)
    return model.retrieve(queries, k, Eligible(np.ones(data.n_items, np.bool_), queries.history.plain()))


def linear_models(results, options):
    from irspack import DenseSLIMRecommender, RP3betaRecommender

    pairs = {
        "ease": (
            EASE(regularization=300, popularity_regularization=0, **PLAIN),
            partial(DenseSLIMRecommender, reg=300),
        ),
        "rp3beta": (
            RP3beta(alpha=1, beta=0.6, neighbors=K, prune_by="target", **PLAIN),
            partial(RP3betaRecommender, alpha=1, beta=0.6, top_k=K + 1, n_threads=thread_count()),
        ),
    }
    sets = {
        "ml100k": partial(public, options, "ml100k"),
        "simulated 10M": partial(harness.random_dataset, 100_000, 4000, 10_000_000),
    }
    for label, load in sets.items():
        if not (data := load()):
            continue
        matrix, people = ones(data), np.arange(min(data.n_people, 1000), dtype=np.int32)
        for name, (model, peer) in pairs.items():
            repeats = 5 if data.n_events < 10**6 else 1
            model.fit(harness.random_dataset(200, 100, 2000))
            mine = best_run(partial(model.fit, data), repeats)
            theirs = best_run(lambda peer=peer, matrix=matrix: peer(matrix).learn(), repeats)
            scores = np.asarray(theirs.result.get_score_remove_seen(people))
            # By their scores, so that two tied items may come in either order.
            listed = np.take_along_axis(scores, new_items(model, data, people, 10).items, 1)
            same = np.isclose(listed, -np.sort(-scores)[:, :10], rtol=1e-4).all(axis=1).mean()
            quality = f"{same:.1%} of top 10s the same; {mine.megabytes:.0f} / {theirs.megabytes:.0f} MB"
            results.add(f"{name} fit, {label}", "irspack", mine.seconds, theirs.seconds, 2, quality)


def knn_ratings(results, options):
    import surprise

    cases = [
        (ItemKNN, "cosine", "none", surprise.KNNBasic),
        (UserKNN, "pearson", "mean", surprise.KNNWithMeans),
        (ItemKNN, "pearson", "baseline", surprise.KNNBaseline),
    ]
    sets = {
        "ml100k": (partial(public, options, "ml100k", "rating"), cases),
        f"simulated {options.ratings:,}": (
            lambda: endcap.read(synthetic_ratings(options.ratings // 150, 4000, options.ratings)),
            cases[2:],
        ),
    }
    for label, (load, chosen) in sets.items():
        if not (data := load()):
            continue
        train, test = splits.k_fold(data, 5)[0]
        known, hidden = train.histories.ratings, test.histories.ratings
        rows = zip(known.rows.tolist(), known.items.tolist(), known.weights.tolist(), strict=True)
        trainset = surprise.Dataset(surprise.Reader()).construct_trainset([(*row, None) for row in rows])
        asked = list(zip(hidden.rows.tolist(), hidden.items.tolist(), strict=True))
        for kind, similarity, centering, peer in chosen:
            model = kind(similarity=similarity, centering=centering, rating_neighbors=20, rating_shrinkage=0)
            other = peer(k=20, sim_options={"name": similarity, "user_based": kind is UserKNN}, verbose=False)
            mine = best_run(partial(our_ratings, model, train, hidden))
            theirs = harness.measured(partial(their_ratings, other, trainset, asked))
            errors = [np.sqrt(np.mean((run.result - hidden.weights) ** 2)) for run in (mine, theirs)]
            quality = (
                f"RMSE {errors[0]:.4f} / {errors[1]:.4f}, largest difference "
                f"{np.abs(mine.result - theirs.result).max():.0e}; {mine.megabytes:.0f} / {theirs.megabytes:.0f} MB"
            )
            work = f"{model.name} ratings, {similarity}, {centering}, {label}"
            results.add(work, "Surprise", mine.seconds, theirs.seconds, 10, quality)


def our_ratings(model, train, hidden):
    return model.fit(train).predict_pairs(train, hidden.rows, hidden.items)


def their_ratings(model, trainset, asked):
    model.fit(trainset)
    return np.array([model.predict(*pair).est for pair in asked])


def large_catalogue(results, options):
    """No peer: the cost of fitting 120,000 simulated items, and of one request."""
    data = harness.sparse_dataset()
    lengths = data.histories.lengths
    asking = {
        "1 item": [Visit(viewed=[data.items[item]]) for item in data.histories.items[:300]],
        "10 items": [Visit(user=data.users[user]) for user in np.flatnonzero(lengths == 10)[:300]],
        "longest": [Visit(user=data.users[user]) for user in np.argsort(-lengths)[:30]],
    }
    allowed = np.ones(data.n_items, np.bool_)
    for model in (ItemKNN(), RP3beta(), UserKNN(), EASE(), GraphFilter()):
        fit, times = harness.measured(partial(model.fit, data)), []
        for label, visits in asking.items():
            seconds = []
            for queries in [data.queries([visit]) for visit in visits]:
                eligible, start = Eligible(allowed, queries.history.plain()), time.perf_counter()
                model.retrieve(queries, 10, eligible)
                seconds.append(time.perf_counter() - start)
            times.append(f"{label} {np.median(seconds) * 1e6:.0f} us")
        print(f"{model.name}: fit {fit.seconds:.1f} s, {fit.megabytes:.0f} MB; top 10 for {', '.join(times)}")


PARTS = {"items": item_neighbours, "linear": linear_models, "ratings": knn_ratings, "large": large_catalogue}


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="by default, all but 'large'")
    parser.add_argument("--ratings", type=int, default=300_000, help="simulated ratings; Surprise is slow")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # implicit warns of its own conversions
    results = harness.Results("Neighbours")
    for name in options.only or ["items", "linear", "ratings"]:
        PARTS[name](results, options)
    results.print()


if __name__ == "__main__":
    main()
