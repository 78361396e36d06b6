import pytest

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect

JACKET = {"group_id": "jacket", "title": "Waxed jacket", "price": 80}


def test_a_merchandiser_finds_out_why_a_product_is_not_on_sale(console, page, assert_accessible):
    console.shop.update_items(
        [
            {"item_id": "jacket-m", "size": "M", "stock": 0, **JACKET},
            {"item_id": "jacket-l", "size": "L", "stock": 0, **JACKET},
            {"item_id": "jacket", "market": "de", "title": "Wachsjacke", "price": 95, "currency": "EUR"},
        ]
    )
    console.open(page, "products")
    page.get_by_role("link", name="Sold out").click()
    page.get_by_role("searchbox").fill("waxed")
    page.get_by_role("button", name="Find").click()
    assert_accessible(page)
    page.get_by_role("link", name="Waxed jacket").click()

    expect(page.locator(".alert")).to_have_text("It is sold out.")
    expect(page.get_by_text("No shopper's list has held it.")).to_be_visible()
    expect(page.get_by_role("group", name="Variants").get_by_text("Sold out")).to_have_count(2)
    expect(page.get_by_role("group", name="Markets")).to_contain_text("95.00 EUR")
    stored = page.get_by_role("group", name="What is stored")
    expect(stored.get_by_role("row").filter(has_text="Wachsjacke")).to_contain_text("API")
    assert_accessible(page)


def test_the_page_says_where_a_product_is_shown_and_which_rules_act_on_it(console, page):
    shop = console.shop
    shop.rules.save(
        "Feature it", {"action": "pin", "items": ["P0007"], "position": 2, "placements": ["home"]}
    )
    for _ in range(3):
        shop.respond("C0001")
    shop.respond("C0001", exclude=["P0007"])
    shop.flush()
    console.open(page, "products/view?id=P0007")

    shown = page.get_by_role("group", name="Where it was shown")
    expect(shown.get_by_role("cell")).to_have_text(["3", "75.0%", "2.0"])
    expect(page.get_by_role("group", name="Rules that act on it")).to_contain_text("Feature it")


def test_an_unknown_product_gets_a_hint(console, page):
    console.open(page, "products/view?id=P00001")

    expect(page.get_by_text("There is no product 'P00001'.")).to_be_visible()
