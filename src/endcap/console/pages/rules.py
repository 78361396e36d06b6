"""The shop's rules: their list and history, and a form that shows what a rule does before it is saved."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from fastapi import Response

from endcap.console.views import condition_builder, rule_form
from endcap.console.views.products import find_products, product
from endcap.console.views.rule_examples import example, matches
from endcap.console.views.rule_history import RuleVersion, differences, versions_of
from endcap.console.views.rule_warnings import warnings_about
from endcap.console.web.calls import Call, TheCall, Undo, address
from endcap.console.web.routing import page_router
from endcap.data.placements import PLACEMENTS
from endcap.errors import ConfigError, ConflictError, EndcapError
from endcap.merchandising.rules import Rule
from endcap.shop.live.stored_settings import StoredSetting

router = page_router("rules")

_CHANGES_SHOWN = 30


@router.get("")
def list_rules(call: TheCall) -> Response:
    shop = call.shop
    parsed = [(entry, Rule.parse(entry.body)) for entry in shop.rules.list()]
    return call.render(
        "rules.html",
        rules=[
            (entry, rule, _state(entry, rule), [] if entry.problem else _warnings(call, rule))
            for entry, rule in parsed
        ],
        changes=versions_of(shop.rules.history(), _CHANGES_SHOWN),
        tests=_tests(call),
        test_address=_test_address,
    )


@router.get("/edit")
def edit(call: TheCall) -> Response:
    if not (name := call.text("name")):
        return _form(call, rule_form.blank() | {"action": call.text("action", "boost")})
    entry = call.shop.rules.get(name)
    form = rule_form.filled_from(Rule.parse(entry.body), entry.version, call.zone)
    return _form(call, form, entry.problem, in_file=entry.source == "file")


@router.get("/history")
def history(call: TheCall) -> Response:
    """Every version of one rule, even if it has been deleted."""
    name = call.text("name")
    return call.render("rule_history.html", name=name, changes=versions_of(call.shop.rules.history(name)))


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
        warnings = _warnings(call, Rule.parse(body))
        if not set(warnings) <= set(call.texts("warned")):
            return _form(call, form, status=422, warnings=warnings)
        saved = rules.save(name, body, author=call.author, version=version)
    except ConflictError as error:
        return _conflict(call, form, str(error))
    except EndcapError as error:
        return _form(call, form, str(error), status=422)
    if to_test:
        return call.go(_test_address(name), f"Saved “{name}” switched off. Only the test will show it.")
    return call.go(address("rules"), f"Saved “{name}” as version {saved.version}.", undo=Undo.of(saved))


@router.post("/switch")
def switch(call: TheCall) -> Response:
    entry, is_on = call.shop.rules.get(call.text("name")), call.text("to") == "on"
    saved = call.shop.rules.save(
        entry.name, entry.body | {"enabled": is_on}, author=call.author, version=call.number("version")
    )
    notice = f"Switched {'on' if is_on else 'off'} “{entry.name}”, as version {saved.version}."
    return call.back(notice, undo=Undo.of(saved))


@router.post("/delete")
def delete(call: TheCall) -> Response:
    name, version = call.text("name"), call.number("version")
    call.shop.rules.delete(name, author=call.author, version=version)
    notice = f"Deleted “{name}”. Its history keeps version {version}."
    return call.go(address("rules"), notice, undo=Undo(name, version + 1))


@router.post("/restore")
def restore(call: TheCall) -> Response:
    """Undo is this too: it brings back the version before, so undoing an undo redoes."""
    name, to, version = call.text("name"), call.number("to"), call.number("version")
    restored = call.shop.rules.restore(name, to, author=call.author, version=version)
    undo = Undo(name, version + 1)
    if restored is None:
        was_open = call.referring_page.startswith(address("rules/edit"))
        page = address("rules") if was_open else call.referring_page
        return call.go(page, f"Removed “{name}”. Its history keeps version {version}.", undo=undo)
    return call.back(f"Brought back version {to} of “{name}”.", undo=undo)


@router.post("/chosen")
def chosen(call: TheCall) -> Response:
    """The named products of a draft that the browser has kept."""
    products = [product(call.shop.engine.shelf, name) for name in call.texts("items")]
    return call.render("parts/all_chosen.html", chosen=products)


@router.post("/try")
def try_out(call: TheCall) -> Response:
    """What the form's rule matches, and one list before and after it."""
    form = rule_form.entered(call)
    values: dict[str, Any] = {"matches": None, "example": None, "problem": None, "warnings": []}
    try:
        if form["where"] or form["items"] or "by" in _draft(call) or form["action"] == "new":
            values["matches"] = matches(call.shop.engine.shelf, form["where"], form["items"])
            rule = Rule.parse(_draft(call))
            values["warnings"] = _warnings(call, rule)
            values["example"] = example(call.shop, rule, call.number("example"))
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


def _warnings(call: Call, rule: Rule) -> list[str]:
    engine = call.shop.engine
    return warnings_about(rule, engine.shelf, engine.settings.rules)


def _conflict(call: Call, draft: rule_form.Form, problem: str) -> Response:
    """Show the draft beside what somebody has saved since. Saving again then replaces that knowingly."""
    versions = versions_of(call.shop.rules.history(draft["name"]), 1)
    if not versions:
        return _form(call, draft, problem, status=409)
    theirs = versions[0]
    if theirs.rule is None:
        return _form(call, draft | {"version": "0"}, status=409, theirs=theirs)
    return _form(call, draft | {"version": str(theirs.number)}, status=409, theirs=theirs)


def _form(
    call: Call,
    form: rule_form.Form,
    problem: str | None = None,
    *,
    status: int = 200,
    in_file: bool = False,
    warnings: Sequence[str] = (),
    theirs: RuleVersion | None = None,
) -> Response:
    saved = theirs and theirs.rule and rule_form.filled_from(theirs.rule, theirs.number, call.zone)
    engine, is_saved = call.shop.engine, in_file or form["version"] not in ("", "0")
    return call.render(
        "rule.html",
        status,
        form=form,
        problem=problem,
        in_file=in_file,
        warnings=warnings,
        theirs=theirs,
        differences=differences(saved, form) if saved else [],
        percentages=condition_builder.PERCENTAGES,
        is_saved=is_saved,
        chosen=[product(engine.shelf, name) for name in form["items"]],
        attributes=condition_builder.attributes(engine.shelf),
        of_people=condition_builder.attributes(engine.shelf, of_people=True),
        comparisons=condition_builder.TESTS,
        test=_tests(call).get(form["name"]) if is_saved else None,
        placements=dict.fromkeys([*PLACEMENTS, *engine.settings.placements]),
        changes=versions_of(call.shop.rules.history(form["name"]), _CHANGES_SHOWN) if is_saved else [],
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
