"""Lists a second from the default `batch`, for every customer of a trained shop folder. Nothing is stored."""

import argparse
import time

import endcap

REPEATS, TARGET = 5, 10_000


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("folder", help="as `endcap train` wrote it, with no options")
    with endcap.Shop(options.parse_args().folder) as shop:
        lists = shop.batch()["request_id"].n_unique()  # loads the kernels
        walls, cpus = [], []
        for _ in range(REPEATS):
            wall, cpu = time.perf_counter(), time.process_time()
            shop.batch()
            walls.append(time.perf_counter() - wall)
            cpus.append(time.process_time() - cpu)
    print(f"{lists:,} lists: {lists / min(walls):,.0f} a second (target {TARGET:,})")
    print(f"{lists / min(cpus):,.0f} for each second of CPU time")


if __name__ == "__main__":
    main()
