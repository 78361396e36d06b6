import os
import re
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace
from xml.etree import ElementTree

import httpx
import polars as pl
import pytest

import endcap
from endcap import Shop
from endcap.console.demo import make_demo_app
from endcap.simulation.storefront import pictures, traffic
from endcap.simulation.storefront.made_up import write_export
from endcap.simulation.storefront.shoppers import make_samples
from endcap.simulation.synthetic.vocabulary import COLOURS, KINDS

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(scope="module")
def demo(synthetic, serving, tmp_path_factory):
    folder = tmp_path_factory.mktemp("storefront") / "shop"
    Shop.train(
        folder, synthetic.events, pictures.with_pictures(synthetic.items), model="cooccurrence"
    ).close()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(traffic, "DAYS", 2)
        patch.setattr(traffic, "VISITS_A_DAY", 40)
        app = make_demo_app(folder, is_made_up=True)
        with serving(app) as url:
            service = app.state.service
            yield SimpleNamespace(url=url, shop=service.shop, samples=app.state.samples, keys=service.keys)


@pytest.fixture
def page(page):
    """A shopper who has accepted cookies."""
    page.context.add_init_script("localStorage['endcap-demo-consent'] ??= 'accepted'")
    return page


def heading(page, name):
    return page.get_by_role("heading", name=name)


def test_the_home_page_follows_a_click(demo, page, assert_accessible):
    page.goto(demo.url)
    expect(heading(page, "Popular in the shop")).to_be_visible()
    expect(page.locator("[part=image]").first).not_to_have_js_property("naturalWidth", 0)
    assert_accessible(page)
    title = page.locator("[part=title]").nth(2).inner_text()

    page.locator("[part=link]").nth(2).click()
    expect(page.locator("#product h1")).to_have_text(title)
    expect(heading(page, "You may also like")).to_be_visible()
    expect(page.locator("endcap-row[state]")).to_have_count(2)
    shown = page.locator("[part=title]").all_inner_texts()
    assert len(set(shown)) == len(shown) >= 6
    assert_accessible(page)
    page.locator("header .logo").click()
    expect(heading(page, "Picked for you")).to_be_visible()
    expect(heading(page, f"Because you viewed {title}")).to_be_visible()


