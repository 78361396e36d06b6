import re
from zoneinfo import ZoneInfo

import pytest

from endcap.console.views import condition_builder, rule_form
from endcap.console.views.rule_examples import matches
from endcap.errors import ConfigError, ConflictError
from endcap.merchandising.rules import Rule

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(autouse=True)
def no_rules(console):
    for rule in console.shop.rules.list():
        console.shop.rules.delete(rule.name)


def save(page):
    page.get_by_role("button", name="Save rule").click()


def new_rule(console, page, name, where="price > 20"):
    console.open(page, "rules/edit").get_by_label("Name", exact=True).fill(name)
    page.locator("[name=where]").fill(where)


def test_a_rule_is_built_tried_priced_scheduled_and_undone(console, page, assert_accessible, synthetic):
    rules, teas = console.shop.rules, synthetic.items.filter(category="Tea & Coffee").height
    console.open(page, "rules").get_by_role("link", name="Block products").click()
    builder = page.get_by_role("group", name="Build a condition")
    builder.get_by_label("Value").fill("coff")
    expect(page.locator("#where-values option")).to_have_text([f"{teas} products"])
    builder.get_by_label("Value").fill("Tea & Coffee")
    page.keyboard.press("Enter")
    expect(page.locator("[name=where]")).to_have_value("category = 'Tea & Coffee'")
    expect(page.locator("#tried")).to_contain_text(f"{teas} of 200 products match")
    expect(page.locator(".gone").first).to_be_visible()
    page.get_by_role("button", name="Measure").click()
    page.locator("#cost summary, .notice").first.wait_for(timeout=120_000)
    draft = {"action": "block", "where": "category = 'Tea & Coffee'"}
    ndcg = console.service.previews.of(console.shop.engine, draft, (), 10).effects[0].changes["ndcg"]
    cells = page.get_by_role("row", name="Accuracy").first.get_by_role("cell").all_inner_texts()
    assert cells[:2] == [f"{ndcg.before:.3f}", f"{ndcg.after:.3f}"] and cells[0] != cells[1]
    assert_accessible(page)

    page.get_by_label("Name", exact=True).fill("No tea")
    page.get_by_label("Home page").check()
    page.get_by_label("Starts").fill("2099-07-01")
    page.get_by_label("Start time").fill("09:00")
    page.get_by_label("Ends").fill("2099-06-01")
    page.get_by_label("Find a product").fill("P0001")
    page.locator(".menu button").first.click()
    page.get_by_role("button", name="Save rule").click()
    expect(page.get_by_role("alert")).to_contain_text("It ends before it starts")
    assert not rules.list()
    page.get_by_label("Ends").fill("")
    page.get_by_role("button", name="Save rule").click()
    expect(page.locator(".entry")).to_contain_text(re.compile("Scheduled.*from 1 Jul 2099, 09:00", re.DOTALL))
    assert rules.get("No tea").body == {
        "name": "No tea",
        "action": "block",
        "where": "category = 'Tea & Coffee'",
        "items": ["P0001"],
        "placements": ["home"],
        "starts": "2099-07-01T09:00:00+02:00",
        "enabled": True,
    }

    page.get_by_role("switch").click()
    expect(page.locator(".changes li").first).to_contain_text("Merchandiser switched off No tea")
    assert_accessible(page)
    page.get_by_role("link", name="No tea").click()
    rules.save("No tea", {"action": "bury", "where": "price > 9"})
    page.get_by_role("button", name="Save rule").click()
    expect(page.get_by_role("alert")).to_contain_text("since it has changed")
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No rules yet")).to_be_visible()
    page.locator(".changes").get_by_role("button", name="Undo").first.click()
    expect(page.locator(".entry")).to_contain_text("price > 9")


