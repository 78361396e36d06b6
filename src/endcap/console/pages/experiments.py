"""Experiments: making one, watching its interval narrow, and acting on its verdict."""

from datetime import UTC, datetime
from typing import Any

from fastapi import Response

from endcap.console.views.products import product
from endcap.console.views.series import Point, Series
from endcap.console.web import words
from endcap.console.web.calls import Call, TheCall, address
from endcap.console.web.remedies import for_owner
from endcap.console.web.routing import page_router
from endcap.data.placements import PLACEMENTS
from endcap.errors import ConfigError, EndcapError
from endcap.experiments.plans import ALL, CONTROL, METRICS
from endcap.experiments.stats.sentences import lift_range
from endcap.merchandising.rules import Rule
from endcap.models.registry import create

router = page_router("experiments")

_MODELS = ("als", "item-knn", "cooccurrence", "ease", "item2vec", "content", "popular")


@router.get("")
def list_experiments(call: TheCall) -> Response:
    return call.render("experiments.html", experiments=call.shop.experiments.list()[::-1], metrics=METRICS)


@router.get("/new")
def form(call: TheCall) -> Response:
    return _form(call, None)


@router.post("/new")
def begin(call: TheCall) -> Response:
    name = call.text("name")
    try:
        call.shop.experiments.create(name, _plan(call), author=call.author, wait=False)
    except EndcapError as error:
        return _form(call, error)
    return call.go(address("experiments/view", name=name))


@router.post("/size")
def size(call: TheCall) -> Response:
    try:
        asked = call.text("placement"), call.text("metric"), _share(call, "lift")
        needed = call.shop.experiments.size(*asked, traffic=_share(call, "traffic"))
    except EndcapError as error:
        return call.render("parts/size.html", needed={"sentence": for_owner(error), "days": None})
    return call.render("parts/size.html", needed=needed)


@router.get("/view")
def view(call: TheCall) -> Response:
    experiment = call.shop.experiments.get(call.text("name"))
    if experiment["problem"]:  # its model may have been saved a moment ago, and not yet loaded here
        call.shop.refresh()
        experiment = call.shop.experiments.get(experiment["name"])
    return call.render(
        "experiment.html",
        experiment=experiment,
        phase=_phase(call, experiment),
        traffic=call.request.app.state.traffic,
        metrics=METRICS,
    )


@router.get("/results")
def results(call: TheCall) -> Response:
    found = call.shop.experiments.results(call.text("name"))
    if _phase(call, found) != call.text("phase"):
        return call.go(address("experiments/view", name=found["name"]))
    charts = {
        each["variant"]: Series(
            [Point(f"Day {day['day'] + 1}", day["lift"], day["low"], day["high"]) for day in each["history"]],
            True,
        )
        for each in (found["analysis"] or {}).get("comparisons", ())
    }
    shelf, variants = call.shop.engine.shelf, found["plan"].get("variants", {})
    return call.render(
        "parts/results.html",
        found=found,
        charts=charts,
        metrics=METRICS,
        lift_range=lift_range,
        holds_out=all(each.get("off") for name, each in variants.items() if name != CONTROL),
        title_of=lambda name: product(shelf, name).title,
    )


@router.post("/ramp")
def ramp(call: TheCall) -> Response:
    share = _share(call, "traffic")
    experiment = call.shop.experiments.ramp(call.text("name"), traffic=share, author=call.author)
    if experiment["kind"] != "ab":
        return call.back(f"{share:.0%} of shoppers take part from now on.")
    return call.back(
        f"{share:.0%} of new shoppers join from now on. Those who have joined stay in, unless you take them out."
    )


@router.post("/withdraw")
def withdraw(call: TheCall) -> Response:
    variant = call.text("variant")
    experiment = call.shop.experiments.withdraw(call.text("name"), variant, author=call.author)
    rest = "The other variants go on." if experiment["state"] == "running" else "The test has stopped."
    return call.back(f"Nobody gets “{variant}” any more. {rest}")


@router.post("/stop")
def stop(call: TheCall) -> Response:
    call.shop.experiments.stop(call.text("name"), author=call.author)
    return call.back("Stopped. Everybody gets the usual lists again.")


