import polars as pl
import pytest

from endcap import Shop
from endcap.console.views.customers import customer, find_customers
from endcap.console.web.sessions import ticket_path
from endcap.shop.privacy.erasure import erase

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = '<img src=x onerror=alert(1)> "it\'s" {{ 7*7 }}'


def titles(answer):
    return [each.title for each in answer]


def test_a_customers_lists_are_the_shops_own(console, page, assert_accessible):
    shop = console.shop
    shop.record([{"event": "view", "user_id": "C0157", "item_id": "P0001"}])
    page.goto(console.url + ticket_path(console.service.keys))
    page.get_by_role("link", name="Preview").click()
    page.wait_for_url("**/preview")
    page.keyboard.press("/")
    page.keyboard.type("c0157")
    expect(page.locator(".menu")).to_contain_text("Customer C0157")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    answer = shop.recommend("C0157", n=12)
    expect(page.locator(".history li").first).to_contain_text("Chamomile Tea")
    expect(page.locator(".product .name")).to_have_text(titles(answer))
    expect(page.locator(".reason")).to_have_text([each.reason.text for each in answer])
    assert_accessible(page)

    page.get_by_label("Find a customer or a product").fill("tea thistle chamomile")
    page.locator(".menu").get_by_role("link", name="to the cart").first.click()
    expect(page.get_by_role("heading", name="Cart")).to_be_visible()
    in_cart = page.locator("#scene [name=cart]").input_value()
    expect(page.locator(".product .name")).to_have_text(titles(shop.recommend("C0157", cart=[in_cart], n=12)))

    page.get_by_label("Placement").get_by_role("link", name="Search").click()
    page.get_by_label("What the shopper types").fill("mug")
    page.keyboard.press("Enter")
    expect(page.locator(".product .name").first).to_contain_text("Mug")


def test_a_list_reacts_to_views_that_are_added_to_the_visit(console, page, assert_accessible):
    shop, names = console.shop, page.locator(".product .name")
    console.open(page, "preview?user=C0003")
    before = names.all_inner_texts()
    page.get_by_role("searchbox", name="Add a view").fill("P0001")
    page.locator(".menu .line").first.click()

    expect(names).to_have_text(titles(shop.recommend("C0003", viewed=["P0001"], n=12)))
    assert names.all_inner_texts() != before
    assert_accessible(page)
    page.get_by_role("link", name="Recently viewed").click()
    expect(names.first).to_contain_text("Chamomile Tea")
    page.get_by_role("link", name="Listing").click()
    whole_shop = shop.recommend("C0003", placement="rank", filter="price > 0", viewed=["P0001"], n=12)
    expect(names).to_have_text(titles(whole_shop))
    page.get_by_label("The page's category").fill("Tea & Coffee")
    page.keyboard.press("Enter")
    listing = shop.recommend(
        "C0003", placement="rank", filter="category = 'Tea & Coffee'", viewed=["P0001"], n=12
    )
    expect(names).to_have_text(titles(listing))
    assert len(listing) == 12


def test_block_ask_why_not_and_undo(console, page, assert_accessible):
    first = console.shop.recommend("C0002", n=12)[0]
    console.open(page, "preview?user=C0002")
    page.get_by_role("button", name="Why this").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("Shown at position 1")
    assert_accessible(page)
    page.get_by_role("dialog").get_by_role("button", name="Block").click()
    page.get_by_role("button", name="Block it").click()
    expect(page.locator(".notice")).to_contain_text("Blocked")
    assert first.item_id not in console.shop.recommend("C0002", n=200).item_ids

    page.get_by_label("Why not that?").fill(first.item_id)
    page.locator(".menu button").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("blocks it")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".product .name").first).to_have_text(first.title)


def test_a_pin_holds_only_beside_its_product_and_a_clash_keeps_the_form(console, page):
    shop = console.shop
    elsewhere, last = shop.recommend(item="P0002", n=12).item_ids, shop.recommend(item="P0001", n=12)[-1]
    console.open(page, "preview?item=P0001&placement=similar")
    page.get_by_role("button", name="Pin").last.click()
    page.get_by_label("Position").fill("2")
    page.get_by_role("button", name="Pin it").click()
    expect(page.locator(".product").nth(1)).to_contain_text("Placed by a rule")
    assert shop.recommend(item="P0001")[1].item_id == last.item_id
    assert shop.recommend(item="P0002", n=12).item_ids == elsewhere

    shop.rules.save(
        "ninth", {"action": "pin", "items": [last.item_id], "position": 9, "placements": ["trending"]}
    )
    console.open(page, "preview?placement=trending")
    page.get_by_role("button", name="Pin").first.click()
    page.get_by_label("Position").fill("9")
    page.get_by_role("button", name="Pin it").click()
    expect(page.get_by_role("alert")).to_contain_text("both pin position 9")
    expect(page.get_by_label("Position")).to_have_value("9")


