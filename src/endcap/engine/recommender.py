"""The calls that ask for lists, which an `Engine` and a `Shop` share. Each is a thin call on `serve`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Never, Unpack

from numpy.typing import ArrayLike

from endcap.data.queries import Event
from endcap.engine.explanations import Explanation, explanations_of
from endcap.engine.pages import serve_page
from endcap.engine.ratings import predicted_ratings
from endcap.engine.requests import Id, Ids, Recommendations, Request, RequestOptions
from endcap.engine.serving import LiveState, Purpose, serve, serve_answers


class Recommender:
    """The methods that `Engine` and `Shop` share."""

    @property
    def live(self) -> LiveState:
        """The models, and what has happened since they were trained."""
        raise NotImplementedError

    def recommend(
        self,
        user: Id | None = None,
        *,
        visitor: str | None = None,
        item: Id | None = None,
        cart: Ids = None,
        viewed: Ids = None,
        query: str | None = None,
        items: Ids = None,
        placement: str | None = None,
        n: int | None = None,
        exclude: Ids = None,
        market: str | None = None,
        filter: str | None = None,
        cursor: str | None = None,
        fields: Sequence[str] = (),
        facets: Sequence[str] = (),
        group_by: str | None = None,
        events: Sequence[Event] = (),
        attributes: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        dismissed_brands: Sequence[str] = (),
        dismissed_categories: Sequence[str] = (),
        opted_out: bool = False,
        trusted: bool = True,
        now: float | None = None,
        explore: Mapping[int, Sequence[str]] | None = None,
        **misspelt: Never,
    ) -> Recommendations:
        """Return one list, best first, with a reason for each product.

        Args:
            user: A customer's id or e-mail address.
            visitor: A browser's random id.
            item: The product that is being looked at.
            cart: The products in the cart.
            viewed: The products viewed in this visit, oldest first.
            query: The text of a search.
            items: The only products that the list may hold, up to 5,000.
            placement: The kind of list. By default a query means search, items rank, a cart cart,
                an item similar, and anything else home.
            n: The most products to return. By default 10, and all of them for `rank`.
            exclude: Products to leave out, with their variants.
            market: A country, language or store of the catalogue, which chooses prices, stock, titles and links.
            filter: A condition that products must meet, such as "price < 20".
            cursor: The `next_cursor` of the page before.
            fields: Columns of the catalogue to return with each product, such as "price".
            facets: Columns whose values to count, over all the pages of a listing or a search.
            group_by: A column, such as "brand". The list has its best values, each shown by its best product.
            events: What the shopper did that has not been recorded, oldest first.
            attributes: Facts about the shopper, over those of the customer list.
            context: Facts about the visit: `device`, `region`, `language`, `time`, and whatever rules read.
            dismissed_brands: Brands to leave out.
            dismissed_categories: Categories to leave out, with those under them.
            opted_out: Use nothing of the shopper's history but their dismissals.
            trusted: False for a browser, which may not learn private attributes or unpublished products.
            now: The time for rules' schedules, in seconds since 1970. By default, the clock's.
            explore: Products to try, by position. The first eligible one of each takes the slot.
        """
        request = Request.of(
            user,
            visitor=visitor,
            item=item,
            cart=cart,
            viewed=viewed,
            query=query,
            items=items,
            placement=placement,
            n=n,
            exclude=exclude,
            market=market,
            filter=filter,
            cursor=cursor,
            fields=fields,
            facets=facets,
            group_by=group_by,
            events=events,
            attributes=attributes,
            context=context,
            dismissed_brands=dismissed_brands,
            dismissed_categories=dismissed_categories,
            opted_out=opted_out,
            trusted=trusted,
            now=now,
            explore=explore,
            **misspelt,
        )
        return serve_answers(self.live, [request])[0].result

    def page(
        self, user: Id | None = None, *, name: str = "home", **options: Unpack[RequestOptions]
    ) -> list[Recommendations]:
        """Return the titled rows of a page, with no product twice. Takes the keywords of `recommend`."""
        rows = serve_page(self.live, name, Request.of(user, **options))
        return [row.result for row in rows if row.result.items]

    def explain(self, product: Id, user: Id | None = None, **options: Unpack[RequestOptions]) -> Explanation:
        """Say why a product is, or is not, in the list that `recommend(user, **options)` gives."""
        request = Request.of(user, **options)
        return serve(self.live, [request], partial(explanations_of, product), Purpose.EXPLANATION)[0].result

    def predict(
        self,
        user: Id | ArrayLike | None,
        item: Id | ArrayLike,
        *,
        visitor: str | None = None,
        events: Sequence[Event] = (),
    ) -> Any:
        """Return the rating that a customer would give. A cold user or an unknown product gets the usual one.

        Given columns of ids, it returns an array with a rating for each pair.
        """
        live = self.live
        pipelines = live.current()

        def visit_of(one: Id | None) -> Request:
            (request,) = live.enrich([Request(one, visitor, events=events)])
            return Request() if request.opted_out else request

        return predicted_ratings(pipelines.shelf.data, pipelines.models.values(), user, item, visit_of)
