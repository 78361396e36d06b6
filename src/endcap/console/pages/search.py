"""What shoppers search for, which searches fail, and the shop's synonyms."""

from fastapi import Response

from endcap.console.web.calls import TheCall, address
from endcap.console.web.routing import page_router
from endcap.merchandising.synonyms import Synonym

router = page_router("search")

_ROWS = 20


@router.get("")
def show_search(call: TheCall) -> Response:
    synonyms = [(entry, Synonym.parse(entry.body)) for entry in call.shop.synonyms.list()]
    return call.render("search.html", synonyms=synonyms)


@router.get("/report")
def show_report(call: TheCall) -> Response:
    return call.render("parts/searches.html", report=call.shop.searches(n=_ROWS))


@router.post("/add")
def add_synonym(call: TheCall) -> Response:
    body = {name: phrases for name in ("words", "finds") if (phrases := _phrases(call.text(name)))}
    synonym = Synonym.parse(body, "the synonym")
    call.shop.synonyms.save(synonym.default_name, body, author=call.author)
    return call.go(address("search"), f"Search now knows {synonym}.")


@router.post("/remove")
def remove_synonym(call: TheCall) -> Response:
    call.shop.synonyms.delete(call.text("name"), author=call.author)
    return call.go(address("search"), "The synonym is removed.")


def _phrases(text: str) -> list[str]:
    return [phrase.strip() for phrase in text.split(",") if phrase.strip()]
