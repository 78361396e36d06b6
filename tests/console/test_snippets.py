"""The script of the manual's Shopify snippet, in a page that stands in for a theme."""

import re
from pathlib import Path

import pytest

SNIPPET = (Path(__file__).parents[2] / "docs" / "snippets" / "shopify.liquid").read_text(encoding="utf-8")

THEME = """
<form action="/cart/add"><input name="id" value="11"><button>Add</button></form>
<form action="/cart/add"><input name="id" value="99"><button>Quick add</button></form>
<script>
  window.tracked = [];
  window.endcap = { track: (event, fields) => tracked.push([event, fields.item_id]) };
  window.Shopify = { loadFeatures() {} };
  addEventListener("submit", (event) => event.preventDefault());
</script>
"""


@pytest.mark.slow
def test_shopify_reports_every_product_that_is_added_to_the_cart(page):
    script = re.search(r'<script id="endcap-page".*?">\n(.*?)</script>', SNIPPET, re.DOTALL)[1]
    page.set_content(
        f'{THEME}<script id="endcap-page" data-handle="mug" data-variants="11,12">{script}</script>'
    )
    page.evaluate("dispatchEvent(new Event('endcap-ready'))")

    page.get_by_role("button", name="Add", exact=True).click()
    page.get_by_role("button", name="Quick add").click()

    assert page.evaluate("tracked") == [["cart", "mug"], ["cart", "99"]]
