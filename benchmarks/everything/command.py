"""The options, the plan, and the ranking."""

import json
import subprocess
import sys
import time
from argparse import Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from everything.cases import Case, all_cases
from everything.running import Result, run
from everything.shops import REAL, SYNTHETIC
from harness import parser
from rich import box
from rich.console import Console
from rich.table import Table
from service import forget_own_settings

# The benchmarks that measure endcap beside a peer, or against a target.
PEERS = (
    *("factors", "neighbours", "ratings", "content", "cold_start", "ranx_check", "reading", "rules"),
    *("modes", "store", "service", "metrics", "experiments", "off_policy", "scale", "cluster"),
)
_NOISE = 0.1  # of a budget: a quicker time on the ordinary shop is too short to measure others by


def _options(description: str, cases: Sequence[Case]) -> Namespace:
    options = parser(description)
    options.formatter_class = RawDescriptionHelpFormatter
    add = options.add_argument
    add(
        "--shop", action="append", choices=[*SYNTHETIC, *REAL], help="every case runs on a shop that is named"
    )
    add("--feature", action="append", choices=list(dict.fromkeys(case.feature for case in cases)))
    add("--way", action="append", choices=["python", "cli", "http"])
    add("--case", action="append", metavar="TEXT", help="only cases with this in their name")
    add("--events", type=int, default=100_000, help="of a synthetic shop; a real one is cut to this")
    add("--limit", type=int, default=240, metavar="SECONDS", help="after which a case is stopped")
    add("--top", type=int, default=40, help="how many results to rank")
    add("--json", type=Path, metavar="FILE", help="write every result")
    add("--keep", type=Path, metavar="DIR", help="keep exports and trained shops here, and use them again")
    add("--peers", action="store_true", help="then run the peer benchmarks, which need the `peers` extra")
    return options.parse_args()


def _plan(options: Namespace, cases: Sequence[Case]) -> list[tuple[str, int]]:
    shops = options.shop or [*SYNTHETIC, *REAL]
    if missing := [name for name in shops if name in REAL and not (options.data / name).exists()]:
        print(f"Skipped: {', '.join(missing)}. Name the folder of public data with --data.", file=sys.stderr)
    return [
        (shop, at)
        for shop in shops
        for at, case in enumerate(cases)
        if shop not in missing
        and (options.shop or case.shops is None or shop in case.shops)
        and case.feature in (options.feature or [case.feature])
        and case.way in (options.way or [case.way])
        and any(text in case.name for text in options.case or [""])
    ]


def judged(result: Result, case: Case, ordinary: Result | None) -> dict[str, Any]:
    """The result as plain data, with its yardstick and its distance from it."""
    yardsticks = {"budget": case.budget.fixed + case.budget.a_row * result.size}
    if ordinary and ordinary.size and result.shop != "ordinary":
        scale = max(1, result.size / ordinary.size) if case.budget.a_row else 1
        yardsticks["ordinary"] = max(ordinary.cpu * scale, _NOISE * yardsticks["budget"])
    yardstick = min(yardsticks, key=yardsticks.__getitem__)
    return result._asdict() | {
        "case": f"{case.way} {case.feature}: {case.name}",
        "yardstick": yardstick,
        "expected": yardsticks[yardstick],
        "distance": result.cpu / yardsticks[yardstick],
    }


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{2 if seconds < 0.01 else 0}f} ms"


def _cells(row: dict[str, Any]) -> list[str]:
    times = (_duration(row[name]) for name in ("wall", "slowest", "cpu", "expected"))
    return [row["case"], row["shop"], *times, row["yardstick"], f"{row['distance']:.1f}x"]


def _report(rows: list[dict[str, Any]], top: int, seconds: float) -> None:
    timed = sorted((row for row in rows if row["size"]), key=lambda row: -row["distance"])
    columns = "Case", "Shop", "Wall", "Slowest call", "CPU", "Should take", "By", "Distance"
    table = Table(*columns, title="Furthest from their yardsticks", box=box.MARKDOWN)
    for row in timed[:top]:
        table.add_row(*_cells(row))
    Console(width=200).print(table)
    failed = [row for row in rows if row["failed"]]
    for row in failed:
        print(f"FAILED {row['case']} on {row['shop']}: {row['failed']}")
    over = [sum(row["distance"] > times for row in timed) for times in (2, 5)]
    print(
        f"{len(timed)} timed in {seconds:.0f} s: {over[0]} over twice their yardstick, {over[1]} over five times. "
        f"{len(failed)} failed; {len(rows) - len(timed) - len(failed)} did not apply."
    )


def _peers_ran(data: Path) -> bool:
    """Each prints its own table, and says there which targets it met."""
    failed = []
    for name in PEERS:
        script = Path(__file__).parents[1] / f"{name}.py"
        print(f"\n## benchmarks/{script.name}", flush=True)
        usage = subprocess.run([sys.executable, script, "--help"], capture_output=True, text=True).stdout
        if subprocess.run([sys.executable, script, *[f"--data={data}"] * ("--data" in usage)]).returncode:
            failed.append(name)
            print(f"FAILED benchmarks/{script.name}")
    return not failed


def main(description: str) -> None:
    cases, began = all_cases(), time.monotonic()
    options = _options(description, cases)
    forget_own_settings()
    ordinary: dict[int, Result] = {}
    results = []
    with TemporaryDirectory(prefix="endcap-") as scratch:
        options.keep = options.keep or Path(scratch)
        for result in run(_plan(options, cases), options):
            results.append(result)
            if result.shop == "ordinary":
                ordinary[result.case] = result
            if not result.skipped:
                cells = _cells(judged(result, cases[result.case], ordinary.get(result.case)))
                print(*([*cells[:2], result.failed] if result.failed else cells), sep="  ", file=sys.stderr)
    rows = [judged(result, cases[result.case], ordinary.get(result.case)) for result in results]
    _report(rows, options.top, time.monotonic() - began)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))
    if (options.peers and not _peers_ran(options.data)) or any(result.failed for result in results):
        sys.exit(1)
