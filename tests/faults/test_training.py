"""Faults 15 to 19: size, threads, seeds and saving, with the default engine."""

import json
import sys

import polars as pl
import pytest
from threadpoolctl import threadpool_info

import endcap
from endcap import compute
from endcap.errors import ModelError
from endcap.models import ALS

pytestmark = pytest.mark.slow

LARGE = """
import json, sys, time
import numpy
import endcap
from endcap.simulation.synthetic import SyntheticShop

endcap.train(endcap.read(sys.argv[1])).save(sys.argv[2])
rows = len(endcap.Shop(sys.argv[2]).batch(placement="similar", n=2))
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

data = SyntheticShop().dataset()
cpu, wall = time.process_time(), time.perf_counter()
endcap.train(data, "ranker", threads=1, backtest=False)
busy = (time.process_time() - cpu) / (time.perf_counter() - wall)
print(json.dumps({"rows": rows, "peak": peak, "busy": busy}))
"""


def test_15_more_pairs_than_32_bits_can_number(trained):
    ways = trained("user_id,item_id\n" + "".join(f"u{n},P{n}\n" for n in range(50_000)))

    assert ways.shop.engine.data.to_polars().filter(user_id="u49999")["item_id"].to_list() == ["P49999"]
    assert ways.ids(user="u49999", placement="buy_again") == ["P49999"]
    for asked in ({"user": "u49999", "placement": "discover"}, {"item": "P49999"}, {"cart": ["P49999"]}):
        assert len(set(ways.ids(**asked)) - {"P49999"}) == 10, asked


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_16_17_a_wide_catalogue_fits_in_2_gb_and_one_thread_is_one_core(fresh, opened, tmp_path):
    count = 65_000
    rows = "".join(f"o{n},P{n}\no{n},P{(n + 1) % count}\n" for n in range(count))
    (tmp_path / "orders.csv").write_text("order_id,item_id\n" + rows)

    found = json.loads(fresh(LARGE, tmp_path / "orders.csv", tmp_path / "shop"))

    assert found["rows"] == 2 * count
    assert found["peak"] < 2e9
    assert found["busy"] < 1.25
    ways = opened(tmp_path / "shop")
    for asked in ({"item": "P64999"}, {"cart": ["P64999"]}, {"viewed": ["P64999"], "placement": "discover"}):
        assert set(ways.ids(**asked)[:2]) == {"P64998", "P0"}, asked


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_17_one_thread_holds_every_native_pool(cli, tea_and_tools, tmp_path, monkeypatch, command):
    seen, fit = [], ALS._fit

    def watched(self, data):
        seen.append(compute.thread_count())
        seen.extend(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return fit(self, data)

    monkeypatch.setattr(ALS, "_fit", watched)
    (tmp_path / "orders.csv").write_text(tea_and_tools)
    out = ["--out", tmp_path / "shop"] if command == "train" else []
    assert cli(command, tmp_path / "orders.csv", "--model", "als", "--threads", 1, *out)[0] == 0
    assert set(seen) == {1}


def test_18_a_seed_fixes_every_list_in_any_process_on_any_threads(
    trained, opened, fresh, tea_and_tools, tmp_path
):
    four, one = (trained(tea_and_tools, None, "--seed", 7, "--threads", threads) for threads in (4, 1))
    arguments = four.folder.parent / "orders.csv", "--seed", 7, "--threads", 4, "--out", tmp_path / "shop"
    fresh("from endcap.cli import main; main()", "train", *arguments, PYTHONHASHSEED="1")

    def lists(ways):
        names = "home", "discover", "buy_again", "similar", "cart"
        return pl.concat([ways.shop.batch(placement=name) for name in names], how="diagonal").rows()

    assert lists(four) == lists(one) == lists(opened(tmp_path / "shop"))


def test_19_a_fresh_process_loads_the_same_lists_without_pickle(engine, every_list, fresh, tmp_path):
    code = """
import json, pickle, sys
import endcap.shop.shop

def refuse(*_, **__):
    raise AssertionError("unpickled")

kept = pickle.load, pickle.loads
pickle.load = pickle.loads = refuse
engine = endcap.load(sys.argv[1])
pickle.load, pickle.loads = kept  # numba's own cache of compiled code uses them
print(json.dumps([engine.recommend(**asked).to_dict() for asked in json.loads(sys.argv[2])]))
assert not {"sklearn", "lightgbm", "optuna"} & set(sys.modules)
"""
    engine.save(tmp_path)
    loaded = json.loads(fresh(code, tmp_path, json.dumps(every_list)))
    assert loaded == [engine.recommend(**asked).to_dict() for asked in every_list]


def test_19_another_format_version_is_named(engine, cli, tmp_path):
    engine.save(tmp_path / "shop")
    (manifest,) = tmp_path.glob("shop/models/*/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 987}))

    with pytest.raises(ModelError, match="987"):
        endcap.load(tmp_path / "shop")
    for command in (["recommend"], ["batch", "--out", tmp_path / "lists.csv"], ["serve", "--port", 0]):
        status, _, err = cli(*command, tmp_path / "shop")
        assert status == 2 and "987" in err