@pytest.mark.parametrize(
    "body",
    [
        {
            "action": "boost",
            "by": "margin",
            "strength": 1.25,
            "audience": "user.age > 30",
            "if_unknown": "apply",
        },
        {"action": "cap", "by": "brand", "max": 2, "strict": True, "enabled": False},
        {"action": "new", "share": 0.25, "days": 7, "ends": "2027-01-31", "starts": "2027-01-01T10:30Z"},
        {"action": "sponsored", "items": ["A", "007"], "positions": [2, 6], "placements": ["home", "cart"]},
        {"action": "collection", "where": "price < 5", "slots": 3, "position": 2, "reason": "none better"},
    ],
)
def test_opening_and_saving_changes_nothing(body):
    rule, zone = Rule.parse({"name": "r", **body}), ZoneInfo("America/New_York")
    assert Rule.parse(rule_form.body_of(rule_form.filled_from(rule, 1, zone), zone)) == rule


@pytest.mark.parametrize(
    ("attribute", "test", "value"),
    [
        ("brand", "=", "O'Neill \\"),
        ("tags", "=", "it's"),
        ("pack_size", "=", "007"),
        ("order", "contains", "irs"),
        ("price", ">", "9999"),
    ],
)
def test_a_built_clause_finds_its_product(console, attribute, test, value):
    odd = {"brand": "O'Neill \\", "tags": ["it's"], "pack_size": "007", "order": "first", "price": 10_000}
    console.shop.update_items([{"item_id": "P0009", **odd}])
    shelf = console.shop.engine.shelf
    found = matches(shelf, condition_builder.clause(shelf, attribute, test, value), ())
    assert [each.id for each in found.samples] == ["P0009"]


def test_dates_alone_are_whole_days_and_a_half_typed_one_is_refused(console, page):
    new_rule(console, page, "July")
    page.get_by_label("Starts").fill("2099-07-01")
    page.get_by_label("Ends").press_sequentially("0231")  # no year, so no date in any locale
    save(page)
    expect(page.locator(".notice")).to_contain_text("Nothing was saved")
    assert not console.shop.rules.list()

    page.get_by_label("Ends").fill("2099-07-31")
    save(page)
    expect(page.locator(".entry")).to_contain_text(re.compile(r"from 1 Jul 2099 · until 31 Jul 2099\s"))
    body = console.shop.rules.get("July").body
    assert (body["starts"], body["ends"]) == ("2099-07-01T00:00:00+02:00", "2099-08-01T00:00:00+02:00")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"starts": "2027-02-30"}, "not a day"),
        ({"ends": "0027-02-03"}, "all four digits"),
        ({"ends_time": "18:00"}, "a time and no day"),
    ],
)
def test_a_schedule_that_cannot_be_read_is_never_dropped(fields, message):
    with pytest.raises(ConfigError, match=message):
        rule_form.body_of(rule_form.blank() | fields, ZoneInfo("UTC"))


def test_going_back_to_an_old_form_overwrites_nobody(console, page, assert_accessible):
    rules = console.shop.rules
    rules.save("Shared", {"action": "boost", "where": "price < 9", "items": ["P0001", "P0002"]})
    console.open(page, "rules/edit?name=Shared").locator("[name=where]").fill("price < 800")
    page.get_by_role("button", name="Remove").first.click()
    save(page)
    expect(page.locator(".notice")).to_contain_text("as version 2")
    rules.save("Shared", {"action": "bury", "where": "price > 7"}, author="A colleague")

    page.go_back()
    expect(page.locator("[name=where]")).to_have_value("price < 800")
    save(page)
    expect(page.get_by_role("alert")).to_contain_text(re.compile("A colleague changed it.*version 3"))
    cells = page.get_by_role("row", name="Condition").get_by_role("cell")
    expect(cells).to_have_text(["price > 7", "price < 800"])
    assert rules.get("Shared").body["where"] == "price > 7"
    assert_accessible(page)
    save(page)
    expect(page.locator(".notice")).to_contain_text("as version 4")
    assert rules.get("Shared").body["items"] == ["P0002"]


