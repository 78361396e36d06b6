"""What `discover` gives up in accuracy for each step in the number of products that it shows.

It is a backtest on the last fortnight of the data that `accuracy.py` trains on, so that it sees none of that
benchmark's answers.
"""

import numpy as np
from accuracy import shop
from harness import parser

import endcap
from endcap.data.splits import by_time
from endcap.metrics.accuracy import accuracy
from endcap.metrics.intervals import lift
from endcap.ranking import Ranker
from endcap.training.backtest import Backtest, lists_for

DAMPINGS = (0, 0.04, 0.07, 0.1, 0.2, 0.3)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("name", nargs="?", default="completejourney", help="or online_retail")
    given = options.parse_args()
    past = shop(given.data / given.name)
    data = endcap.read(past.events, past.items)
    backtest = Backtest(data, by_time(data, 14))
    cases, trained = backtest.cases("discover"), Ranker(kind="discover").fit(backtest.train)
    print(f"{len(cases):,} customers; {np.count_nonzero(backtest.train.offered):,} products on offer")
    scores = []
    for damping in DAMPINGS:
        ranker = trained.unfitted(popularity_damping=damping).over(
            trained.state, trained.store, backtest.train
        )
        lists = lists_for(backtest.engine({"discover": ranker}), "discover", cases.queries, 10)
        scores.append(accuracy(lists, cases.truth, 10)["ndcg"])
        change, low, high = lift(scores[-1], scores[0])
        print(
            f"damping {damping:<5} products {len(np.unique(lists)):>6,}   NDCG@10 {scores[-1].mean():.4f}"
            f"   {change:+.1%} ({low:+.1%} to {high:+.1%})"
        )


if __name__ == "__main__":
    main()
