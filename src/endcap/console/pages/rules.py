"""The shop's rules: their list and history, and a form that shows what a rule does before it is saved."""

import re
from datetime import UTC, datetime
from typing import Any

from fastapi import Response

from endcap.console.views import condition_builder, rule_form
from endcap.console.views.products import find_products, product
from endcap.console.views.rule_examples import example, matches
from endcap.console.web.calls import Call, TheCall, address
from endcap.console.web.routing import page_router
from endcap.data.placements import PLACEMENTS
from endcap.errors import ConfigError, EndcapError
from endcap.merchandising.rules import Rule
from endcap.shop.live.stored_settings import StoredSetting

router = page_router("rules")

_CHANGES_SHOWN = 30


@router.get("")
def list_rules(call: TheCall) -> Response:
    shop, shelf = call.shop, call.shop.engine.shelf
    parsed = [(entry, Rule.parse(entry.body)) for entry in shop.rules.list()]
    return call.render(
        "rules.html",
        rules=[(entry, rule, _state(entry, rule)) for entry, rule in parsed],
        changes=_changes(call, None),
        tests=_tests(call),
        test_address=_test_address,
        title_of=lambda name: product(shelf, name).title,
    )


@router.get("/edit")
def edit(call: TheCall) -> Response:
    if not (name := call.text("name")):
        return _form(call, rule_form.blank() | {"action": call.text("action", "boost")})
    entry = call.shop.rules.get(name)
    form = rule_form.filled_from(Rule.parse(entry.body), entry.version, call.zone)
    return _form(call, form, entry.problem, in_file=entry.source == "file")


@router.post("/edit")
def save(call: TheCall) -> Response:
    form, rules, version = rule_form.entered(call), call.shop.rules, call.number("version")
    name, to_test = form["name"], call.text("then") == "test"
    try:
        if not name:
            raise ConfigError("Give the rule a name, so that you can find it again.")
        if not version and any(each.name == name for each in rules.list()):
            raise ConfigError(f"There is already a rule named {name!r}. Choose another name.")
        body = rule_form.body_of(form | {"enabled": ""} if to_test else form, call.zone)
        rules.save(name, body, author=call.author, version=version)
    except EndcapError as error:
        return _form(call, form, str(error), status=422)
    if to_test:
        return call.go(_test_address(name), f"Saved “{name}” switched off. Only the test will show it.")
    return call.go(address("rules"), f"Saved “{name}”.", undo=name)


@router.post("/switch")
def switch(call: TheCall) -> Response:
    entry, is_on = call.shop.rules.get(call.text("name")), call.text("to") == "on"
    call.shop.rules.save(
        entry.name, entry.body | {"enabled": is_on}, author=call.author, version=entry.version
    )
    return call.back(f"Switched {'on' if is_on else 'off'} “{entry.name}”.", undo=entry.name)


@router.post("/delete")
def delete(call: TheCall) -> Response:
    call.shop.rules.delete(name := call.text("name"), author=call.author)
    return call.go(address("rules"), f"Deleted “{name}”.", undo=name)


@router.post("/undo")
def undo(call: TheCall) -> Response:
    restored = call.shop.rules.undo(name := call.text("name"), author=call.author)
    notice = f"Undid the last change to “{name}”."
    if restored is None and address("rules/edit") in call.request.headers.get("referer", ""):
        return call.go(address("rules"), notice)
    return call.back(notice)


@router.post("/try")
def try_out(call: TheCall) -> Response:
    """What the form's rule matches, and one list before and after it."""
    form = rule_form.entered(call)
    values: dict[str, Any] = {"matches": None, "example": None, "problem": None}
    try:
        if form["where"] or form["items"] or "by" in _draft(call) or form["action"] == "new":
            values["matches"] = matches(call.shop.engine.shelf, form["where"], form["items"])
            values["example"] = example(call.shop, Rule.parse(_draft(call)), call.number("example"))
    except ConfigError as error:
        values["problem"] = str(error).removeprefix(f"Rule {form['name'] or 'draft'!r}: ")
    return call.render("parts/tried.html", **values)


@router.post("/cost")
def cost(call: TheCall) -> Response:
    return call.render(
        "parts/cost.html", cost=call.service.previews.of(call.shop.engine, _draft(call), (), 10)
    )


@router.post("/values")
def suggest_values(call: TheCall) -> Response:
    field = call.text("field")
    found = condition_builder.suggestions(
        call.shop.engine.shelf, call.text(f"{field}_attribute"), call.text(f"{field}_value")
    )
    return call.render("parts/values.html", values=found, noun="product" if field == "where" else None)


@router.post("/clause")
def add_clause(call: TheCall) -> Response:
    return Response(rule_form.with_clause(call, call.text("field")), media_type="text/plain")


@router.post("/products")
def find(call: TheCall) -> Response:
    text = call.text("text")[:200]
    found = find_products(call.shop.engine.shelf, text, 6) if text else []
    return call.render("parts/found.html", text=text, purpose="choose", customers=[], products=found)


def _draft(call: Call) -> dict[str, Any]:
    return {"name": "draft"} | rule_form.body_of(rule_form.entered(call), call.zone)


def _form(
    call: Call, form: rule_form.Form, problem: str | None = None, status: int = 200, in_file: bool = False
) -> Response:
    engine, is_saved = call.shop.engine, in_file or form["version"] not in ("", "0")
    return call.render(
        "rule.html",
        status,
        form=form,
        problem=problem,
        in_file=in_file,
        is_saved=is_saved,
        chosen=[product(engine.shelf, name) for name in form["items"]],
        attributes=condition_builder.attributes(engine.shelf),
        of_people=condition_builder.attributes(engine.shelf, of_people=True),
        comparisons=condition_builder.TESTS,
        test=_tests(call).get(form["name"]) if is_saved else None,
        placements=dict.fromkeys([*PLACEMENTS, *engine.settings.placements]),
        changes=_changes(call, form["name"]) if is_saved else [],
    )


def _test_address(rule: str) -> str:
    name = " ".join(re.findall(r"[\w.+-]+", rule))[:60].strip(" .+-")
    return address("experiments/new", change="rule", rule=rule, name=name)


def _tests(call: Call) -> dict[str, str]:
    """The running experiment that each rule is the subject of."""
    return {
        rule: running.name
        for running in call.shop.running.comparing.values()
        for variant in running.experiment.plan.variants.values()
        for rule in variant.without_rules
    }


def _state(entry: StoredSetting, rule: Rule) -> str:
    now = datetime.now(UTC)
    if entry.problem or not rule.enabled:
        return "Broken" if entry.problem else "Off"
    if rule.ends and rule.ends <= now:
        return "Ended"
    return "Scheduled" if rule.starts and now < rule.starts else "Live"


def _changes(call: Call, name: str | None) -> list[dict[str, Any]]:
    """Newest first. Only a rule's latest change can be undone."""
    history = call.shop.rules.history(name)
    bodies = {(each.name, each.version): each.body for each in history}
    changes = []
    for each in history[:_CHANGES_SHOWN]:
        before, after = bodies.get((each.name, each.version - 1)), each.body
        if each.restores is not None:
            verb = "undid a change to"
        elif not before or not after:
            verb = "created" if after else "deleted"
        elif before | {"enabled": None} == after | {"enabled": None}:
            verb = "switched on" if after.get("enabled", True) else "switched off"
        else:
            verb = "changed"
        is_latest = (each.name, each.version + 1) not in bodies
        changes.append(each._asdict() | {"verb": verb, "can_undo": is_latest and each.restores != 0})
    return changes
