import re

import pytest

from endcap.console.web.templating import money

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.mark.parametrize(
    ("amount", "currency", "written"),
    [
        (32.8, "GBP", "£32.80"),
        (-1234.5, "USD", "-$1,234.50"),
        (32.8, "SEK", "32.80 SEK"),
        (3280, "JPY", "3,280 JPY"),
        (-0.001, "", "0.00"),
    ],
)
def test_money_has_its_currency_and_decimals(amount, currency, written):
    assert money(amount, currency) == written


def test_install_asks_for_what_it_lacks_and_its_snippet_works(console, page, assert_accessible):
    console.open(page, "install")
    expect(page.locator("[part=card]")).to_have_count(4)
    expect(page.get_by_text("Needed")).to_have_count(2)
    assert_accessible(page)

    page.get_by_label("Currency").fill("eur")
    page.get_by_label("Address of a product's page").fill("https://shop.example/p/")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Write {id}")
    page.get_by_label("Address of a product's page").fill('https://shop.example/p/{id}?a="b"')
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Needed")).to_have_count(0)
    expect(page.locator("[part=price]").first).to_have_text(re.compile(r"€\d+\.\d\d"))
    expect(page.locator("[part=link]").first).to_have_attribute(
        "href", re.compile(r"^https://shop.example/p/P\d+")
    )
    assert console.shop.store.served().is_empty()

    snippet = page.locator("#widget").inner_text()
    html = f"<!doctype html>{snippet}<script>endcap.consent(true)</script>"
    page.route("**/pasted", lambda route: route.fulfill(body=html, content_type="text/html"))
    page.goto(f"{console.url}/pasted")
    expect(page.locator("[part=price]").first).to_contain_text("€")
    assert page.evaluate("endcap.shopper().visitor_id")
    console.open(page, "preview")
    expect(page.locator(".facts b").first).to_contain_text("€")
