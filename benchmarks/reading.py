"""A large CSV to a Dataset, beside bare polars and the pandas code that users of implicit write.

Each run has a fresh process, so that peak memory is its own. Libraries and kernels load before the clock starts.
"Peak MB" counts the pages of mapped files, which the system may drop; "own MB" leaves them out, on Linux.
To compare with another release, run this with its Python and `--only endcap.read`.
"""

import argparse
import resource
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
import psutil

IDS = ("order_id", "user_id", "item_id")


def write_orders(path, rows):
    """Orders of three lines on average over a year, a tenth of them by guests, and one line in a hundred returned."""
    random = np.random.default_rng(0)
    order = np.cumsum(random.random(rows) < 1 / 3)
    orders = int(order[-1]) + 1
    customer = pl.Series(random.integers(0, max(rows // 20, 1), orders) + 10_000)
    seconds = 1_700_000_000 + np.sort(random.integers(0, 365 * 86_400, orders))
    item = (120_000 * random.random(rows) ** 3).astype(np.int64)
    pl.select(
        order_id=pl.Series(order + 100_000),
        user_id=customer.set(pl.Series(random.random(orders) < 0.1), None).gather(order),
        item_id="SKU-" + pl.lit(pl.Series(item)).cast(pl.String),
        timestamp=pl.from_epoch(pl.Series(seconds[order])),
        quantity=pl.Series(random.integers(1, 5, rows) * np.where(random.random(rows) < 0.01, -1, 1)),
        price=pl.Series((item * 37 % 9000 + 100) / 100),
    ).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


def write_two_tables(path):
    """The same rows as a folder of orders and their lines, beside the flat file."""
    rows, folder = pl.scan_csv(path, infer_schema=False), path.with_suffix("")
    folder.mkdir()
    orders = rows.select("order_id", "user_id", "timestamp").unique(maintain_order=True)
    orders.sink_csv(folder / "orders.csv")
    rows.drop("user_id", "timestamp").sink_csv(folder / "order_lines.csv")


def as_two_tables(path):
    return with_endcap(path.with_suffix(""))


def with_endcap(path):
    import endcap

    return endcap.read(path).n_events


def in_pieces(path):
    """As a file of over 20 million rows is read."""
    from endcap.data import long_arrays

    long_arrays.LARGE_ROWS = 2 * long_arrays.PIECE_ROWS
    return with_endcap(path)


def with_polars(path):
    frame = pl.read_csv(path, schema_overrides=dict.fromkeys(IDS, pl.String))
    codes = (pl.col(name).cast(pl.Categorical(pl.Categories.random())).to_physical() for name in IDS)
    return frame.with_columns(codes).height


def with_pandas(path):
    import pandas as pd
    from scipy.sparse import coo_matrix

    frame = pd.read_csv(path, dtype=dict.fromkeys(IDS, str), parse_dates=["timestamp"])
    rows = len(frame)
    frame = frame.dropna(subset=["user_id"])
    users, items = frame["user_id"].astype("category"), frame["item_id"].astype("category")
    coo_matrix((frame["quantity"].astype(np.float32), (users.cat.codes, items.cat.codes))).tocsr()
    return rows


def measure(reader, path, small):
    reader(small)
    process, done, own = psutil.Process(), threading.Event(), [0]

    def watch():
        while not done.wait(0.02):
            memory = process.memory_info()
            own.append(memory.rss - getattr(memory, "shared", 0))

    threading.Thread(target=watch, daemon=True).start()
    started, spent = time.perf_counter(), time.process_time()
    rows = reader(path)
    seconds, spent = time.perf_counter() - started, time.process_time() - spent
    done.set()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return rows, seconds, spent, peak, max(own) / 2**20


def in_fresh_process(work, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--only", nargs="*", metavar="READER", help="as the table names them; default: all")
    arguments = parser.parse_args()
    rows = arguments.rows
    with tempfile.TemporaryDirectory() as folder:
        paths = {size: Path(folder, f"{size}.csv") for size in (1000, rows // 10, rows)}
        for size, path in paths.items():
            in_fresh_process(write_orders, path, size)
            in_fresh_process(write_two_tables, path)
        runs = [
            ("endcap.read, a tenth", with_endcap, rows // 10, "time and memory linear"),
            ("endcap.read", with_endcap, rows, "under 2,048 MB"),
            ("endcap.read, two tables", as_two_tables, rows, "at most 1.5x the flat file's time"),
            ("endcap.read, in pieces", in_pieces, rows, "little more than the dataset"),
            ("polars, ids encoded", with_polars, rows, "endcap within 2x its time"),
            ("pandas to a CSR matrix", with_pandas, rows, "endcap 3x faster"),
        ]
        print(f"{'reader':<24}{'rows':>12}{'seconds':>9}{'CPU s':>9}{'peak MB':>9}{'own MB':>9}  target")
        for name, reader, size, target in runs:
            if arguments.only and name not in arguments.only:
                continue
            found, seconds, spent, peak, own = in_fresh_process(measure, reader, paths[size], paths[1000])
            print(
                f"{name:<24}{found:>12,}{seconds:>9.2f}{spent:>9.2f}{peak:>9,.0f}{own:>9,.0f}  {target}",
                flush=True,
            )


if __name__ == "__main__":
    main()
