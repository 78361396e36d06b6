"""Any shopper's lists, why a product is or is not in one, and pinning or blocking it from there."""

from dataclasses import asdict, dataclass, replace
from itertools import count
from typing import Any

from fastapi import Response

from endcap.console.views.customers import customer, find_customers, regulars
from endcap.console.views.products import bestsellers, find_products, product
from endcap.console.views.rule_warnings import warnings_about
from endcap.console.web.calls import Call, TheCall, Undo, address
from endcap.console.web.routing import page_router
from endcap.data.placements import PLACEMENTS
from endcap.errors import ConfigError
from endcap.merchandising.rules import Rule
from endcap.quoting import quoted

router = page_router("preview")

_LIST_LENGTH = 12
_HISTORY_SHOWN = 30
_CART_SIZE = _VISIT_SIZE = 50
_CATEGORIES_OFFERED = 200
_FOUND, _MOST_FOUND = 6, 100  # at first, and on request


@dataclass(frozen=True)
class Scene:
    """Who is looking at what. It lives in the page's address, so that it can be shared."""

    user: str
    item: str
    cart: tuple[str, ...]
    query: str
    placement: str
    viewed: tuple[str, ...]  # in this visit, oldest first
    category: str  # whose page a listing is; with none, it lists the whole shop
    market: str

    @staticmethod
    def of(call: Call) -> "Scene":
        return Scene(
            user=call.text("user"),
            item=call.text("item"),
            cart=tuple(call.texts("cart")[:_CART_SIZE]),
            query=call.text("query"),
            placement=call.text("placement", "home"),
            viewed=tuple(call.texts("viewed")[-_VISIT_SIZE:]),
            category=call.text("category"),
            market=call.text("market"),
        )

    def link(self, page: str = "", product: str = "", action: str = "", **changes: Any) -> str:
        return address(f"preview/{page}", **asdict(replace(self, **changes)), product=product, action=action)

    def without(self, item: str) -> str:
        return self.link(cart=tuple(each for each in self.cart if each != item))

    def viewing(self, item: str) -> str:
        return self.link(viewed=(*(each for each in self.viewed if each != item), item))

    def unviewed(self, item: str) -> str:
        return self.link(viewed=tuple(each for each in self.viewed if each != item))

    def lacks(self, kind: str) -> bool:
        needed = {
            "buy_again": self.user,
            "similar": self.item,
            "together": self.item,
            "cart": self.cart or self.item,
            "search": self.query,
            "recently_viewed": self.user or self.viewed,
        }
        return not needed.get(kind, True)

    def asked(self, kind: str) -> dict[str, Any]:
        """As the page that holds this kind of list would ask."""
        listed = f"category = {quoted(self.category)}" if self.category else "item_id IS NOT NULL"
        return {
            "user": self.user or None,
            "placement": self.placement,
            "item": None if kind == "cart" and self.cart else self.item or None,
            "cart": self.cart,
            "query": self.query if kind == "search" else None,
            "viewed": self.viewed,
            "filter": listed if kind == "rank" else None,
            "market": self.market or None,
            "n": _LIST_LENGTH,
        }


@router.get("")
def preview(call: TheCall) -> Response:
    shop, scene = call.shop, Scene.of(call)
    engine = shop.engine
    shelf, kind = engine.shelf, engine.settings.kind_of(scene.placement)
    answer = problem = None
    if not scene.lacks(kind):
        try:
            answer = shop.recommend(**scene.asked(kind))
        except ConfigError as error:
            problem = str(error)
    with shelf.in_market((answer and scene.market) or None):
        cards = [(slot, product(shelf, slot.item_id)) for slot in answer or ()]
    shopper = customer(shop, scene.user, _HISTORY_SHOWN) if scene.user else None
    return call.render(
        "preview.html",
        scene=scene,
        kind=kind,
        placements=dict.fromkeys([*PLACEMENTS, *engine.settings.placements]),
        answer=answer,
        problem=problem,
        experiment=(running := shop.running.comparing.get(scene.placement)) and running.name,
        cards=cards,
        markets=[(name, name.upper()) for name in shelf.catalogue.markets],
        shopper=shopper,
        samples=[] if shopper else regulars(shop, 0, 4),
        popular=bestsellers(shelf, shelf.offered, 4) if scene.lacks(kind) else [],
        looking_at=scene.item and product(shelf, scene.item),
        cart=[product(shelf, each) for each in scene.cart],
        viewed=[product(shelf, each) for each in reversed(scene.viewed)],
        categories=engine.onboarding.categories(_CATEGORIES_OFFERED) if kind == "rank" else [],
    )