def test_a_cart_becomes_an_order_on_a_phone(demo, page, assert_accessible):
    page.set_viewport_size({"width": 375, "height": 740})
    page.goto(f"{demo.url}/product?id=P0002")
    page.get_by_role("button", name="Add to cart").click()
    page.get_by_role("link", name="View your cart").click()
    page.get_by_role("spinbutton").fill("3")
    page.keyboard.press("Tab")

    price = demo.shop.engine.shelf.value("price", demo.shop.engine.shelf.find("P0002"))
    expect(page.locator("#total")).to_have_text(f"£{3 * price:.2f}")
    expect(heading(page, "Goes well with your cart")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert_accessible(page)
    page.get_by_role("button", name="Place a pretend order").click()
    expect(page.get_by_text("Thank you")).to_be_visible()
    expect(page.locator("#count")).to_have_text("0")
    orders = demo.shop.store.events().filter(
        event="purchase", visitor_id=page.evaluate("endcap.shopper().visitor_id")
    )
    assert orders.select("item_id", "quantity", "simulated").rows() == [("P0002", 3, True)]


def test_the_banner_decides_what_is_remembered(demo, page, assert_accessible):
    page.goto(demo.url)
    page.evaluate("localStorage.clear(); localStorage['endcap-demo-consent'] = ''")
    page.get_by_role("button", name="Cookies").click()
    assert_accessible(page)
    page.get_by_role("button", name="Refuse").click()
    page.goto(f"{demo.url}/product?id=P0002")
    page.get_by_role("button", name="Add to cart").click()
    page.get_by_role("link", name="View your cart").click()
    page.get_by_role("button", name="Place a pretend order").click()
    expect(page.get_by_text("Thank you")).to_be_visible()
    assert page.evaluate("endcap.shopper()") == {}

    page.get_by_role("contentinfo").get_by_role("link", name="Your privacy").click()
    expect(page.get_by_role("checkbox")).to_be_checked()
    expect(page.get_by_role("button", name="Accept")).to_be_hidden()
    assert_accessible(page)


def test_two_tabs_share_a_cart_and_too_many_are_refused(demo, page):
    def add(tab, item):
        tab.goto(f"{demo.url}/product?id={item}")
        tab.get_by_role("button", name="Add to cart").click()
        expect(tab.get_by_text("Added.")).to_be_visible()

    add(page, "P0002")
    page.goto(f"{demo.url}/cart")
    quantities = page.get_by_role("spinbutton")
    expect(quantities).to_have_count(1)
    add(page.context.new_page(), "P0003")
    expect(quantities).to_have_count(2)

    quantities.first.fill("150")
    page.get_by_role("button", name="Place a pretend order").click()
    expect(quantities.first).to_be_focused()
    quantities.first.fill("15")
    page.get_by_role("button", name="Place a pretend order").click()
    expect(page.get_by_text("Thank you")).to_be_visible()
    visitor = page.evaluate("endcap.shopper().visitor_id")
    ordered = demo.shop.store.events().filter(event="purchase", visitor_id=visitor)
    assert sorted(ordered.select("item_id", "quantity").rows()) == [("P0002", 15), ("P0003", 1)]


def test_search_categories_and_what_is_missing(demo, page, assert_accessible):
    page.goto(f"{demo.url}/product?id=nothing")
    expect(heading(page, "not on sale")).to_be_visible()
    page.get_by_role("searchbox").fill("teapot")
    page.keyboard.press("Enter")
    expect(page.locator(".listing [part=title]").first).to_contain_text("Teapot")
    assert_accessible(page)

    page.get_by_role("searchbox").fill('"><zzq>')
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    expect(page.locator("h1")).to_contain_text('"><zzq>')
    page.get_by_role("navigation").get_by_role("link", name="Tea & Coffee").click()
    expect(page.locator("[part=title]").first).to_contain_text(re.compile("Tea|Coffee|Mug|Kettle"))


def test_picks_shape_the_home_page(demo, page, assert_accessible):
    page.goto(f"{demo.url}/picks")
    tile = page.locator(".tiles label").nth(1)
    tile.click()
    title = tile.inner_text().strip()
    assert_accessible(page)

    page.get_by_role("button", name="Show my shop").click()
    expect(heading(page, "Picked for you")).to_be_visible()
    expect(page.locator("[part=reason]").first).to_contain_text(title)


def test_switching_shoppers_mixes_no_histories(demo, page, assert_accessible):
    sample = demo.samples[1]
    page.goto(f"{demo.url}/product?id=P0002")
    expect(heading(page, "You may also like")).to_be_visible()
    first_visitor = page.evaluate("endcap.shopper().visitor_id")
    page.get_by_text("Shopping as").click()
    assert_accessible(page)

    page.get_by_role("button", name=sample.taste).click()
    expect(heading(page, "Because you bought")).to_be_visible()
    assert page.evaluate("endcap.shopper().visitor_id") != first_visitor
    page.get_by_text("Shopping as").click()
    page.get_by_role("button", name="A new visitor").click()
    expect(heading(page, "Popular in the shop")).to_be_visible()


def test_a_promotion_is_tested_on_simulated_shoppers_and_promoted(demo, page, assert_accessible):
    page.request.post(f"{demo.url}/console/sign-in", form={"key": demo.keys.current("secret")})
    page.goto(f"{demo.url}/console/rules/edit")
    page.get_by_label("Name", exact=True).fill("Tea & coffee")
    page.get_by_role("group", name="Build a condition").get_by_label("Value").fill(
        "Tea & Coffee"
    )  # and no Add
    expect(page.locator("#tried")).to_contain_text("of 200 products match")
    page.get_by_role("button", name="Test it first").click()
    expect(page.get_by_label("In which list")).to_contain_text(f"in use by “{traffic.EXPERIMENT}”")
    page.get_by_role("button", name="Start the experiment").click()
    expect(page.locator(".verdict")).to_contain_text("Too early to tell")
    assert not page.get_by_role("button", name="Promote").count()
    assert_accessible(page)
    page.get_by_role("button", name="Simulate two weeks").click()
    expect(page.get_by_text("A made-up lift of 40%")).to_be_visible()
    expect(page.get_by_text("Simulated shoppers are arriving")).to_be_hidden(timeout=120_000)
    expect(page.locator(".verdict")).to_contain_text("Simulated:")
    lists = demo.shop.store.served().filter(pl.col("simulated"), experiment=traffic.EXPERIMENT)
    assert set(lists["variant"]) == {"control", "Varied"}
    assert (demo.shop.folder.path / "simulated").exists()

    off = {"name": "Tea & coffee", "action": "boost", "where": "category = 'Tea & Coffee'", "enabled": False}
    assert demo.shop.rules.get("Tea & coffee").body == off
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Promote").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Promoted")
    assert demo.shop.rules.get("Tea & coffee").body == off | {"enabled": True, "placements": ["home"]}
    assert demo.shop.rules.undo("Tea & coffee").body == off


