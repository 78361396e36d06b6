"""Factor models and exact search beside implicit, gensim and faiss, with the same data, settings and threads.

Memory is the rise in resident memory during the work. We start from a Dataset and build our input inside
the fit, so the size of implicit's prepared input matrix is added to its figure.
"""

from collections.abc import Iterator
from pathlib import Path

import harness
import numpy as np
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from endcap.compute import thread_count
from endcap.data.cases import cases
from endcap.data.dataset import Dataset
from endcap.data.queries import Eligible
from endcap.data.ragged import Ragged
from endcap.data.splits import by_time, share_of_each
from endcap.models import ALS, BPR, Item2Vec, LogisticMF
from endcap.models.factors import FactorIndex

TINY = harness.random_dataset(300, 100, 3000)  # for loading kernels before the clock starts


def fit(model, data: Dataset) -> harness.Measure:
    model.unfitted().fit(TINY)
    return harness.measured(lambda: model.fit(data))


def matrix_of(rows, data: Dataset) -> csr_matrix:
    return csr_matrix(rows.to_scipy(data.n_items)).sorted_indices()


def fit_implicit(model, matrix: csr_matrix) -> harness.Measure:
    run = harness.measured(lambda: model.fit(matrix, show_progress=False))
    held = matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
    return run._replace(megabytes=run.megabytes + held / 2**20)


def add(results, work, peer, ours, theirs, target, quality) -> None:
    memory = f"{ours.megabytes:.0f} / {theirs.megabytes:.0f} MB"
    results.add(work, peer, ours.seconds, theirs.seconds, target, f"{quality}; {memory}")


def public(folder: Path, name: str) -> Iterator[Dataset]:
    if data := harness.public_data(folder / name / "events.parquet"):
        yield data


def als_loss(matrix: csr_matrix, items: np.ndarray, regularization: float) -> float:
    """By implicit's own solver and formula, with people refitted to these items."""
    from implicit.cpu import _als

    people = np.zeros((matrix.shape[0], items.shape[1]), np.float32)
    _als.least_squares_cg(matrix, people, items, regularization, cg_steps=8)
    return _als.calculate_loss(matrix, people, items, regularization)


def unwhitened(items: np.ndarray, regularization: float) -> np.ndarray:
    """ALS stores each column y over sqrt(y.y + regularization)."""
    squares = np.einsum("ij,ij->j", items, items, dtype=np.float64)
    return items * np.sqrt(regularization / (1 - squares)).astype(np.float32)


def als(results: harness.Results, folder: Path) -> None:
    from implicit.cpu.als import AlternatingLeastSquares

    sets = [
        ("sparse (simulated)", harness.sparse_dataset(), 5),
        ("dense (simulated)", harness.dense_dataset(), 5),
    ]
    sets += [("Complete Journey", data, 10) for data in public(folder, "completejourney")]
    for name, data, iterations in sets:
        for factors in (64, 128):
            settings = {"factors": factors, "iterations": iterations, "regularization": 1.0}
            model = ALS(**settings, new_items="off")
            matrix = matrix_of(model.confidences(data.interests()), data)
            ours = fit(model, data)
            with threadpool_limits(1, "blas"):  # as implicit asks
                peer = AlternatingLeastSquares(**settings, num_threads=thread_count(), random_state=0)
                theirs = fit_implicit(peer, matrix)
                tables = unwhitened(model.index.factors, 1.0), peer.item_factors
                quality = "loss {:.4g} / {:.4g}".format(*(als_loss(matrix, each, 1.0) for each in tables))
            add(results, f"ALS {factors}, {iterations} passes, {name}", "implicit", ours, theirs, 6, quality)


def top(results: harness.Results, folder: Path) -> None:
    """Our time includes folding each history in; the peers are handed the vectors."""
    data = harness.sparse_dataset()
    model = ALS(iterations=5).fit(data)
    queries = data.queries_for(np.arange(20_000, dtype=np.int32))
    model.retrieve(queries.between(0, 100), 10)
    ours = harness.measured(lambda: model.retrieve(queries, 10))
    beside_exact_peers(
        results, "ALS factors (simulated)", ours, model.vectors(queries), model.index.factors, 3
    )

    # Vectors of equal length and no structure allow no early stop.
    random = np.random.default_rng(0)
    vectors, items = (random.standard_normal((rows, 64), np.float32) for rows in (20_000, 120_000))
    items /= np.linalg.norm(items, axis=1, keepdims=True)
    index, eligible = FactorIndex(items), Eligible(np.ones(len(items), bool), Ragged.empty(len(vectors)))
    ours = harness.measured(lambda: index.best(vectors, 10, eligible))
    beside_exact_peers(results, "random unit vectors", ours, vectors, items, 3)


def beside_exact_peers(results, name, ours, vectors, items, target) -> None:
    import faiss
    from implicit.cpu.topk import topk

    def by_faiss():
        index = faiss.IndexFlatIP(items.shape[1])
        index.add(items)
        return index.search(vectors, 10)[0]

    for peer, search in (("implicit", lambda: topk(items, vectors, 10)[1]), ("faiss flat", by_faiss)):
        theirs = harness.measured(search)
        same = np.isclose(ours.result.scores, theirs.result, rtol=1e-3, atol=1e-7).mean()
        add(
            results,
            f"Top 10, 20,000 x 120,000, {name}",
            peer,
            ours,
            theirs,
            target,
            f"{same:.2%} same scores",
        )


