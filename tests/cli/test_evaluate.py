import json

import pytest

from endcap.cli.app import main
from endcap.data.synthetic import synthetic_ratings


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