def test_the_made_up_shop_has_trends_and_a_recent_history(tmp_path):
    orders, products, _ = write_export(tmp_path)
    data = endcap.read(orders, items=products)
    assert 0 <= (time.time() - data.end) / 86_400 - 14 <= 1
    crazes = pl.read_csv(orders, infer_schema=False).filter(pl.col("order_id").str.starts_with("R"))[
        "item_id"
    ]
    trending = endcap.train(data, "popular", backtest=False).recommend(placement="trending").item_ids
    assert len(set(trending) & set(crazes)) >= 5


def test_every_kind_has_its_own_drawing_in_every_colour(demo):
    drawn = {pictures._drawn(kind.noun.replace(" ", "-"), colour) for kind in KINDS for colour in COLOURS}

    assert len(drawn) == len(KINDS) * len(COLOURS)
    assert all(ElementTree.fromstring(each).tag.endswith("svg") for each in drawn)
    assert httpx.get(f"{demo.url}/pictures/mug/plaid.svg").status_code == 404


def test_a_shop_with_no_catalogue_has_sample_shoppers_too(synthetic, tmp_path):
    with Shop.train(tmp_path / "shop", synthetic.events, model="cooccurrence") as shop:
        samples = make_samples(shop)

        assert len({each.taste for each in samples}) > 1
        assert not shop.recommend(samples[0].id).fallback


def test_a_real_shop_is_shown_but_never_written_to(plain_shop, tmp_path, page, database_url, monkeypatch):
    if database_url:
        monkeypatch.setenv("ENDCAP_DATABASE_URL", database_url)
    folder = shutil.copytree(plain_shop, tmp_path / "shop")
    with Shop(folder) as shop:
        shop.update_items([{"item_id": "P0002", "title": "Renamed since training"}])
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "endcap", "demo", folder, "--port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(scratch)}
    ) as run:
        try:
            url = next(line.split()[-1] for line in run.stderr if "Storefront" in line)
            page.goto(f"{url}product?id=P0002", timeout=90_000)
            expect(page.locator("#product h1")).to_have_text("Renamed since training")
            page.get_by_role("button", name="Add to cart").click()
            expect(page.get_by_text("Added.")).to_be_visible()
        finally:
            run.send_signal(signal.SIGTERM)
            run.communicate()

    with Shop(folder) as shop:
        assert shop.store.events().height == shop.store.served().height == 0
    assert not (folder / "simulated").exists()
    assert not list(scratch.iterdir())
