"""Overview, Experiments, Models and Install, in the order of a shop's first weeks."""

import json
import re
import shlex
import time

import httpx
import pytest

from endcap.console.views.health import concerns_in
from endcap.console.views.series import Point, Series
from endcap.console.web.remedies import for_owner
from endcap.errors import IMPORT_AGAIN, RETRAIN, EndcapError, Problem, Remedy
from endcap.shop.lifecycle import status
from endcap.simulation import simulate
from endcap.store.folder import Folder

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


def test_install_from_a_warning_to_the_first_event(console, page, assert_accessible):
    console.open(page)
    expect(page.get_by_text("No events have arrived yet")).to_be_visible()
    expect(page.get_by_text("No lists were shown")).to_be_visible()
    page.get_by_role("link", name="Go to Install").click()
    expect(page.locator("#widget")).to_contain_text(f'src="{console.url}/widget.js"')
    assert console.service.keys.current("secret") not in page.content()
    _, url, _, header, _, body = shlex.split(page.inner_text("#curl").replace("\\\n", ""))
    with httpx.Client(headers=[header.split(": ")], trust_env=False) as http:
        first = http.post(url, json=json.loads(body)).json()["items"][0]
        event = {"event": "click", "visitor_id": "v" * 16, "item_id": first["item_id"]}
        http.post(f"{console.url}/v1/events", json={"events": [event]}).raise_for_status()
    expect(page.locator("#events")).to_contain_text(first["title"])
    assert_accessible(page)


def test_an_experiment_is_made_kept_when_invalid_ramped_and_stopped(console, page, assert_accessible):
    console.shop.rules.save("Cheap", {"action": "boost", "where": "price < 9", "enabled": False})
    console.open(page, "experiments").get_by_role("link", name="New experiment").click()
    page.get_by_label("A rule").check()
    page.get_by_label("In which list").select_option("trending")
    page.get_by_label("Shoppers who take part").fill("20")
    page.get_by_role("textbox", name="Name").fill("Cheap?")
    page.get_by_role("button", name="Start the experiment").click()
    expect(page.get_by_role("alert")).to_contain_text("1 to 60 letters")
    expect(page.locator("aside")).to_contain_text("no traffic to plan from")
    assert_accessible(page)
    page.get_by_role("textbox", name="Name").fill("Cheap")
    page.get_by_role("button", name="Start the experiment").click()
    expect(page.get_by_role("heading", name="Too early to tell")).to_be_visible()
    plan = console.shop.experiments.get("Cheap")["plan"]
    assert (plan["placements"], plan["traffic"]) == (["trending"], 0.2)
    assert plan["variants"]["With the rule"]["rules"][0]["enabled"]

    page.get_by_label("New shoppers who join").fill("60")
    page.get_by_role("button", name="Set").click()
    expect(page.locator(".notice")).to_contain_text("60% of new shoppers")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Stopped")
    assert [stage["traffic"] for stage in console.shop.experiments.get("Cheap")["stages"]] == [0.2, 0.6]


def test_traffic_fills_the_overview_and_decides_an_experiment(console, page, assert_accessible):
    shop, plan = console.shop, {"variants": {"varied": {"diversity": {"dial": 0.3}}}, "metric": "add_to_cart"}
    shop.experiments.create("Variety", plan, at=time.time() - 5 * 86_400)
    simulate(shop, days=5, visits_a_day=160, lift={"varied": 1, "control": -0.7})
    shop.flush()
    console.app.state.figures.clear()
    listed = shop.metrics(7)["recommendations"]
    console.open(page, "?days=7")
    expect(page.locator(".series .big")).to_have_text(
        [
            f"{listed['attributed_revenue']:,.2f}",
            f"{listed['click_through_rate']:.1%}",
            f"{listed['conversion_rate']:.1%}",
        ]
    )
    expect(page.get_by_text("These figures are simulated")).to_be_visible()
    assert_accessible(page)

    console.open(page, "experiments").get_by_role("link", name="Variety").click()
    expect(page.get_by_role("heading", name="The change is better")).to_be_visible()
    expect(page.locator(".verdict")).to_contain_text("Simulated: varied is better than control")
    assert page.locator(".series .day").count() >= 4
    assert_accessible(page)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Promote").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Promoted")
    assert shop.engine.settings.diversity_of("home").dial == 0.3


