import json
import shutil
import subprocess
import sys

import polars as pl
import pytest

import endcap
from endcap.cli.app import COMMANDS

GOOD = "order_id,user_id,item_id,timestamp\n" + "".join(
    f"o{n},u{n % 5},{item},2024-03-{n + 1:02}\n" for n in range(20) for item in "ABCDE"[n % 4 :][:2]
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    (root / "orders.csv").write_text(GOOD)
    endcap.Shop.train(root / "shop", root / "orders.csv", model="item-knn", settings={"backtest": False})
    return root


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_one_message(run, *words):
    assert (run.code, run.err.count("Error: ")) == (2, 1), run
    assert all(word in run.err.split("Error: ")[1] for word in words), run.err


def test_help_lists_every_command_and_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "endcap", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rsplit("|")[-1].strip() for line in done.stderr.splitlines()}

    assert all(name in done.stdout for name in COMMANDS)
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "numba", "fastapi", "pydantic"}


def test_every_public_name_exists():
    assert [getattr(endcap, name).__name__ for name in endcap.__all__] == endcap.__all__


def test_models_lists_names_that_train_accepts(cli):
    names = {model["name"] for model in json.loads(cli("models", "--json").out)}

    assert names == {"auto", *endcap.models.all_models()}
    assert "item-knn" in cli("models").out


@pytest.mark.slow
def test_the_demo_prints_a_backtest_and_lists(cli, tmp_path):
    run = cli("demo", "--no-serve", "--out", tmp_path / "demo")

    assert run.code == 0
    assert all(text in run.out for text in ("Backtest on", "bestsellers", "Similar to", "A cart that holds"))
    assert len(endcap.load(tmp_path / "demo" / "shop").recommend()) == 10
    assert_one_message(cli("demo", "--out", tmp_path / "demo"), "new folder")


def test_a_catalogue_alone_is_enough_and_its_text_stays_text(cli, tmp_path):
    titles = ["[red]Green[/red] tea :smile:", "Green tea [/pot] \x1b[2J", "Steel hammer"]
    pl.DataFrame({"item_id": list("ABC"), "title": titles}).write_csv(tmp_path / "products.csv")

    assert cli("train", "--items", tmp_path / "products.csv", "--out", tmp_path / "shop").code == 0
    shown = cli("recommend", tmp_path / "shop", "--item", "A", "--n", 1).out
    assert "Green tea [/pot]" in shown and titles[0] in shown and "\x1b" not in shown


def test_a_skipped_row_is_reported(cli, tmp_path):
    (tmp_path / "orders.csv").write_text("user_id,item_id\nu1,A\nu1,B\nu2,A\nu2,\nu3,B\n")
    run = cli("train", tmp_path / "orders.csv", "--out", tmp_path / "shop")

    assert run.code == 0
    assert endcap.load(tmp_path / "shop").data.n_events == 4
    assert any(" 1 " in f" {line} " and "no product" in line.lower() for line in run.out.splitlines()), (
        run.out
    )


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (None, "bad.csv"),
        ("", "empty"),
        ("user_id,item_id\n", "no rows"),
        ("user_id,item_id\n" + "u1,\n" * 5, "product"),
        ("user_id,colour\nu1,red\n", "--column"),
        ("user_id,customer,client,item_id,item_id\nu1,c,d,A,B\n", "item_id"),
        ("user_id,item_id,timestamp\nu1,A,soon\nu2,B,later\n", "soon"),
        ("user_id,item_id,timestamp\nu1,A,01/02/2024\nu2,B,03/04/2024\n", "--date-order"),
        ("user_id,item_id,rating\nu1,A,inf\nu2,B,4\n", "rating"),
        ("user_id,item_id,rating\nu1,A,NaN\nu2,B,4\n", "rating"),
    ],
)
def test_a_bad_export_gives_one_message_and_changes_nothing(cli, trained, tmp_path, text, word):
    if text is not None:
        (tmp_path / "bad.csv").write_text(text)
    before = contents(trained)

    for folder in (trained / "shop", tmp_path / "new"):
        assert_one_message(cli("train", tmp_path / "bad.csv", "--replace", "--out", folder), word)
    in_python = {"--column": "columns=", "--date-order": "date_order="}.get(word, word)
    with pytest.raises(endcap.DataError, match=in_python):
        endcap.read(tmp_path / "bad.csv")
    assert contents(trained) == before
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("train orders.csv --out shop --model item-kn", "Did you mean 'item-knn'"),
        ("train orders.csv --out shop --set neighbours=5", "Did you mean 'neighbors'"),
        ("train orders.csv --out shop --set neighbors=0", "cannot be 0"),
        ("train orders.csv --out shop --model auto --set factors=8", "--model"),
        ("train orders.csv --out shop --set data.half_life_days=nan", "finite"),
        ("train orders.csv --out shop --set data.colour=1", "no setting 'data.colour'"),
        ("train orders.csv --out shop --set neighbors", "a name and a value"),
        ("train orders.csv --out shop --objective fame", "'revenue'"),
        ("train orders.csv --out shop --budget inf", "finite"),
        ("train orders.csv --out shop --date-order backwards", "dmy"),
        ("train orders.csv --out shop --threads 0", "--threads"),
        ("train orders.csv --out orders.csv", "is a file"),
        ("train orders.csv --out shop --set placements.footer.model=popular", "kind"),
        ("train --out shop --replace", "nothing to train on"),
        ("recommend shop --n 0", "from 1"),
        ("recommend shop --placement hom", "Did you mean 'home'"),
        ("recommend nowhere", "endcap train"),
        ("recommend .", "no trained model"),
        ("batch shop --n 0 --out lists.csv", "from 1"),
        ("batch shop --requests nothing.csv --out lists.csv", "nothing.csv"),
        ("batch shop --out orders.csv/lists.csv", "orders.csv"),
        ("serve nowhere", "endcap train"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_nothing(cli, trained, monkeypatch, line, word):
    monkeypatch.chdir(trained)
    before = contents(trained)

    assert_one_message(cli(*line.split()), word)
    assert contents(trained) == before


@pytest.mark.parametrize(
    ("rule", "code", "words"),
    [
        ('[[rules]]\nitems = ["A", "AA"]', 0, "Rule 'recall': There is no product 'AA'"),
        ("[[rules]]\nwhere = \"item_id = 'Z'\"", 0, "Rule 'recall' matches no product"),
        ('[rules]\nitems = ["A"]', 2, "head each entry [[rules]]"),
    ],
)
def test_a_mistyped_block_in_the_file_does_not_pass_in_silence(cli, trained, tmp_path, rule, code, words):
    shop = shutil.copytree(trained / "shop", tmp_path / "shop")
    (shop / "endcap.toml").write_text(f'{rule}\nname = "recall"\naction = "block"\n')
    for run in (cli("recommend", shop), cli("batch", shop, "--out", tmp_path / "lists.csv")):
        assert run.code == code
        assert words in run.err
