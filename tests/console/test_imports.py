"""Later imports into a shop that is serving."""

import re

import pytest

from endcap import Shop

expect = pytest.importorskip("playwright.sync_api").expect

pytestmark = pytest.mark.slow

HEADER = "Order,Customer,Product id,Date,Quantity\n"
ORDERS = [
    f"{n},c{n % 10},p{(n + step) % 12},2026-01-{1 + n % 28:02},1\n" for n in range(60) for step in (0, 1)
]
JARGON = re.compile(r"--[a-z]|`|\b[a-z]+_[a-z]+\b|endcap\.toml|\bsetting\b|Error\b|/uploads/")


def stock_list(sold_out):
    return "id,title,stock\n" + "".join(f"p{n},Thing {n},{0 if n < sold_out else 5}\n" for n in range(12))


@pytest.fixture
def console(console_of, tmp_path):
    (tmp_path / "first.csv").write_text(HEADER + "".join(ORDERS))
    (tmp_path / "range.csv").write_text(stock_list(sold_out=3))
    Shop.train(
        tmp_path / "shop", tmp_path / "first.csv", tmp_path / "range.csv", model="cooccurrence"
    ).close()
    with console_of(tmp_path / "shop") as served:
        yield served


def upload(page, label, name, text):
    if not page.get_by_role("button", name="Upload and check").is_visible():
        page.get_by_text("Add a file").click()
    page.get_by_label(label, exact=True).set_input_files(
        {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    )
    page.get_by_role("button", name="Upload and check").click()
    expect(page.get_by_role("button", name=f"Remove {name}")).to_be_visible()


def assert_plain(page):
    assert not JARGON.findall(" ".join(page.locator("main :is(p, label, h2, td)").all_text_contents()))


def test_a_later_import_shows_the_whole_shop_and_can_be_undone(console, page, assert_accessible):
    console.open(page, "start")
    expect(page.get_by_role("row", name="first.csv")).to_contain_text("120 new")
    expect(page.get_by_role("button", name="Undo")).to_have_count(0)

    upload(page, "Orders", "february.csv", HEADER + "".join(ORDERS[-4:]) + "60,newcomer,p5,2026-02-01,1\n")
    expect(page.locator(".tile").first).to_contain_text("121")
    expect(page.locator("main")).to_contain_text("9 can be recommended")
    expect(page.locator("main")).to_contain_text("1 new row, 0 new products and 1 new customer")
    expect(page.locator("main")).to_contain_text("The shop has 4 rows already")

    upload(page, "Products", "stock.csv", stock_list(sold_out=10))
    expect(page.locator("main")).to_contain_text("2 can be recommended")
    expect(page.locator("main")).to_contain_text("7 products that could be recommended")
    expect(page.get_by_label("Import it even so")).to_be_visible()
    assert_accessible(page)
    assert_plain(page)
    page.get_by_role("button", name="Remove stock.csv").click()
    expect(page.locator("main")).to_contain_text("9 can be recommended")

    page.get_by_label("Replace the history").check()
    page.get_by_role("button", name="Train on this export").click()
    expect(page.locator(".notice")).to_contain_text("Check it, and then train")
    expect(page.locator(".tile .big").first).to_have_text("5")
    page.get_by_label("Replace the history").uncheck()
    page.get_by_role("button", name="Read again").click()
    page.get_by_role("button", name="Train on this export").click(timeout=120_000)
    expect(page.get_by_role("heading", name="Your recommendations are ready")).to_be_visible(timeout=300_000)
    assert console.shop.history.events().collect().height == 121
    assert console.shop.settings.model == "cooccurrence"

    console.open(page, "start")
    assert_accessible(page)
    assert_plain(page)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Undo import 2").click(timeout=120_000)
    expect(page.get_by_role("row", name="february.csv")).to_contain_text("Undone", timeout=120_000)
    assert console.shop.history.events().collect().height == 120


def test_unlikely_corrections_are_questioned_and_codes_are_asked_about(console, page):
    console.open(page, "start")
    upload(
        page,
        "Orders",
        "till.csv",
        HEADER[:-1] + ",Status\n70,c1,p5,2026-02-01,2,3\n71,c2,p6,2026-02-02,1,7\n",
    )
    expect(page.locator("main")).to_contain_text("2 new rows")
    page.get_by_label("Status “3” means").select_option(label="The order stands")
    page.get_by_label("Status “7” means").select_option(label="Cancelled or refunded")
    page.get_by_role("button", name="Read again").click()
    expect(page.locator("main")).to_contain_text("1 new row,")
    expect(page.get_by_text("Check these before you train")).to_have_count(0)

    page.get_by_label("Orders: Customer").select_option("Product id")
    page.get_by_role("button", name="Train on this export").click()
    expect(page.locator("main")).to_contain_text("'Product id' is read as both the customer and the product")
    page.get_by_label("Orders: Customer").select_option("Customer")
    page.get_by_label("Orders: Date", exact=True).select_option("Quantity")
    page.get_by_role("button", name="Read again").click()
    expect(page.locator("main")).to_contain_text("'Quantity' is read as both the date and the quantity")
    assert_plain(page)

    upload(page, "Orders", "broken.json", '[{"order": 1, ')
    expect(page.get_by_role("alert")).to_have_text(
        re.compile(r"broken.json is not valid JSON. Fix it, or export it again.\s*$")
    )