@pytest.mark.parametrize("kind", ["bandit", "exploration"])
def test_a_bandit_shows_where_its_traffic_goes(console, page, kind):
    own = (
        {"variants": {"varied": {"diversity": {"dial": 0.6}}}} if kind == "bandit" else {"where": "price < 9"}
    )
    console.shop.experiments.create(kind, {"kind": kind, "placements": ["discover"], **own})
    console.shop.respond("C0001", placement="discover", context={"device": "phone"})
    console.shop.flush()
    console.open(page, f"experiments/view?name={kind}")
    expect(page.get_by_role("group", name="Where the traffic goes")).to_contain_text("%")


def test_audit_retrain_and_roll_back(console, page, assert_accessible):
    console.open(page, "models").get_by_label("Region").check()
    page.get_by_role("button", name="Run the audit").click()
    expect(page.locator("#audit")).to_contain_text("By region", timeout=120_000)
    assert_accessible(page)
    page.get_by_role("button", name="Retrain now").click(timeout=120_000)
    expect(page.locator(".entry").first).to_contain_text("Version 2 Serving", timeout=300_000)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator(".entry").last).to_contain_text("Version 1 Serving")
    assert console.shop.version == "v000001"


def test_every_page_fits_a_phone_and_reads_in_the_dark(console, page, assert_accessible):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for path in (
        "",
        "rules",
        "rules/edit",
        "experiments",
        "experiments/new",
        "models",
        "install",
        "products",
        "products/view?id=P0001",
        "start",
        "preview?user=C0157",
    ):
        expect(console.open(page, path).locator(".tall")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        # Wider than any system's font, so that the layout is shown not to depend on this one's.
        page.evaluate("document.body.style.letterSpacing = '0.12em'")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    assert_accessible(page)


def test_no_page_speaks_of_flags_code_or_fractions_of_days(console, page):
    jargon = re.compile(
        r"(?<!\S)--[a-z]|`|\b[a-z]+_[a-z_]+\b|Error\b|\d\.\d+ days|cooccurrence|item-knn|\bals\b"
    )
    tests = [f"experiments/view?name={each['name']}" for each in console.shop.experiments.list()]
    for path in (
        "",
        "rules",
        "search",
        "experiments",
        "experiments/new",
        "models",
        "start",
        "preview",
        *tests,
    ):
        expect(console.open(page, path).locator(".tall")).to_have_count(0)
        assert not [line for line in page.inner_text("main").splitlines() if jargon.search(line)], path


@pytest.mark.parametrize(
    ("message", "worded"),
    [
        (Problem.of("It was not saved.", RETRAIN), "It was not saved. Choose “Retrain now” under Models."),
        (EndcapError("It is too large.", Remedy("Train", "window_days", ("180",))), "It is too large."),
        ("Leave the choice to 'auto'.", "Leave the choice to “Best for this shop”."),
        (
            "For buy_again, the ranker did not beat item-knn, which is kept.",
            "For “Buy again”, the ranker did not beat “Products with the same buyers”, which is kept.",
        ),
        ("The test 'als against ease' has ended.", "The test 'als against ease' has ended."),
    ],
)
def test_a_message_is_worded_for_the_owner(message, worded):
    assert for_owner(message) == worded


def test_a_failed_training_keeps_its_remedy_for_each_kind_of_user(tmp_path):
    folder = Folder(tmp_path)
    with pytest.raises(EndcapError), status.recording(folder):
        raise EndcapError("The export is gone.", IMPORT_AGAIN)

    failed = status.read(folder)
    assert failed["reasons"] == ["The export is gone. Run `endcap train` on the full export with --replace."]
    assert for_owner(status.setback(failed)) == (
        "The export is gone. Import the full export, and tick “Replace the history”."
    )


def test_many_fallbacks_or_no_clicks_are_a_concern():
    def said(**listed):
        return [each.what for each in concerns_in({"recommendations": {"lists": 500, "clicks": 9, **listed}})]

    assert said(fallback_share=0.8) == ["80% of lists are fallbacks"]
    assert said(fallback_share=0.1, clicks=0) == ["Lists are shown, but no clicks on them arrive"]
    assert said(fallback_share=0.1) == said(fallback_share=1, lists=3) == []


def test_a_day_with_no_figure_breaks_the_line():
    series = Series([Point("", value) for value in (0, 4, None, 2, None)])
    assert (series.line, series.alone) == ("M0.00,100.00 25.00,0.00M75.00,50.00", [3])
