"""Our accuracy metrics beside ranx's, row by row, on random lists. Exits 1 if any value differs."""

import harness
import numpy as np
import ranx

from endcap.data.ragged import Ragged
from endcap.metrics.accuracy import METRICS, accuracy

CUTS = (1, 5, 10, 20)


def main() -> None:
    options = harness.parser(__doc__)
    options.add_argument("--rows", type=int, default=20_000)
    rows = options.parse_args().rows
    random = np.random.default_rng(0)
    lists = np.array([random.permutation(100)[:20] for _ in range(rows)], np.int32)
    lists[np.arange(20) >= random.integers(1, 40, (rows, 1))] = -1
    truth = Ragged.of([random.permutation(100)[: random.integers(1, 30)] for _ in range(rows)])
    names = [f"{row:09}" for row in range(rows)]  # ranx sorts its queries by name
    qrels = ranx.Qrels({name: {str(item): 1 for item in truth[row]} for row, name in enumerate(names)})
    ranked = [{str(item): 100.0 - rank for rank, item in enumerate(items) if item >= 0} for items in lists]
    run = ranx.Run(dict(zip(names, ranked, strict=True)))
    wanted = [f"{name}@{k}" for k in CUTS for name in METRICS]

    our_seconds, ours = harness.timed(
        lambda: {f"{name}@{k}": values for k in CUTS for name, values in accuracy(lists, truth, k).items()},
        repeats=3,
    )
    their_seconds, theirs = harness.timed(
        lambda: ranx.evaluate(qrels, run, wanted, return_mean=False, save_results_in_run=False), repeats=3
    )
    for k in CUTS:
        # ranx divides MAP by all the relevant items, and we by as many as a list of k can hold.
        theirs[f"map@{k}"] *= truth.lengths / np.minimum(truth.lengths, k)
    gap = max(np.abs(ours[name] - theirs[name]).max() for name in wanted)
    results = harness.Results("Accuracy metrics")
    work = f"{len(wanted)} metrics of {rows:,} lists"
    results.add(work, "ranx", our_seconds, their_seconds, quality=f"largest difference {gap:.1e}")
    results.print()
    raise SystemExit(0 if gap < 1e-9 else 1)


if __name__ == "__main__":
    main()
