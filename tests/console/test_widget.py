import re
import shutil
from html import escape
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from endcap.console.app import make_app
from endcap.service.settings import ServiceSettings

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect

# Shoppers use every browser.
in_firefox_too = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)

MARKUP = "<img src=x onerror=alert(1)> & <b>mug</b>"
ROW = '<endcap-row placement="similar" item="P0001" n="4" heading="More"></endcap-row>'
HOME = '<endcap-row page="home"></endcap-row>'
DOCS = (Path(__file__).parents[2] / "docs" / "getting-started.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def site(plain_shop, serving, tmp_path_factory):
    """A shop's own pages, on another origin than the service, under a strict policy."""
    folder = shutil.copytree(plain_shop, tmp_path_factory.mktemp("widget") / "shop")
    pages, site = FastAPI(), SimpleNamespace()

    @pages.get("/{anything:path}")
    def any_page():
        policy = f"default-src 'self'; script-src {site.api}; connect-src {site.api}"
        head = '<!doctype html><html lang="en"><title>Shop</title>'
        return HTMLResponse(
            f"{head}<main><h1>Shop</h1>{site.html}</main>", headers={"Content-Security-Policy": policy}
        )

    with serving(pages) as site.url:
        app = make_app(folder, ServiceSettings(cors_origins=[site.url]))
        with serving(app) as site.api:
            site.shop, site.keys = app.state.service.shop, app.state.service.keys
            yield site


@pytest.fixture
def show(site, page):
    def show(body=ROW, attributes=""):
        key = site.keys.current("public")
        site.html = f'<script src="{site.api}/widget.js" data-key="{key}" {attributes} defer></script>{body}'
        page.goto(site.url)
        page.wait_for_selector("endcap-row[state]", state="attached")

    return show


def stored(site, page, kind):
    """This browser's events of one kind, once it has sent one."""
    visitor = page.evaluate("endcap.shopper().visitor_id")
    for _ in range(200):
        if found := site.shop.store.events().filter(visitor_id=visitor, event=kind).to_dicts():
            return found
        page.wait_for_timeout(100)
    pytest.fail(f"No {kind} arrived.")


def test_the_script_is_small_and_needs_no_key(site):
    answer = httpx.get(f"{site.api}/widget.js")

    assert answer.headers["content-type"].startswith("text/javascript")
    assert 1000 < len(answer.content) < 10_000
    assert httpx.get(f"{site.api}/cart").status_code == 404  # only the demo has a storefront


def test_cards_tell_the_public_nothing_private(site):
    site.shop.update_items([{"item_id": "draft", "title": "Secret launch", "available": False}])

    def cards(key):
        headers = {"Authorization": f"Bearer {site.keys.current(key)}"}
        body = {"item_ids": ["P0001", "draft", "unknown"]}
        return httpx.post(f"{site.api}/v1/products", json=body, headers=headers).json()["items"]

    (card,) = cards("public")
    assert card["price"] > 0
    assert not {"cost", "stock"} & card.keys()
    assert [each["item_id"] for each in cards("secret")] == ["P0001", "draft"]


@in_firefox_too
def test_a_row_reports_what_is_seen_and_clicked(site, page, show, assert_accessible):
    with page.expect_response("**/v1/recommend") as asked:
        show(attributes='data-consent="true" data-link="/p/{id}" data-currency="EUR"')
    answer = asked.value.json()
    page.evaluate("document.body.style.cssText = 'font-family: cursive; color: rgb(20, 0, 90)'")

    expect(page.locator("[part=title]")).to_have_text([item["title"] for item in answer["items"]])
    expect(page.locator("[part=reason]").first).to_have_text(answer["items"][0]["reason"]["text"])
    expect(page.locator("[part=price]").first).to_have_text(re.compile(r"€\d+\.\d\d"))
    expect(page.locator("[part=title]").first).to_have_css("font-family", "cursive")
    expect(page.locator("[part=title]").first).to_have_css("color", "rgb(20, 0, 90)")
    assert_accessible(page)
    seen = stored(site, page, "impression")
    assert sorted(each["item_id"] for each in seen) == sorted(item["item_id"] for item in answer["items"])

    second = answer["items"][1]["item_id"]
    page.get_by_role("link").nth(1).click()
    page.wait_for_url(f"**/p/{second}")
    (click,) = stored(site, page, "click")
    assert click["item_id"] == second
    assert click["recommendation_id"] == seen[0]["recommendation_id"] == answer["recommendation_id"]


def test_a_mailings_link_reports_its_click(site, page, show):
    show(attributes='data-consent="true"')
    mailed = site.shop.respond(n=1)
    item = mailed["items"][0]["item_id"]
    page.goto(f"{site.url}/?endcap_list={mailed['recommendation_id']}&endcap_item={item}")

    (click,) = stored(site, page, "click")
    assert (click["item_id"], click["recommendation_id"]) == (item, mailed["recommendation_id"])


def test_nothing_is_stored_or_reported_before_consent(site, page, show):
    sent = []
    page.on(
        "request", lambda request: request.method == "POST" and sent.append(request.url + request.post_data)
    )
    show('<endcap-event type="view" item="P0001"></endcap-event>' + ROW)

    assert sent
    assert not [each for each in sent if "visitor_id" in each or "/events" in each]
    assert page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]") == [0, 0, ""]
    page.evaluate("endcap.consent(true)")
    assert stored(site, page, "view")[0]["item_id"] == "P0001"
    page.evaluate("endcap.consent(false)")
    assert page.evaluate("[localStorage.length, endcap.shopper()]") == [0, {}]


