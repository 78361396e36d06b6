import pytest

pytestmark = pytest.mark.slow


def test_the_apis_manual_makes_a_call_and_needs_nothing_from_outside(console, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{console.url}/docs")

    page.get_by_role("button", name="Authorize", exact=True).click()
    either = page.locator(".auth-container", has_text="The public key, or the secret one.")
    either.get_by_role("textbox").fill(console.service.keys.current("public"))
    either.get_by_text("Authorize", exact=True).click()
    either.get_by_text("Close", exact=True).click()
    operation = page.locator("#operations-Lists-recommend")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    with page.expect_response("**/v1/recommend") as answer:
        operation.get_by_role("button", name="Execute").click()

    assert len(answer.value.json()["items"]) == 5
    assert all(url.startswith((console.url, "data:")) for url in asked)