def hits(lists: np.ndarray, truth: Ragged) -> np.ndarray:
    rows = Ragged(np.arange(len(lists) + 1) * lists.shape[1], lists.ravel().astype(np.int32))
    return rows.found_in(truth).reshape(lists.shape)


def item2vec(results: harness.Results, folder: Path) -> None:
    """Recall of the rest of a hidden order, with both models' vectors scored by our code."""
    from gensim.models import Word2Vec

    sets = [("sparse (simulated)", share_of_each(harness.sparse_dataset()), 2)]
    sets += [("dense (simulated)", share_of_each(harness.dense_dataset()), 2)]
    sets += [("Online Retail", by_time(data, 28), 5) for data in public(folder, "online_retail")]
    for name, split, iterations in sets:
        data, orders = split.train, split.train.baskets[0]
        sentences = [orders[row].tolist() for row in range(len(orders)) if len(orders[row]) > 1]
        # Our thinning of long orders and gensim's of common items are both off, so the work is the same.
        model = Item2Vec(factors=128, iterations=iterations, long_order=None, new_items="off")
        ours = fit(model, data)
        settings = {"vector_size": 128, "window": 5, "negative": 5, "sg": 1, "sample": 0, "min_count": 1}
        theirs = harness.measured(
            lambda: Word2Vec(sentences, epochs=iterations, workers=thread_count(), **settings)  # noqa: B023
        )
        inputs, outputs = np.zeros((2, data.n_items, 128), np.float32)
        known = theirs.result.wv.index_to_key
        inputs[known], outputs[known] = theirs.result.wv.vectors, theirs.result.syn1neg
        counts = np.bincount(np.concatenate(sentences), minlength=data.n_items)
        peer = Item2Vec().restore(Item2Vec.state_from(inputs, outputs, counts), {}, data)
        carts = cases(split, "cart", limit=3000)
        eligible = Eligible(data.offered, carts.queries.cart)
        found = (
            hits(each.retrieve(carts.queries, 10, eligible).items, carts.truth) for each in (model, peer)
        )
        recalls = [(each.sum(axis=1) / carts.truth.lengths).mean() for each in found]
        quality = "recall@10 {:.4f} / {:.4f}".format(*recalls)
        add(results, f"item2vec, {iterations} passes, {name}", "gensim", ours, theirs, 4, quality)


def sampled(results: harness.Results, folder: Path) -> None:
    """NDCG on a hidden fifth of each person's items. Ours answers from the history, implicit from its fit."""
    from implicit.cpu.bpr import BayesianPersonalizedRanking
    from implicit.cpu.lmf import LogisticMatrixFactorization

    sets = [("MovieLens 100K", data, 100, 30) for data in public(folder, "ml100k")]
    large = harness.random_dataset(80_000, 10_000, 17_200_000)
    sets += [(f"{large.n_events / 1e6:.0f} million pairs (simulated)", large, 10, 5)]
    for name, whole, bpr_passes, logistic_passes in sets:
        data, hidden = share_of_each(whole)
        truth, matrix = hidden.interests(), matrix_of(data.interests(), data).sign()
        people = np.flatnonzero(truth.lengths * np.diff(matrix.indptr))[:3000].astype(np.int32)
        eligible = Eligible(np.ones(data.n_items, bool), data.interests().take(people))
        discounts = 1 / np.log2(np.arange(2, 12))
        ideal = discounts.cumsum()[truth.lengths[people].clip(max=10) - 1]
        same = {"iterations": bpr_passes, "learning_rate": 0.01, "regularization": 0.01}  # its defaults
        shared = {"factors": 64, "num_threads": thread_count(), "random_state": 0}
        pairs = [
            # implicit draws negatives only by popularity.
            ("BPR", BPR(**same, sampling="popularity"), BayesianPersonalizedRanking(**same, **shared)),
            # The two optimisers differ, so each keeps its own default rates.
            (
                "Logistic MF",
                LogisticMF(iterations=logistic_passes),
                LogisticMatrixFactorization(iterations=logistic_passes, **shared),
            ),
        ]
        for work, model, peer in pairs:
            ours, theirs = fit(model, data), fit_implicit(peer, matrix)
            lists = (
                model.retrieve(data.queries_for(people), 10, eligible),
                peer.recommend(people, matrix[people]),
            )
            gains = [(hits(each[0], truth.take(people)) @ discounts / ideal).mean() for each in lists]
            quality = "NDCG@10 {:.4f} / {:.4f}".format(*gains)
            add(
                results,
                f"{work}, {model.config.iterations} passes, {name}",
                "implicit",
                ours,
                theirs,
                4 if work == "BPR" else 2,
                quality,
            )


def main() -> None:
    parts = {part.__name__: part for part in (als, top, item2vec, sampled)}
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="run these parts alone")
    options = parser.parse_args()
    results = harness.Results("Factor models")
    for name in options.only or parts:
        parts[name](results, options.data)
    results.print()


if __name__ == "__main__":
    main()