def test_a_products_text_is_text_and_its_address_no_script(console, page):
    shop, name = console.shop, "<b>'\"&/?#"
    script = "javascript:alert(1)"
    shop.update_items(
        [
            {
                "item_id": name,
                "title": MARKUP,
                "category": MARKUP,
                "price": 1,
                "url": script,
                "image_url": script,
            },
            {"item_id": "P0005", "image_url": "/console/static/icon.svg", "url": "https://shop.example/p5"},
        ]
    )
    shop.rules.save(
        MARKUP,
        {"action": "collection", "items": [name, "P0005"], "placements": ["discover"], "reason": MARKUP},
        MARKUP,
    )
    shop.record([{"event": "view", "user_id": "C0003", "item_id": name}])
    for path in ("preview?user=C0003", "rules", "install", "preview?placement=discover"):
        console.open(page, path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert not page.locator("img[src=x], [href^=javascript], [src^=javascript]").count()
    assert page.locator(".product img").evaluate("image => image.decode().then(() => image.naturalWidth)")
    page.get_by_role("button", name="Why this").first.click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    page.get_by_role("link", name="Open the rule").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.locator("#chosen input").first).to_have_value(name)
    console.open(page, "preview?placement=discover").get_by_role("link", name=MARKUP, exact=True).click()
    expect(page.locator("#scene [name=item]")).to_have_value(name)
    assert not page.get_by_role("link", name="Open it in the shop").count()


def test_customers_are_found_by_name_or_address_until_they_are_erased(tmp_path):
    people = ["ada@example.com", "bo@example.com", "cy@example.com"]
    events = pl.DataFrame({"user_id": people * 2, "item_id": list("ABCBCA")})
    users = pl.DataFrame(
        {"user_id": people, "First name": ["Ada", "Bo", "Cy"], "Last name": ["Lin", "Lind", None]}
    )
    with Shop.train(tmp_path / "shop", events, users=users, model="popular") as shop:
        assert [each.name for each in find_customers(shop, "lin", 5)] == ["Ada Lin", "Bo Lind"]
        (ada,) = find_customers(shop, "Ada@Example.com", 5)
        assert ada.name == "Ada Lin" and "@" not in ada.id
        assert [deed.product.id for deed in customer(shop, ada.id, 5).history] == ["B", "A"]
        shop.set_controls("bo@example.com", opted_out=True)
        assert not customer(shop, "bo@example.com", 5).history
        erase(shop.folder.path, "ada@example.com")
        assert [each.name for each in find_customers(shop, "lin", 5)] == ["Bo Lind"]


def test_the_closest_names_come_first_whatever_their_accents(tmp_path):
    names = [f"Anna {letter}" for letter in "BCDEFGH"] + ["Annabel Lee", "Ann Lee", "Zoë Müller"]
    people = [f"u{at}" for at in range(len(names))]
    events = pl.DataFrame({"user_id": people * 2, "item_id": ["A"] * len(people) + ["B"] * len(people)})
    users = pl.DataFrame({"user_id": people, "name": names, "region": "North"})
    with Shop.train(tmp_path / "shop", events, users=users, model="popular") as shop:
        assert find_customers(shop, "ann", 2)[0].name == "Ann Lee"
        for typed in ("zoe muller", "ZOË"):
            assert [each.details(2) for each in find_customers(shop, typed, 2)] == [["u9", "North"]]


def test_more_customers_are_shown_on_request(console, page):
    console.open(page, "preview").get_by_label("Find a customer or a product").fill("c01")
    expect(page.locator(".menu a.line")).to_have_count(6)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".menu a.line")).to_have_count(24)


def test_a_pin_that_nobody_will_see_says_so(console, page):
    shop = console.shop
    shop.update_items([{"item_id": "P0007", "stock": 0}])
    shop.rules.save("cheap", {"action": "pin", "where": "price < 9", "placements": ["cart"]})
    for item, outcome in (("P0007", "None of its products is on sale"), ("P0008", "“cheap” also pins")):
        console.open(page, f"preview?item=P0001&placement={'similar' if item == 'P0007' else 'cart'}")
        page.get_by_label("Why not that?").fill(item)
        page.locator(".menu button").first.click()
        page.get_by_role("dialog").get_by_role("button", name="Pin").click()
        page.get_by_role("button", name="Pin it").click()
        expect(page.locator(".notice")).to_contain_text(outcome)


def test_a_market_has_its_own_prices_and_range(console, page):
    first, second = console.shop.recommend(n=2).item_ids
    console.shop.update_items(
        [
            {"item_id": first, "market": "se", "price": 129.5, "currency": "SEK"},
            {"item_id": second, "market": "se", "stock": 0},
        ]
    )
    sold_out = console.shop.engine.shelf.titles[console.shop.engine.shelf.find(second)]
    console.open(page, "preview").get_by_label("Market").select_option("se")
    page.get_by_role("button", name="Show", exact=True).click()

    expect(page.locator(".facts b").first).to_have_text("129.50 SEK")
    expect(page.get_by_role("region", name="The list")).not_to_contain_text(sold_out)
