import json

import pytest

from endcap.cli.app import main
from endcap.models import Popular
from endcap.simulation.synthetic import synthetic_ratings
from endcap.training.backtest import engine_of


def succeed(arguments):
    with pytest.raises(SystemExit, match="0"):
        main(arguments)


@pytest.fixture(scope="module")
def orders(synthetic, tmp_path_factory):
    return str(synthetic.write(tmp_path_factory.mktemp("export"))[0])


def test_tables_and_a_report(orders, tmp_path, capsys):
    report = tmp_path / "report.html"
    succeed(["evaluate", orders, "--model", "item-knn", "--sweep", "neighbors=5,50", "--report", str(report)])
    assert "item-knn against neighbors" in capsys.readouterr().out
    assert "What does neighbors change?" in report.read_text(encoding="utf-8")


def test_json_is_keyed_by_model_and_alone_on_standard_output(tmp_path, capsys):
    synthetic_ratings(users=60, items=40, ratings=900).write_csv(path := tmp_path / "ratings.csv")
    succeed(["evaluate", str(path), "--model", "baseline", "--model", "svd", "--folds", "3", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert list(found) == ["baseline", "svd"]
    assert all(0 < each["mae"] < each["rmse"] < 2 for each in found.values())


@pytest.mark.slow
def test_settings_reach_the_data_and_the_models(orders, capsys):
    def ndcg(*flags):
        succeed(["evaluate", orders, "--model", "item-knn", "--k", "7", "--json", *flags])
        return json.loads(capsys.readouterr().out)["item-knn"]["ndcg@7"]

    changes = ["neighbors=2", "data.weights.view=50", "data.half_life_days=none"]
    assert len({ndcg(), *(ndcg("--set", change) for change in changes)}) == 4


def test_a_report_never_overwrites_the_export(orders, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["evaluate", orders, "--report", orders])
    assert "ends in .html" in capsys.readouterr().err


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("audited") / "shop"
    engine = engine_of(data, "home", Popular().fit(data))
    engine.with_rules([{"name": "dear", "action": "block", "where": "price > 10"}]).save(path)
    return path


@pytest.mark.slow
def test_evaluate_applies_a_shops_rules(synthetic, folder, tmp_path, capsys):
    orders, products, _ = map(str, synthetic.write(tmp_path))
    scores = []
    for flags in ([], ["--config", str(folder / "endcap.toml")]):
        succeed(["evaluate", orders, "--items", products, "--model", "popular", "--json", *flags])
        scores.append(json.loads(capsys.readouterr().out)["popular"]["novelty@10"])
    assert scores[0] < scores[1]


def test_audit(folder, tmp_path, capsys):
    report = tmp_path / "audit.html"
    succeed(["audit", str(folder), "--by", "region", "--report", str(report)])
    assert "No group stands out by region" in capsys.readouterr().out
    assert "By region" in report.read_text(encoding="utf-8")
    succeed(["audit", str(folder), "--by", "region", "--json"])
    groups = json.loads(capsys.readouterr().out)["breakdowns"][0]["groups"]
    assert all(group["measures"]["price"]["high"] <= 10 for group in groups)


def test_rules_preview_saves_nothing(folder, capsys):
    before = (folder / "endcap.toml").read_bytes()
    succeed(["rules", "preview", str(folder), "--action", "block", "--where", "price < 5"])
    assert "lists touched" in capsys.readouterr().out
    succeed(["rules", "preview", str(folder), "dear", "--placement", "cart", "--json"])
    (effect,) = json.loads(capsys.readouterr().out)["effects"]
    assert (effect["placement"], effect["touched"] > 0) == ("cart", True)
    assert (folder / "endcap.toml").read_bytes() == before