@router.post("/promote")
def promote(call: TheCall) -> Response:
    call.shop.experiments.promote(call.text("name"), variant := call.text("variant"), author=call.author)
    return call.back(f"Promoted “{variant}”. Every shopper gets it from now on.")


@router.post("/delete")
def delete(call: TheCall) -> Response:
    call.shop.experiments.delete(name := call.text("name"), author=call.author)
    return call.go(address("experiments"), f"Deleted “{name}”.")


def _phase(call: Call, experiment: dict[str, Any]) -> str:
    """The whole page is drawn again when this changes."""
    traffic = call.request.app.state.traffic
    return "simulating" if traffic and experiment["name"] in traffic.under_way else experiment["state"]


def _form(call: Call, problem: EndcapError | None) -> Response:
    engine = call.shop.engine
    placements = list(dict.fromkeys([*PLACEMENTS, *engine.settings.placements]))
    taken = {name: each.name for name, each in call.shop.running.comparing.items()}
    rule = next((each for each in engine.settings.rules if each.name == call.text("rule")), None)
    suitable = [name for name in placements if not rule or _applies(call, rule, name)]
    usual = (
        ALL if call.text("change") == "off" else next((name for name in suitable if name not in taken), "")
    )
    return call.render(
        "experiment_form.html",
        422 if problem else 200,
        problem=problem,
        placements=[*placements, ALL],
        usual_placement=usual,
        taken=taken,
        models=["auto", *(name for name in _MODELS if not create(name).obstacle(engine.data))],
        rules=engine.settings.rules,
        metrics=METRICS,
    )


def _plan(call: Call) -> dict[str, Any]:
    change, kind = call.text("change"), call.text("kind", "ab") if call.text("change") == "model" else "ab"
    plan: dict[str, Any] = {"placements": [call.text("placement")], "metric": call.text("metric")}
    if change == "explore":
        return plan | {"kind": "exploration", "metric": call.text("reward"), "share": _share(call, "slots")}
    name, variant = _variant(call, change)
    plan |= {"kind": kind, "variants": {CONTROL: {}, name: variant}, "traffic": _share(call, "traffic")}
    if kind == "bandit" and plan["metric"] != "add_to_cart":
        return plan | {"metric": "click"}  # it learns only from events that name their list
    if kind != "ab":
        return plan
    if (share := _share(call, "share")) == 1:
        raise ConfigError("Leave some shoppers with the lists as they are, to compare with.")
    return plan | {"split": {CONTROL: 1 - share, name: share}}


def _variant(call: Call, change: str) -> tuple[str, dict[str, Any]]:
    if change == "model":
        return call.text("model"), {"model": call.text("model")}
    if change == "variety":
        return "Other variety", {"diversity": {"dial": call.number("dial") / 100}}
    if change == "off":
        return "No lists", {"off": True}
    if not call.text("rule"):
        raise ConfigError("Choose a rule to test. Make it under Rules first, and leave it switched off.")
    entry = call.shop.rules.get(call.text("rule"))
    rule, placement = Rule.parse(entry.body), call.text("placement")
    # Either would compare two lists that are the same.
    if placement != ALL and not _applies(call, rule, placement):
        raise ConfigError(
            f"“{rule.name}” does not act on {words.placement(placement)}. Choose a list of its own."
        )
    if rule.ends and rule.ends <= datetime.now(UTC):
        raise ConfigError(f"“{rule.name}” has ended. Give it a later end, or none.")
    if rule.enabled:
        return "Without the rule", {"without_rules": [rule.name]}
    return "With the rule", {"without_rules": [rule.name], "rules": [entry.body | {"enabled": True}]}


def _applies(call: Call, rule: Rule, placement: str) -> bool:
    return rule.acts_on(placement, call.shop.engine.settings.kind_of(placement))


def _share(call: Call, name: str) -> float:
    if not 1 <= (percent := call.number(name)) <= 100:
        raise ConfigError(f"A percentage is a whole number from 1 to 100, not {call.text(name)[:20]!r}.")
    return percent / 100
