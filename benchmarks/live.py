"""CPU time of a live `home` list in Python, for a trained shop folder's regular customers. Nothing is stored."""

import argparse
import time

import numpy as np

import endcap

CUSTOMERS, ROUNDS = 300, 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="as `endcap train` wrote it, with no options")
    parser.add_argument("--events", type=int, default=40, help="the fewest that a regular has")
    options = parser.parse_args()
    with endcap.Shop(options.folder) as shop:
        shop.warm()
        data = shop.engine.data
        lengths = data.histories.lengths[: len(data.users)]
        rows = np.random.default_rng(0).choice(np.flatnonzero(lengths >= options.events), CUSTOMERS)
        users, spent = [data.users[row] for row in rows.tolist()], np.empty((ROUNDS, CUSTOMERS))
        for each in spent:
            for at, user in enumerate(users):
                start = time.thread_time()
                shop.recommend(user)
                each[at] = 1000 * (time.thread_time() - start)
    print(f"{CUSTOMERS} customers with a median of {np.median(lengths[rows]):.0f} events")
    print(f"{spent.mean():.3f} ms a list; {spent.min(axis=0).mean():.3f} ms at each one's best of {ROUNDS}")


if __name__ == "__main__":
    main()
