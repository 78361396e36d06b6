import json

import pytest
import typer
from typer.testing import CliRunner

from endcap.cli.analyze import analyze
from endcap.errors import EndcapError
from endcap.experiments.files import analyze_file

ROWS = [
    (variant, int(person < buyers), 1234.5 * (person < buyers))
    for variant, buyers in (("control", 100), ("b", 190))
    for person in range(1000)
]


@pytest.fixture
def saved(tmp_path):
    def save(rows=ROWS, header="variant,converted,revenue", line=lambda *row: ",".join(map(str, row))):
        (tmp_path / "test.csv").write_text("\n".join([header, *(line(*row) for row in rows)]))
        return tmp_path / "test.csv"

    return save


def test_the_command_prints_json_or_a_sentence(saved):
    app = typer.Typer()
    app.command()(analyze)
    result = json.loads(CliRunner().invoke(app, [str(saved()), "--json"]).stdout)
    assert (result["verdict"], result["winner"]) == ("better", "b")
    assert result["sentence"].startswith("b is better than control: it raises conversion by 90.0% (between")
    assert CliRunner().invoke(app, [str(saved())]).stdout.strip().endswith(result["sentence"])


@pytest.mark.parametrize(
    ("header", "line"),
    [
        (
            "variant,converted,Revenue (USD)",
            lambda name, bought, spent: f"{name}{'.' * bought},{bought}.0,{spent or 'NaN'}",
        ),
        (
            "Variant;Converted;Revenue",
            lambda name, bought, _: f"{name};{'Yes;1.234,50 €' if bought else 'no;'}",
        ),
        (
            "My test\n\nGroup,Converted?,REVENUE",
            lambda name, bought, spent: f" {name} ,{str(bought > 0).upper()},${spent}",
        ),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(saved, header, line):
    assert analyze_file(saved()) == analyze_file(saved(ROWS, header, line))


def test_capitals_a_total_and_repeated_people_change_no_figure(saved):
    clean = analyze_file(saved())["comparisons"]
    rows = [(at, name.replace("c", "C"), bought, spent / 2) for at, (name, bought, spent) in enumerate(ROWS)]
    result = analyze_file(saved([*rows, *rows, ("", "Total", 580, 1)], "user_id,variant,converted,revenue"))
    assert result["comparisons"] == clean
    assert "Rows merged with another of the same person: 2,000." in result["notes"]


@pytest.mark.parametrize("split", [["2/1"], ["0.667,0.333"], ["b=33%, Control=67%"], ["control=2", "b=1"]])
def test_the_split_says_what_was_planned(saved, split):
    path = saved(ROWS[:1500])
    assert (analyze_file(path)["verdict"], analyze_file(path, split=split)["verdict"]) == (
        "invalid",
        "better",
    )


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        ([], {}, "no data"),
        (ROWS[:50], {}, "only one variant"),
        ([(name, 0, 0) for name, *_ in ROWS], {}, "no conversions"),
        (ROWS, {"metric": "revenu"}, "no metric 'revenu'. Did you mean 'revenue'"),
        (ROWS, {"metric": "return_rate"}, "no column 'returned'"),
        (ROWS, {"split": ["0.9"]}, "as in control=50,b=50"),
        (ROWS, {"split": ["control=1,c=1"]}, "no share to 'b'"),
        ([*ROWS[:2], ("b", "maybe", 0)], {}, "Row 4 of .* 'maybe'"),
    ],
)
def test_a_file_that_cannot_be_judged_is_a_message(saved, rows, options, words):
    with pytest.raises(EndcapError, match=words):
        analyze_file(saved(rows), **options)
