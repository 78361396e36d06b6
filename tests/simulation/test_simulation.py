import json
import shutil
import time
from threading import Thread

import numpy as np
import polars as pl
import pytest
import uvicorn

from endcap import Shop
from endcap.cli import main
from endcap.data.events import DAY
from endcap.errors import ConfigError
from endcap.service.app import create_app
from endcap.service.settings import ServiceSettings
from endcap.simulation import OverHttp, simulate
from endcap.simulation.behaviour import Behaviour

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(synthetic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated") / "shop"
    Shop.train(folder, synthetic.events, synthetic.items, model="cooccurrence").close()
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "shop")


def test_shoppers_click_what_they_like_and_what_is_near_the_top(synthetic):
    behaviour, items = (
        Behaviour(synthetic, 1.0, np.random.default_rng(0)),
        synthetic.items["item_id"].to_list(),
    )
    tastes = synthetic.taste(["C0001"], items)[0]
    best, worst = items[tastes.argmax()], items[tastes.argmin()]
    appeal = behaviour.appeal(np.array(["C0001"]), np.array([[best, best, worst, "new", ""]], object))
    rates = behaviour.clicks(appeal.repeat(50_000, axis=0)).mean(axis=0)
    assert rates[1] == pytest.approx(rates[0] / 2, rel=0.05)
    assert (rates[2] < rates[0] / 30, rates[3] > 0, rates[4]) == (True, True, 0)


def test_a_backfill_reaches_the_metrics_labelled_as_simulated(folder):
    with Shop(folder) as shop:
        done = simulate(shop, days=4, visits_a_day=60)
        metrics = shop.metrics(days=5)
        assert done["simulated"] and metrics["simulated"]
        assert metrics["recommendations"]["lists"] == done["lists"] > done["visits"] == 240
        assert sum(day["lists"] > 0 for day in metrics["by_day"]) >= 4
        assert metrics["shop"]["revenue"] > metrics["recommendations"]["attributed_revenue"] > 0
        assert shop.metrics(days=5, traffic="real")["empty"]


def test_a_planted_lift_is_found_through_the_shop(folder):
    with Shop(folder) as shop:
        now = time.time()
        plan = {"variants": {"b": {"diversity": {"dial": 0.01}}}, "metric": "add_to_cart"}
        shop.experiments.create("planted", plan, at=now - 3 * DAY)
        simulate(shop, days=3, until=now, visits_a_day=400, lift={"b": -0.9})
        result = shop.experiments.results("planted")
    found = result["analysis"]["comparisons"][0]["metrics"][0]
    assert (result["verdict"], result["simulated"]) == ("worse", True)
    assert found["low"] < -0.9 < found["high"]


def test_the_command_drives_the_service(folder, capsys):
    app = create_app(folder, ServiceSettings(retrain_at=None))
    server = uvicorn.Server(uvicorn.Config(app, port=0, log_config=None))
    (thread := Thread(target=server.run)).start()
    try:
        while thread.is_alive() and not server.started:
            time.sleep(0.05)
        url = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
        with pytest.raises(ConfigError, match="401"):
            simulate(OverHttp(url, "wrong"))
        with pytest.raises(SystemExit) as stop:
            main(["simulate", str(folder), "--url", url, "--days=2", "--set=visits_a_day=30", "--json"])
    finally:
        server.should_exit = True
        thread.join()
    done = json.loads(capsys.readouterr().out)
    assert (stop.value.code, done["simulated"], done["visits"]) == (0, True, 60)
    with Shop(folder) as shop:
        assert shop.metrics(traffic="simulated")["recommendations"]["lists"] >= done["lists"]
        assert shop.metrics(traffic="real")["empty"]


def test_a_real_shop_is_refused(synthetic, tmp_path):
    items = synthetic.items.with_columns(title=pl.format("Real {}", "item_id"))
    with Shop.train(tmp_path / "real", synthetic.events, items, model="popular") as shop:
        with pytest.raises(ConfigError, match="not the synthetic shop"):
            simulate(shop)
        assert shop.metrics()["empty"]
