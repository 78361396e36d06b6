"""Several themed rows in one answer, with no product twice."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from endcap.catalogue.shelf import Shelf
from endcap.data.events import CLICK, PURCHASE, VIEW
from endcap.data.placements import POLICIES
from endcap.engine.indexing import indexed
from endcap.engine.requests import Recommendations, Request
from endcap.engine.settings import EngineSettings, PageRow
from endcap.errors import ConfigError, did_you_mean
from endcap.merchandising.bound_rules import condition_on

if TYPE_CHECKING:
    from endcap.engine.engine import Engine

DEFAULT_PAGES = {
    "home": (
        {"placement": "buy_again"},
        {"placement": "home"},
        {"placement": "cart", "about": "last_purchase"},
        {"placement": "similar", "about": "last_view"},
        {"placement": "trending", "about": "top_category"},
        {"placement": "discover"},
        {"placement": "trending"},
    )
}
_TITLES = {
    "last_purchase": "row_because_bought",
    "last_view": "row_because_viewed",
    "home": "row_for_you",
    "discover": "row_new_for_you",
    "buy_again": "row_buy_again",
    "trending": "row_trending",
}
_DEEDS = {"last_purchase": (PURCHASE,), "last_view": (VIEW, CLICK)}


def page(engine: "Engine", name: str, request: Request) -> list[Recommendations]:
    """A row that has nothing true to show under its title is left out."""
    if request.placement or request.cursor:
        raise ConfigError("A page takes no placement or cursor: its rows name their placements.")
    templates = engine.settings.reasons.templates_for(request.context)
    themes, taken, rows = _themes(engine, request), [*request.exclude, *request.cart], []
    for row in _rows_of(engine, name):
        kind = engine.settings.kind_of(row.placement)
        if row.about and row.about not in themes:
            continue
        if not POLICIES[kind].pads and not {row.placement, kind} & engine.models.keys():
            continue
        blanks, changes = themes.get(row.about, ({}, {}))
        filters = [*request.shop_filters, *changes.get("shop_filters", ()), *filter(None, [row.filter])]
        shape: dict[str, Any] = {
            "placement": row.placement,
            "n": row.n or request.n,
            "exclude": taken,
            "shop_filters": filters,
        }
        answer = engine.answer([replace(request, **changes | shape)])[0]
        if row.about or (row.title is None and kind != "home"):
            # Bestsellers that fill a list, or pins alone, would make its title untrue.
            kept = [item for item in answer if not item.fallback]
            answer.items = kept if any(item.placed_by == "model" for item in kept) else []
        if not answer.items:
            continue
        answer.title = _title(row, kind, answer, templates, blanks)
        answer.next_cursor = None
        rows.append(answer)
        taken = taken + answer.item_ids
    return rows


def check_filters(settings: EngineSettings, shelf: Shelf) -> None:
    """A mistyped column must not wait for a shopper. Stock passes, since a backtest hides it."""
    for name, rows in settings.pages.items():
        for text in filter(None, (row.filter for row in rows)):
            try:
                condition_on(shelf, text, [*shelf.names, "stock", "stock_days"], ())
            except ConfigError as error:
                raise ConfigError(f"The page {name!r}: {error}") from None


def _rows_of(engine: "Engine", name: str) -> tuple[PageRow, ...]:
    if name in engine.settings.pages:
        return engine.settings.pages[name]
    if name not in DEFAULT_PAGES:
        known = [*DEFAULT_PAGES, *engine.settings.pages]
        hint = did_you_mean(name, known) or f" The pages are: {', '.join(known)}."
        raise ConfigError(f"There is no page {name!r}.{hint}")
    return tuple(map(PageRow.parse, DEFAULT_PAGES[name]))


def _title(
    row: PageRow, kind: str, answer: Recommendations, templates: Mapping[str, str], blanks: Mapping[str, str]
) -> str:
    if row.title is not None:
        title = row.title
        for blank, text in blanks.items():
            title = title.replace(f"{{{blank}}}", text)
        return title
    name = _TITLES.get(row.about or kind, "row_for_you")
    if kind == "trending" and row.about == "top_category":
        name = "row_trending_in"
    elif answer.fallback and kind == "home":
        name = "row_popular" if all(item.reason.kind != "catalogue" for item in answer) else "catalogue"
    return templates[name].format(**blanks)


def _themes(engine: "Engine", request: Request) -> dict[str | None, tuple[dict[str, str], dict[str, Any]]]:
    """For each theme that this person has: the words for its title, and what it changes in the request."""
    shelf, bits = engine.shelf, engine.pipeline("home").rules.products.sensitive.bits
    history = indexed(shelf, "home", [request]).queries.history
    refused = set(history.refused.items.tolist())
    events = zip(history.items.tolist(), history.kinds.tolist(), history.weights.tolist(), strict=True)
    latest = [
        (item, kind)
        for item, kind, weight in events
        if weight > 0
        and item not in refused
        and not bits[item]
        and (request.trusted or kind == PURCHASE or shelf.offered[item])
    ][::-1]
    themes: dict[str | None, tuple[dict[str, str], dict[str, Any]]] = {}
    for theme, deeds in _DEEDS.items():
        if (item := next((item for item, kind in latest if kind in deeds), None)) is not None:
            asked = {"item": shelf.ids[item], "cart": ()}
            themes[theme] = {"source": shelf.titles[item]}, asked
    dismissed = {name.lower() for name in request.dismissed_categories}
    categories = Counter(shelf.value("category", item) for item, _ in latest[:100])
    for category, _ in categories.most_common():
        if category and category.lower() not in dismissed:
            quoted = category.replace("'", "''")
            themes["top_category"] = {"category": category}, {"shop_filters": [f"category = '{quoted}'"]}
            break
    return themes
