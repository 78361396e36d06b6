"""Each choice of the form. `test_pages.py` follows one to its verdict."""

import pytest

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


def begin(console, page, name, change, **choices):
    console.open(page, f"experiments/new?change={change}").get_by_role("textbox", name="Name").fill(name)
    for field, value in choices.items():
        page.select_option(f"[name={field}]", value)
    page.get_by_role("button", name="Start the experiment").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"{name} Running", timeout=120_000)
    expect(page.locator(".verdict")).to_be_visible()
    return console.shop.experiments.get(name)["plan"]


@pytest.fixture(autouse=True)
def _one_at_a_time(console):
    yield
    for each in console.shop.experiments.list():
        if each["state"] == "running":
            console.shop.experiments.stop(each["name"])


def test_a_hold_out_is_small_and_everywhere(console, page):
    plan = begin(console, page, "Worth", "off")
    assert (plan["placements"], plan["metric"]) == (["all"], "revenue")
    assert plan["split"] == {"control": 0.9, "No lists": 0.1}
    assert not page.get_by_role("button", name="Promote").count()
    held_out = next(user for user in console.shop.engine.data.users.names if not console.shop.recommend(user))
    expect(console.open(page, f"preview?user={held_out}").locator(".empty")).to_contain_text("an experiment")


def test_variety_and_exploration(console, page):
    assert begin(console, page, "Varied", "variety")["variants"]["Other variety"]["diversity"]["dial"] == 0.6
    plan = begin(console, page, "New", "explore")
    assert (plan["kind"], plan["share"]) == ("exploration", 0.1)


def test_a_rule_is_tested_only_where_it_acts_and_marked_meanwhile(console, page):
    console.shop.rules.save("Cheap", {"action": "boost", "where": "price < 9", "placements": ["cart"]})
    console.open(page, "rules").get_by_role("link", name="A/B test").click()
    expect(page.get_by_label("In which list")).to_have_value("cart")
    page.select_option("[name=placement]", "home")
    page.get_by_role("button", name="Start the experiment").click()
    expect(page.get_by_role("alert")).to_contain_text("does not act on Home page")
    page.select_option("[name=placement]", "cart")
    page.get_by_role("button", name="Start the experiment").click()
    expect(page.locator(".compared")).to_contain_text("without the rule “Cheap”")
    expect(console.open(page, "rules").locator(".entry")).to_contain_text("Being tested")


def test_another_model_is_trained_and_then_interleaved(console, page):
    plan = begin(console, page, "Rival", "model", model="popular", kind="interleaving", metric="click")
    assert (plan["kind"], list(plan["variants"])) == ("interleaving", ["control", "popular"])
    shop = console.shop
    shop.refresh()
    listed = shop.respond("C0001")
    click = {"event": "click", "user_id": "C0001", "recommendation_id": listed["recommendation_id"]}
    shop.record([click | {"item_id": each["item_id"]} for each in listed["items"]])
    shop.flush()
    page.reload()
    expect(page.locator(".verdict")).to_contain_text("where they differ")


def test_the_form_refuses_the_model_that_serves_and_keeps_its_draft(console, page):
    console.open(page, "experiments/new").get_by_role("textbox", name="Name").fill("Same")
    page.select_option("[name=model]", "cooccurrence")
    page.reload()
    expect(page.get_by_role("textbox", name="Name")).to_have_value("Same")
    page.get_by_role("button", name="Start the experiment").click()
    expect(page.get_by_role("alert")).to_contain_text("the same lists")


def test_fewer_newcomers_is_not_taking_people_out(console, page):
    begin(console, page, "Harmful", "variety")
    page.get_by_label("New shoppers who join").fill("10")
    page.get_by_role("button", name="Set").click()
    expect(page.get_by_text("Those who have joined stay in")).to_be_visible()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Take everybody out of “Other variety”").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Stopped")


def test_each_page_says_what_serves_after_a_promotion_and_a_rollback(console, page):
    experiments = console.shop.experiments
    experiments.create("Plain", {"variants": {"b": {"model": "popular"}}})
    experiments.promote("Plain", "b")
    console.open(page, "models")
    expect(page.locator(".entry").first).to_contain_text("Home page: Bestsellers, promoted from “Plain”")
    expect(page.get_by_text("Home page has no score yet")).to_be_visible()
    assert not page.get_by_role("heading", name="Home page").count()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Roll back to this").first.click()
    expect(page.get_by_role("heading", name="Home page").first).to_be_visible()
    console.open(page, "experiments/view?name=Plain")
    expect(page.get_by_role("heading", level=1)).to_contain_text("No longer serving")
    expect(page.get_by_text("Shoppers no longer get “b”")).to_be_visible()
