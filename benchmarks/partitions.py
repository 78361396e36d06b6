"""The history's Parquet partitions and manifest beside a Delta Lake table, on simulated events. Needs `deltalake`."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from deltalake import DeltaTable, write_deltalake
from harness import parser
from rich import box
from rich.console import Console
from rich.table import Table

from endcap.store.logs import SEALED_ROWS
from endcap.store.partitions import EVENTS, Partition, Partitions, SealedStore

PERSON = "00000000000000004242"


def events(run: int) -> pl.DataFrame:
    random = np.random.default_rng(run)
    positions = np.arange(SEALED_ROWS) + run * SEALED_ROWS
    return pl.DataFrame(
        {
            "position": positions,
            "received": pl.Series(positions * 10**6).cast(pl.Datetime("us", "UTC")),
            "event": pl.Series(["view", "cart", "purchase"]).gather(random.integers(3, size=SEALED_ROWS)),
            "person": pl.Series(random.integers(200_000, size=SEALED_ROWS)).cast(pl.String).str.zfill(20),
            "item_id": pl.Series(random.integers(20_000, size=SEALED_ROWS)).cast(pl.String),
        }
    )


class Plain:
    def __init__(self, root: Path) -> None:
        self.root, self._files = root, Partitions(root)

    def append(self, rows: pl.DataFrame) -> None:
        with self._files.editing() as manifest:
            sealed = manifest.stores.setdefault("store", SealedStore())
            sealed.partitions.setdefault(EVENTS, []).append(self._files.write(EVENTS, rows, "received"))

    def scan(self) -> pl.LazyFrame:
        return pl.concat(map(self._files.scan, self._listed()))

    def erase(self, person: str) -> None:
        with self._files.editing() as manifest:
            kept = self._files.remove_rows(self._listed(), pl.col("person") == person, "received")
            manifest.stores["store"].partitions[EVENTS] = kept

    def _listed(self) -> list[Partition]:
        return self._files.manifest().stores["store"].partitions[EVENTS]


class Delta:
    def __init__(self, root: Path) -> None:
        self.root = root

    def append(self, rows: pl.DataFrame) -> None:
        write_deltalake(self.root, rows, mode="append")

    def scan(self) -> pl.LazyFrame:
        return pl.scan_delta(str(self.root))

    def erase(self, person: str) -> None:
        table = DeltaTable(self.root)
        table.delete(f"person = '{person}'")
        table.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)


def processor_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def figures(table: Plain | Delta, runs: list[pl.DataFrame]) -> list[str]:
    sealing = processor_seconds(lambda: list(map(table.append, runs))) / len(runs)
    reading = min(processor_seconds(lambda: table.scan().collect()) for _ in range(3))
    size = sum(file.stat().st_size for file in table.root.rglob("*") if file.is_file())
    erasing = processor_seconds(lambda: table.erase(PERSON))
    assert table.scan().filter(person=PERSON).collect().is_empty()
    return [f"{sealing * 1e3:.0f} ms", f"{reading:.2f} s", f"{erasing:.2f} s", f"{size / 2**20:.0f} MB"]


def import_cost() -> str:
    program = "import polars, time; t = time.process_time(); import deltalake; print(time.process_time() - t)"
    return f"{float(subprocess.check_output([sys.executable, '-c', program])):.2f} s"


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--events", type=int, default=5_000_000)
    runs = [events(run) for run in range(options.parse_args().events // SEALED_ROWS)]
    names = [f"Seal {SEALED_ROWS:,} events", "Read all", "Erase one person", "On disk"]
    table = Table("Processor time", "Parquet", "deltalake", box=box.MARKDOWN, title=f"{len(runs)} commits")
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = (
            figures(Plain(Path(scratch, "plain")), runs),
            figures(Delta(Path(scratch, "delta")), runs),
        )
    for row in (*zip(names, ours, theirs, strict=True), ("Import", "", import_cost())):
        table.add_row(*row)
    Console().print(table)


if __name__ == "__main__":
    main()