@router.post("/find")
def find(call: TheCall) -> Response:
    """A POST, since what is typed may be an e-mail address, and proxies log addresses."""
    shop, text, purpose = call.shop, call.text("text")[:200], call.text("purpose")
    most = min(call.number("most", _FOUND), _MOST_FOUND)
    customers = find_customers(shop, text, most + 1) if text and purpose == "scene" else []
    products = find_products(shop.engine.shelf, text, most + 1) if text else []
    return call.render(
        "parts/found.html",
        scene=Scene.of(call),
        text=text,
        purpose=purpose,
        customers=customers[:most],
        products=products[:most],
        has_more=max(len(customers), len(products)) > most,
        more=min(4 * most, _MOST_FOUND) if most < _MOST_FOUND else 0,
    )


@router.get("/why")
def why(call: TheCall) -> Response:
    shop, scene = call.shop, Scene.of(call)
    found = shop.explain(call.text("product"), **scene.asked(shop.engine.settings.kind_of(scene.placement)))
    return call.render(
        "parts/why.html", scene=scene, why=found, product=product(shop.engine.shelf, found.item_id)
    )


@router.get("/steer")
def steering_form(call: TheCall) -> Response:
    return _steering_form(call, None)


@router.post("/steer")
def steer(call: TheCall) -> Response:
    shop, scene, scope = call.shop, Scene.of(call), call.text("scope")
    chosen, is_pin = product(shop.engine.shelf, call.text("product")), call.text("action") == "pin"
    rule: dict[str, Any] = {"action": "pin" if is_pin else "block", "items": [chosen.id]}
    if is_pin:
        rule["position"] = call.text("position", "1")
    if scope != "everywhere":
        rule["placements"] = [scene.placement]
    if scope == "beside":
        rule["where"] = f"anchor.item_id = {quoted(product(shop.engine.shelf, scene.item).id)}"
    title = "".join(filter(str.isprintable, " ".join(chosen.title.split())))[:70].strip()
    stem, taken = f"{rule['action'].title()} {title}".strip(), {each.name for each in shop.rules.list()}
    name = next(name for at in count(1) if (name := stem if at == 1 else f"{stem} ({at})") not in taken)
    try:
        saved = shop.rules.save(name, rule, author=call.author, version=0)
    except ConfigError as error:
        return _steering_form(call, str(error))
    outcome = _outcome_of_pin(call, scene, Rule.parse(saved.body)) if is_pin else "Shoppers no longer see it."
    return call.go(
        scene.link(), f"{'Pinned' if is_pin else 'Blocked'} {title}. {outcome}", undo=Undo.of(saved)
    )


def _outcome_of_pin(call: Call, scene: Scene, pin: Rule) -> str:
    """Ask for the list again, and say what the pin has really done to it."""
    engine = call.shop.engine
    asked = scene.asked(engine.settings.kind_of(scene.placement))
    asked["n"] = max(pin.position, _LIST_LENGTH)
    found = call.shop.explain(pin.items[0], **asked)
    if found.position == pin.position:
        return "Shoppers see it now."
    warnings = warnings_about(pin, engine.shelf, engine.settings.rules)
    return " ".join([f"It is not at position {pin.position} of this list.", *(warnings or [found.verdict])])


def _steering_form(call: Call, problem: str | None) -> Response:
    engine, scene = call.shop.engine, Scene.of(call)
    kind = engine.settings.kind_of(scene.placement)
    has_anchor = scene.item and (kind in ("similar", "together") or (kind == "cart" and not scene.cart))
    return call.render(
        "parts/steer.html",
        422 if problem else 200,
        scene=scene,
        product=product(engine.shelf, call.text("product")),
        beside=has_anchor and product(engine.shelf, scene.item),
        problem=problem,
    )
