"""Several themed rows in one answer, with no product twice."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from endcap.data.events import CLICK, PURCHASE, VIEW
from endcap.data.placements import Policy
from endcap.engine.indexing import indexed
from endcap.engine.pipeline import Pipeline
from endcap.engine.requests import Recommendations, Request
from endcap.engine.serving import LiveState, Served, serve_answers
from endcap.engine.settings import EngineSettings, PageRow
from endcap.errors import ConfigError, did_you_mean
from endcap.quoting import quoted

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
_THEME_EVENTS = {"last_purchase": (PURCHASE,), "last_view": (VIEW, CLICK)}
_THEME_TITLES = {"last_purchase": "row_because_bought", "last_view": "row_because_viewed"}
_EVENTS_FOR_TOP_CATEGORY = 100


class Theme(NamedTuple):
    """What a row is about, drawn from the person's history."""

    blanks: Mapping[str, str]  # for its title
    item: str | None = None
    filter: str | None = None


_NO_THEME = Theme({})


def serve_page(live: LiveState, name: str, request: Request) -> list[Served[Recommendations]]:
    """Serve a page's rows in order. One that has nothing true to show under its title comes back empty."""
    if request.placement or request.cursor:
        raise ConfigError("A page takes no placement or cursor: its rows name their placements.")
    pipelines = live.current()
    (request,) = live.enrich([request])
    templates = pipelines.settings.reasons.templates_for(request.context)
    themes, taken, rows = _themes(pipelines["home"], request), [*request.exclude, *request.cart], []
    for row in _rows_of(pipelines.settings, name):
        theme = themes.get(row.about) if row.about else _NO_THEME
        if theme is None or not pipelines.can_serve(row.placement):
            continue
        (served,) = serve_answers(live, [_row_request(request, row, theme, taken)], pipelines=pipelines)
        answer, policy = served.result, served.assignment.pipeline.policy
        if row.about or (row.title is None and policy.fallback_row_title is None):
            # Bestsellers that fill a list, or pins alone, would make its title untrue.
            kept = [item for item in answer if not item.fallback]
            answer.items = kept if any(item.placed_by == "model" for item in kept) else []
        answer.title = _title(row, policy, answer, templates, theme)
        answer.next_cursor = None
        rows.append(served)
        taken = taken + answer.item_ids
    return rows


def _rows_of(settings: EngineSettings, name: str) -> tuple[PageRow, ...]:
    if name in settings.pages:
        return settings.pages[name]
    if name not in DEFAULT_PAGES:
        known = [*DEFAULT_PAGES, *settings.pages]
        hint = did_you_mean(name, known) or f" The pages are: {', '.join(known)}."
        raise ConfigError(f"There is no page {name!r}.{hint}")
    return tuple(map(PageRow.parse, DEFAULT_PAGES[name]))


def _row_request(page: Request, row: PageRow, theme: Theme, taken: list[str]) -> Request:
    request = page.copy()
    request.placement, request.n, request.exclude = row.placement, row.n or page.n, taken
    request.shop_filters = [*page.shop_filters, *filter(None, [theme.filter, row.filter])]
    if theme.item is not None:
        request.item, request.cart = theme.item, ()
    return request


def _title(
    row: PageRow, policy: Policy, answer: Recommendations, templates: Mapping[str, str], theme: Theme
) -> str:
    if row.title is not None:
        title = row.title
        for blank, text in theme.blanks.items():
            title = title.replace(f"{{{blank}}}", text)
        return title
    if row.about == "top_category" and policy.category_row_title:
        name = policy.category_row_title
    elif answer.fallback and policy.fallback_row_title:
        has_sales = all(item.reason.kind != "catalogue" for item in answer)
        name = policy.fallback_row_title if has_sales else "catalogue"
    else:
        name = _THEME_TITLES.get(row.about, "row_for_you") if row.about else policy.row_title
    return templates[name].format(**theme.blanks)


def _themes(home: Pipeline, request: Request) -> dict[str, Theme]:
    """Return the themes that this person's history has, by name."""
    shelf = home.shelf
    with shelf.steady:
        history = indexed(shelf, home.policy, [request]).queries.history
        sensitive = home.rules.products.sensitive.bits
    refused = set(history.refused.items.tolist())
    events = zip(history.items.tolist(), history.kinds.tolist(), history.weights.tolist(), strict=True)
    latest = [
        (item, kind)
        for item, kind, weight in events
        if weight > 0
        and item not in refused
        and not sensitive[item]
        and (request.trusted or kind == PURCHASE or shelf.offered[item])
    ][::-1]
    themes = {}
    for name, kinds in _THEME_EVENTS.items():
        if (item := next((item for item, kind in latest if kind in kinds), None)) is not None:
            themes[name] = Theme({"source": shelf.titles[item]}, item=shelf.ids[item])
    dismissed = {name.lower() for name in request.dismissed_categories}
    categories = Counter(shelf.value("category", item) for item, _ in latest[:_EVENTS_FOR_TOP_CATEGORY])
    for category, _ in categories.most_common():
        if category and category.lower() not in dismissed:
            themes["top_category"] = Theme({"category": category}, filter=f"category = {quoted(category)}")
            break
    return themes
