from datetime import UTC, datetime, timedelta

import pytest

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


def test_a_synonym_is_added_and_removed(console, page, assert_accessible):
    console.open(page).get_by_role("link", name="Search", exact=True).click()
    page.get_by_label("Words that mean the same").fill("mug, <b>zarf</b>")
    page.get_by_role("button", name="Add synonym", exact=True).click()
    expect(page.get_by_label("Synonyms", exact=True)).to_contain_text("mug = <b>zarf</b>")
    assert_accessible(page)

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text("The synonym is removed.")).to_be_visible()
    assert console.shop.synonyms.list() == []


def test_a_suggested_synonym_is_taken_from_the_report(console, page, assert_accessible):
    mug, now = console.shop.recommend(query="mug").item_ids[0], datetime.now(UTC)
    steps = [
        {"event": "search", "query": "zarf"},
        {"event": "search", "query": "mug"},
        {"event": "click", "item_id": mug},
    ]
    console.shop.record(
        [
            step | {"visitor_id": person * 16, "timestamp": (now - timedelta(minutes=5 - at)).isoformat()}
            for person in "ab"
            for at, step in enumerate(steps)
        ]
    )
    console.open(page, "search")
    expect(page.get_by_role("group", name="No result")).to_contain_text("zarf")
    assert_accessible(page)

    page.get_by_label("Suggested synonyms").get_by_role("button", name="Add synonym").click()
    expect(page.get_by_label("Synonyms", exact=True)).to_contain_text("zarf → mug")
    assert mug in console.shop.recommend(query="zarf").item_ids
