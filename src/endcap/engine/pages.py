"""Several themed rows in one answer, with no product twice."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from endcap.data.events import CLICK, PURCHASE, VIEW
from endcap.data.placements import Policy
from endcap.engine.indexing import indexed, market_of
from endcap.engine.placements import Pipelines
from endcap.engine.requests import Recommendations, Request, id_list
from endcap.engine.serving import LiveState, Served, enriched, serve_answers
from endcap.engine.settings import EngineSettings, PageRow
from endcap.errors import ConfigError, did_you_mean
from endcap.merchandising.merchandiser import RuleContext
from endcap.quoting import quoted

DEFAULT_PAGES = {
    "home": (
        {"placement": "buy_again"},
        {"placement": "home"},
        {"placement": "together", "about": "last_purchase"},
        {"placement": "similar", "about": "last_view"},
        {"placement": "trending", "about": "top_category"},
        {"placement": "discover"},
        {"placement": "trending"},
    ),
    "product": ({"placement": "together"}, {"placement": "similar"}, {"placement": "recently_viewed"}),
    "cart": ({"placement": "cart"}, {"placement": "buy_again"}, {"placement": "recently_viewed"}),
    "thank_you": (
        {"placement": "cart"},
        {"placement": "together", "about": "last_purchase"},
        {"placement": "discover"},
    ),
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
    if request.placement or request.cursor or request.facets:
        raise ConfigError("A page takes no placement, cursor or facets: its rows name their placements.")
    pipelines = live.current()
    (request,) = enriched(live, pipelines, [request])
    request = request.copy()
    request.market = market_of(pipelines.shelf, request)  # a row about another product stays in it
    templates = pipelines.settings.reasons.templates_for(request.context, request.market)
    specs = [row for row in _rows_of(pipelines.settings, name) if pipelines.can_serve(row.placement)]
    with pipelines.shelf.in_market(request.market):
        shopper = _Shopper(pipelines, request)
        themes = [shopper.theme(row) for row in specs]
        pins = [shopper.pinned(row) if theme else set() for row, theme in zip(specs, themes, strict=True)]
    taken, rows, has_own_products = [*request.exclude, *request.cart, *id_list(request.item)], [], False
    for at, (row, theme) in enumerate(zip(specs, themes, strict=True)):
        if theme is None:
            continue
        left_out = set[str]().union(*pins[at + 1 :])  # so that a pin keeps its place in its own row
        if has_own_products and pipelines[row.placement].policy.predicts_next:
            left_out |= shopper.bought()
        row_request = _row_request(request, row, theme, [*taken, *left_out - pins[at]])
        (served,) = serve_answers(live, [row_request], pipelines=pipelines)
        answer, policy = served.result, served.assignment.pipeline.policy
        if row.about or (row.title is None and policy.fallback_row_title is None):
            # Bestsellers that fill a list, or pins alone, would make its title untrue.
            kept = [item for item in answer if not item.fallback]
            answer.items = kept if any(item.placed_by in ("model", "curated") for item in kept) else []
        answer.title = _title(row, policy, answer, templates, theme)
        answer.next_cursor = None
        rows.append(served)
        taken += () if row.group_by else answer.item_ids
        has_own_products |= policy.only_bought and bool(answer.items)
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
    request.has_n, request.group_by = True, row.group_by or page.group_by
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


class _Shopper:
    """What a page needs to know of its shopper before any row is served."""

    def __init__(self, pipelines: Pipelines, request: Request) -> None:
        self._pipelines, self._shelf, self._request = pipelines, pipelines.shelf, request
        self._queries = indexed(self._shelf, pipelines["home"].policy, [request]).queries
        history = self._queries.history
        liked = (history.weights > 0) & ~history.found_in(history.refused)
        self._latest = list(zip(history.items[liked].tolist(), history.kinds[liked].tolist(), strict=True))[
            ::-1
        ]

    def bought(self) -> set[str]:
        return {self._shelf.ids[item] for item, kind in self._latest if kind == PURCHASE}

    def pinned(self, row: PageRow) -> set[str]:
        rules = self._pipelines[row.placement].rules
        if not rules.has_slot_rules:
            return set()
        return {self._shelf.ids[item] for item in rules.pinned(self._context(row.placement))}

    def theme(self, row: PageRow) -> Theme | None:
        """Return what the row is about, or None if the history has nothing that its title could name."""
        if row.about is None:
            return _NO_THEME
        shelf = self._shelf
        # A product that is blocked on the home page is not named there, whichever row would name it.
        on_home, in_row = (
            self._pipelines[name].rules.nameable(self._context(name).restrictions)
            for name in ("home", row.placement)
        )
        nameable = (
            (item, kind)
            for item, kind in self._latest
            if kind in _THEME_EVENTS.get(row.about, (kind,)) and on_home[item] and in_row[item]
        )
        if row.about in _THEME_EVENTS:
            return next(
                (Theme({"source": shelf.titles[item]}, shelf.ids[item]) for item, _ in nameable), None
            )
        dismissed = {name.lower() for name in self._request.dismissed_categories}
        counts = Counter(
            shelf.value("category", item) for item, _ in islice(nameable, _EVENTS_FOR_TOP_CATEGORY)
        )
        for category, _ in counts.most_common():
            if category and category.lower() not in dismissed:
                return Theme({"category": category}, filter=f"category = {quoted(category)}")
        return None

    def _context(self, placement: str) -> RuleContext:
        return self._pipelines[placement].rules.contexts(self._queries, [self._request])[0]