def titles_of(page):
    return page.locator("[part=title]")


def dismiss_first(page):
    title = titles_of(page).first.inner_text()
    page.get_by_role("button", name=f"Not interested: {title}", exact=True).first.press("Enter")
    return title


def signed(site, customer):
    return f'data-user="{customer}" data-token="{site.keys.sign(customer)}"'


@in_firefox_too
def test_a_refusal_reloads_the_rows_and_drops_what_follows(site, page, show):
    show(f'<endcap-event type="view" item="P0007"></endcap-event>{HOME}', 'data-consent="true"')
    expect(page.get_by_role("heading", name="Picked for you")).to_be_visible()

    page.evaluate("endcap.consent(false); endcap.track('cart', {item_id: 'P0008'})")
    expect(page.get_by_role("heading", name="Popular in the shop")).to_be_visible()
    page.evaluate("endcap.consent(true); endcap.track('cart', {item_id: 'P0009'})")
    assert [each["item_id"] for each in stored(site, page, "cart")] == ["P0009"]


def test_a_signed_customer_who_refuses_cookies_gets_no_personal_rows(site, page, show):
    show(HOME, signed(site, site.shop.engine.data.users[1]))
    expect(page.get_by_role("heading", name="Picked for you")).to_be_visible()

    page.evaluate("endcap.consent(false)")
    expect(page.get_by_role("heading", name="Popular in the shop")).to_be_visible()
    page.evaluate("endcap.consent(true)")
    expect(page.get_by_role("heading", name="Picked for you")).to_be_visible()


@in_firefox_too
@pytest.mark.parametrize("attributes", ['data-consent="true"', ""], ids=["with consent", "without"])
def test_not_interested_clears_every_row_lasts_and_can_be_undone(page, show, attributes, assert_accessible):
    show(ROW + ROW, attributes)
    expect(titles_of(page)).to_have_count(8)
    unwanted = dismiss_first(page)
    expect(titles_of(page)).to_have_count(6)
    expect(page.get_by_role("button", name=f"Undo: {unwanted}").first).to_be_focused()
    assert_accessible(page)

    page.keyboard.press("Enter")
    expect(titles_of(page)).to_have_count(8)
    show(ROW, attributes)
    assert dismiss_first(page) == unwanted
    expect(titles_of(page)).to_have_count(3)
    show(ROW, attributes)
    expect(titles_of(page)).to_have_count(4)
    assert unwanted not in titles_of(page).all_inner_texts()


def test_a_visitors_dismissal_outlasts_an_outage_and_then_reaches_the_service(site, page, show):
    show(attributes='data-consent="true"')
    page.route("**/v1/*", lambda route: route.abort())
    unwanted = dismiss_first(page)
    expect(titles_of(page)).to_have_count(3)

    page.unroute("**/v1/*")
    with page.expect_response("**/v1/controls"):
        show()
    visitor = page.evaluate("endcap.shopper().visitor_id")
    assert unwanted not in titles_of(page).all_inner_texts()
    assert unwanted not in [each.title for each in site.shop.recommend(visitor=visitor, item="P0001")]


def test_a_customer_is_told_when_a_dismissal_was_not_saved(site, page, show):
    show(attributes=signed(site, site.shop.engine.data.users[2]))
    page.route("**/v1/*", lambda route: route.abort())
    dismiss_first(page)

    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    expect(titles_of(page)).to_have_count(4)


def test_listings_and_searches_stay_whole(site, page, show):
    show()
    unwanted = dismiss_first(page)
    expect(titles_of(page)).to_have_count(3)
    show(f'<endcap-row query="{escape(unwanted)}"></endcap-row>')
    expect(titles_of(page).first).to_have_text(unwanted)

    show('<endcap-row placement="rank" filter="price > 0" n="70" layout="grid"></endcap-row>')
    more, total = (
        page.get_by_role("button", name="Show more"),
        site.shop.recommend(placement="rank", filter="price > 0").total,
    )
    for shown in range(70, total, 70):
        expect(titles_of(page)).to_have_count(shown)
        more.click()
    expect(titles_of(page)).to_have_count(total)
    expect(more).to_be_hidden()
    assert unwanted in titles_of(page).all_inner_texts()