def test_a_draft_outlives_the_sign_in(console, page):
    new_rule(console, page, "Half written")
    page.get_by_label("Trending").check()
    expect(page.locator("#tried")).to_contain_text("products match")
    page.context.clear_cookies()
    save(page)
    page.locator("[name=key]").fill(console.service.keys.current("secret"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Name", exact=True)).to_have_value("Half written")
    save(page)
    expect(page.locator(".notice")).to_contain_text("Saved")
    assert console.shop.rules.get("Half written").body["placements"] == ["trending"]
    expect(console.open(page, "rules/edit").get_by_label("Name", exact=True)).to_be_empty()


def test_every_change_names_its_version_and_any_can_be_restored(console, page, assert_accessible):
    rules = console.shop.rules
    rules.save("Kept", {"action": "boost", "where": "price < 11"})
    console.open(page, "rules")
    rules.save("Kept", {"action": "boost", "where": "price < 12"})
    page.get_by_role("button", name="Undo version 1 of Kept").click()
    expect(page.locator(".notice")).to_contain_text("has changed since")
    assert rules.get("Kept").version == 2

    for undone, where in ((2, "price < 11"), (3, "price < 12")):
        page.get_by_role("button", name=f"Undo version {undone} of Kept").click()
        expect(page.locator(".entry")).to_contain_text(where)
    page.locator(".entry").get_by_role("link", name="Kept").click()
    page.get_by_role("button", name="Delete").click()
    page.locator(".changes").get_by_role("link", name="Version 5").first.click()
    expect(page.locator(".changes li")).to_have_count(5)
    assert_accessible(page)
    page.get_by_role("button", name="Restore version 1 of Kept").click()
    expect(page.locator(".notice")).to_contain_text("Brought back version 1")
    assert rules.get("Kept").body["where"] == "price < 11"


@pytest.mark.parametrize("change", ["delete", "undo"])
def test_a_stale_deletion_or_undo_is_refused(console, change):
    rules = console.shop.rules
    seen = rules.save(change, {"action": "boost", "where": "price < 11"})
    rules.save(change, {"action": "boost", "where": "price < 12"})
    with pytest.raises(ConflictError):
        getattr(rules, change)(change, version=seen.version)
    assert rules.get(change).body["where"] == "price < 12"


def test_the_cost_of_an_older_draft_is_never_shown(console, page):
    held = []
    page.route("**/rules/cost", lambda route: held.append(route))
    new_rule(console, page, "Costed")
    expect(page.locator("#tried")).to_contain_text("products match")
    with page.expect_request("**/rules/cost"):
        page.get_by_role("button", name="Measure").click()
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/cost")):
        page.locator("[name=where]").fill("price > 1")
    expect(page.get_by_role("button", name="Measure")).to_be_enabled()
    expect(page.locator("#cost")).to_be_empty()


def test_a_rule_that_would_do_nothing_is_questioned_before_it_is_saved_and_after(console, page):
    new_rule(console, page, "Rich", "margin > 50")
    page.get_by_label("Ends").fill("2020-01-01")
    save(page)
    expect(page.locator("main > .alert")).to_contain_text(re.compile("all past.*written 0.5", re.DOTALL))
    page.get_by_label("Ends").fill("")
    assert not console.shop.rules.list()
    save(page)
    expect(page.locator(".entry")).to_contain_text("No product matches it")


@pytest.mark.parametrize(
    ("condition", "choice", "expected"),
    [
        ("brand = 'X'", ("brand", "=", "Y"), "brand IN ('X', 'Y')"),
        (
            "brand IN ('X', 'O''Y') AND price < 9",
            ("brand", "in", "Z, X"),
            "brand IN ('X', 'O''Y', 'Z') AND price < 9",
        ),
        ("brand = 'This or That'", ("brand", "=", "Y"), "brand IN ('This or That', 'Y')"),
        ("brand = 'X' OR price < 9", ("brand", "=", "Y"), "(brand = 'X' OR price < 9) AND brand = 'Y'"),
        ("NOT brand = 'X'", ("brand", "=", "Y"), "NOT brand = 'X' AND brand = 'Y'"),
        ("", ("tags", "in", "a, b"), "('a' IN tags OR 'b' IN tags)"),
        ("", ("margin", ">", "50"), "margin > 0.5"),
        ("", ("discount", ">", "12.5 %"), "discount > 0.125"),
    ],
)
def test_the_builder_writes_what_was_meant(console, condition, choice, expected):
    assert condition_builder.extended(condition, console.shop.engine.shelf, *choice) == expected
