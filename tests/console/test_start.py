import pytest

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


def test_an_empty_folder_goes_from_upload_to_lists(console_of, page, assert_accessible, synthetic, tmp_path):
    orders = synthetic.events.filter(event="purchase").select("user_id", "item_id", "timestamp")
    orders.rename({"item_id": "Thing"}).write_csv(tmp_path / "orders.csv")
    synthetic.items.drop("tags").write_csv(tmp_path / "products.csv")
    (tmp_path / "blank.csv").write_text("")
    (folder := tmp_path / "shop").mkdir()
    with console_of(folder) as console:
        page.goto(console.url)
        page.get_by_label("Your name").fill("Merchandiser")
        page.get_by_label("Secret key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not this shop's secret key")
        expect(page.get_by_label("Your name")).to_have_value("Merchandiser")
        assert_accessible(page)
        page.get_by_label("Secret key").fill(console.service.keys.current("secret"))
        page.keyboard.press("Enter")

        page.get_by_role("button", name="Upload and check").click()
        expect(page.locator(".notice")).to_contain_text("Choose a file")
        assert_accessible(page)
        page.get_by_label("Orders", exact=True).set_input_files(tmp_path / "blank.csv")
        page.get_by_label("Products", exact=True).set_input_files(tmp_path / "products.csv")
        page.get_by_role("button", name="Upload and check").click()
        expect(page.get_by_role("alert")).to_contain_text("blank.csv is empty")

        page.get_by_label("Orders", exact=True).set_input_files(tmp_path / "orders.csv")
        page.get_by_role("button", name="Upload and check").click()
        expect(page.get_by_role("button", name="Remove orders.csv")).to_be_visible()
        page.get_by_role("button", name="Remove blank.csv").click()
        expect(page.get_by_role("alert")).to_contain_text("no column for the product's id")
        assert "--column" not in page.inner_text("main") and str(folder) not in page.inner_text("main")
        page.get_by_label("Orders: Product id").select_option("Thing")
        page.get_by_label("Time zone", exact=True).fill("Paris")
        page.get_by_role("button", name="Read again").click()
        expect(page.get_by_role("alert")).to_contain_text("Europe/Paris")
        expect(page.get_by_label("Orders: Product id")).to_have_value("Thing")
        page.get_by_label("Time zone", exact=True).fill("Europe/Paris")
        page.get_by_role("button", name="Read again").click()
        expect(page.locator(".tile").first).to_contain_text(f"{orders.height:,}")
        assert_accessible(page)

        page.get_by_role("combobox", name="Training").select_option(label="Quick: less accurate")
        page.get_by_label("Aim for").select_option("engagement")
        page.get_by_role("button", name="Train on this export").click(timeout=120_000)
        expect(page.get_by_role("heading", name="Your recommendations are ready")).to_be_visible(
            timeout=300_000
        )
        expect(page.get_by_role("heading", name="Home page", exact=True)).to_be_visible()
        expect(page.locator("main")).to_contain_text("They are less accurate")
        page.get_by_role("link", name="See the lists").click()
        expect(page.locator(".product .name").first).to_have_text(console.shop.recommend()[0].title)
        assert (
            console.shop.recommend()[0].title in synthetic.items["title"]
        )  # the product list was kept throughout
        assert (console.shop.settings.train.objective, console.shop.settings.read.timezone) == (
            "engagement",
            "Europe/Paris",
        )
        assert (console.shop.engine.models["home"].name, console.shop.settings.model) == (
            "cooccurrence",
            "auto",
        )
        assert not (folder / "uploads").exists()