@in_firefox_too
@pytest.mark.parametrize("who", ["customer", "visitor"])
def test_the_controls_opt_out_and_in_and_undo_a_dismissal(site, page, show, who, assert_accessible):
    attributes = signed(site, site.shop.engine.data.users[3]) if who == "customer" else 'data-consent="true"'
    body = f'<endcap-event type="view" item="P0007"></endcap-event><endcap-controls></endcap-controls>{HOME}'
    own, switch = page.get_by_role("heading", name="Picked for you"), page.get_by_role("checkbox")
    show(body, attributes)
    expect(own).to_be_visible()
    unwanted = dismiss_first(page)
    expect(page.locator("[part=entry]")).to_contain_text(unwanted)
    assert_accessible(page)

    switch.uncheck()
    expect(own).to_have_count(0)
    show(body, attributes)
    expect(switch).to_be_enabled()
    expect(switch).not_to_be_checked()
    expect(own).to_have_count(0)

    switch.check()
    expect(page.get_by_role("status")).to_have_text("Saved.")
    page.get_by_role("button", name=f"Show again: {unwanted}").click()
    expect(page.locator("[part=entry]")).to_have_count(0)
    show(body, attributes)
    expect(own).to_be_visible()
    assert page.evaluate("endcap.controls()") == {
        "opted_out": False,
        "dismissed": {"items": [], "brands": [], "categories": []},
    }


def test_a_visitor_id_neither_reveals_nor_reverses_a_customers_choices(site, page, show):
    attributes = signed(site, site.shop.engine.data.users[4])
    show('<endcap-event type="view" item="P0007"></endcap-event>' + ROW, f'{attributes} data-consent="true"')
    page.evaluate("endcap.dismiss('P0009').then(endcap.optOut)")

    show()  # signed out, in the same browser
    assert page.evaluate("endcap.controls()")["dismissed"]["items"] == []
    page.evaluate("endcap.restore('P0009').then(endcap.optIn)")
    show(attributes=attributes)
    held = page.evaluate("endcap.controls()")
    assert (held["opted_out"], held["dismissed"]["items"]) == (True, ["P0009"])


@in_firefox_too
def test_a_focused_card_is_wholly_in_view_on_a_phone(page, show):
    page.set_viewport_size({"width": 390, "height": 740})
    show(attributes='data-link="/p/{id}"')

    for card in page.locator("[part=card]").all():
        page.keyboard.press("Tab")
        expect(card).to_be_in_viewport(ratio=0.98)
        page.keyboard.press("Tab")


@in_firefox_too
def test_text_stays_text_and_an_address_is_never_a_script(site, page, show):
    odd = {"item_id": "odd", "title": MARKUP, "url": " JavaScript:alert(1)", "image_url": "data:text/html,x"}
    site.shop.update_items([odd, {"item_id": "P0003", "url": "/products/mug"}])
    site.shop.rules.save("odd", {"action": "pin", "items": ["odd"], "placements": ["trending"]})
    paid = {"action": "sponsored", "items": ["P0003"], "positions": [2], "placements": ["trending"]}
    site.shop.rules.save("paid", paid)
    show('<endcap-row placement="trending" n="4"></endcap-row>')
    first, second = page.locator("[part=card]").all()[:2]

    expect(first.locator("[part=title]")).to_have_text(MARKUP)
    expect(first.locator("img, b, [href]")).to_have_count(0)
    expect(second.locator("[part=sponsored]")).to_have_text("Sponsored")
    expect(second.get_by_role("link")).to_have_attribute("href", f"{site.url}/products/mug")


def test_a_signed_customer_gets_their_own_rows_and_an_expired_one_a_visitors(site, page, show):
    exec(re.search(r"```python\n(.*?)```", DOCS, re.S)[1], example := {})
    body = HOME
    own = page.get_by_role("heading", name="Picked for you")
    customer = site.shop.engine.data.users[0]

    show(body, example["customer_attributes"](site.keys.current("signing"), customer))
    expect(own).to_be_visible()
    show(body, f'data-user="{customer}" data-token="{site.keys.sign(customer, -5)}"')
    expect(page.get_by_role("heading", name="Popular in the shop")).to_be_visible()
    expect(own).to_have_count(0)


def test_the_page_is_intact_when_the_service_is_down(page, show):
    page.route("**/v1/*", lambda route: route.abort())
    show(ROW + '<endcap-row item="P0002"><p>Our own picks</p></endcap-row>', 'data-consent="true"')
    page.evaluate("endcap.track('view', {item_id: 'P0001'})")

    expect(page.locator("endcap-row[state=failed]")).to_have_count(2)
    assert page.locator("endcap-row").first.bounding_box()["height"] == 0
    expect(page.get_by_text("Our own picks")).to_be_visible()
