"""benchmarks/everything, on a few quick cases. No time is asserted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

COMMAND = [
    sys.executable,
    Path(__file__).parents[1] / "benchmarks" / "everything",
    "--shop=tiny",
    "--way=python",
]


def run(tmp_path, *options):
    done = subprocess.run(
        [*COMMAND, "--json", tmp_path / "all.json", *options], capture_output=True, text=True
    )
    return done, {row["case"]: row for row in json.loads((tmp_path / "all.json").read_text())}


def test_it_times_what_applies_and_goes_on_after_a_failure(tmp_path):
    (tmp_path / "tiny-100000" / "shop").mkdir(parents=True)  # a kept folder that holds no model

    done, rows = run(
        tmp_path, "--keep", tmp_path, "--case=nmf: fit", "--case=Parquet", "--case=load and save"
    )

    assert rows["python reading: Parquet"]["cpu"] > 0
    assert rows["python models: nmf: fit"]["skipped"]
    assert "FAILED python storage: load and save" in done.stdout
    assert done.returncode == 1


def test_a_case_that_outlasts_the_limit_is_stopped_and_the_next_is_tried(tmp_path):
    _, rows = run(tmp_path, "--feature=reading", "--limit=0")

    assert [row["failed"] for row in rows.values()] == ["stopped after 0 s"] * 3
