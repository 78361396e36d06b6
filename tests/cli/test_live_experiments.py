import json

import pytest
import time_machine

from endcap.shop.shop import Shop

pytestmark = pytest.mark.slow


def test_experiments_and_metrics_from_the_command_line(cli, synthetic, tmp_path):
    folder, plan = tmp_path / "shop", tmp_path / "plan.toml"
    plan.write_text('kind = "bandit"\nplacements = ["discover"]\n[variants.b.diversity]\ndial = 0.9\n')
    with Shop.train(folder, synthetic.events, synthetic.items, model="cooccurrence") as shop:
        assert "Nothing was logged" in cli("metrics", folder).err
        # Its start decides who gets which variant, and one draw in a thousand looks like a faulty split.
        with time_machine.travel(1_700_000_000, tick=False):
            made = cli(
                "experiment",
                "create",
                folder,
                "t",
                "--variant",
                "none=off",
                "--split",
                "control=90%,none=10%",
            )
        assert "control 90%, none 10%" in made.out
        assert cli("experiment", "create", folder, "pick", "--file", plan).code == 0
        shop.start()
        for n in range(100):
            shop.respond(visitor=f"v{n}")
            body = shop.respond(visitor=f"v{n}", placement="discover", context={"simulated": True})
            deed = {"visitor_id": f"v{n}", "item_id": body["items"][0]["item_id"]}
            if n % 2:
                shop.record([deed | {"event": "click", "recommendation_id": body["recommendation_id"]}, deed])
    assert "By day (simulated)" in cli("metrics", folder, "--by", "day").out
    assert json.loads(cli("metrics", folder, "--json").out)["shop"]["conversion_rate"] == 0.5
    assert "too early" in cli("experiment", "results", folder, "t").out
    assert "Chance now" in cli("experiment", "results", folder, "pick").out
    assert "Doubly robust" in cli("experiment", "estimate", folder, "pick", "--use", "b=1,control=3").out
    assert "people" in cli("experiment", "size", folder).out
    assert (
        "50% of those who have not joined" in cli("experiment", "ramp", folder, "t", "--traffic", "0.5").out
    )
    assert (
        cli("experiment", "promote", folder, "pick", "b").code
        == cli("experiment", "stop", folder, "t").code
        == 0
    )
    assert "promoted" in cli("experiment", "list", folder).out
    for wrong in (["results", "t", "--metric", "joy"], ["stop", "nothing"], ["create", "x", "--split", "a"]):
        run = cli("experiment", wrong[0], folder, *wrong[1:])
        assert run.code == 2 and "Error: " in run.err
