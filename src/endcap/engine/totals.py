"""What an answer says of all its pages together: `total`, `facets` and `dropped`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Indices, Mask
from endcap.data.placements import Seeds
from endcap.data.queries import Eligible
from endcap.data.ragged import Ragged
from endcap.engine.pipeline import Pipeline, RankedLists
from endcap.engine.requests import MAX_PAGED, Dropped, Recommendations, Request, shown_before
from endcap.errors import ConfigError
from endcap.kernels.rows import group_order
from endcap.merchandising.merchandiser import Restrictions
from endcap.merchandising.shelf import Shelf
from endcap.models.search import Search

_MOST_VALUES = 100  # of a facet, the commonest


def add_totals(
    answer: Recommendations, request: Request, pipeline: Pipeline, lists: RankedLists, row: int
) -> None:
    """Count a listing's products, and name those of the request's `items` that are not among them."""
    shelf, rules, restrictions = pipeline.shelf, pipeline.rules, lists.contexts[row].restrictions
    if request.facets and not pipeline.policy.is_listing:
        raise ConfigError(
            f"`facets` count a listing or a search, and {pipeline.placement!r} is neither. Use rank."
        )
    allowed = rules.allowed(restrictions)
    if request.exclude:
        allowed = allowed.copy()
        allowed[shelf.with_successors(Ragged.of([shelf.known(request.exclude)])).items] = False
    if request.items is not None:
        answer.dropped = list(_dropped(request, pipeline, restrictions, allowed))
    if not pipeline.policy.is_listing:
        return
    if pipeline.policy.seeds is Seeds.QUERY:
        listed = shelf.known(shown_before(request.cursor)) + lists.items[row, : len(answer)].tolist()
        members = _matches(pipeline, lists, row, listed)
        members = members[allowed[members]]
    else:
        members = np.flatnonzero(allowed).astype(np.int32)
    answer.total = len(members)
    if request.facets:
        columns = {name: rules.column_named(name, request.trusted, "facets") for name in request.facets}
        answer.facets = {name: _Facet.of(shelf, column).counts(members) for name, column in columns.items()}


def _matches(pipeline: Pipeline, lists: RankedLists, row: int, listed: list[int]) -> Indices:
    """Return a search's matches, with the products that a pin has put among them."""
    model, found = pipeline.current_model(), np.zeros(len(pipeline.shelf), np.bool_)
    if isinstance(model, Search):
        found[model.matches(lists.queries)[row]] = True
    else:
        anything = Eligible.anything(1, pipeline.shelf.data.n_items)
        found[model.retrieve(lists.queries.between(row, row + 1), MAX_PAGED, anything).rows().items] = True
    found[listed] = True
    return np.flatnonzero(found).astype(np.int32)


def _dropped(
    request: Request, pipeline: Pipeline, restrictions: Restrictions, allowed: Mask
) -> Iterator[Dropped]:
    shelf, names, known = pipeline.shelf, request.items or (), restrictions.items or ()
    if len(set(known)) == len(names) and allowed[list(known)].all():
        return
    gates, seen = list(pipeline.rules.gates(restrictions)), set()
    items = known if len(known) == len(names) else map(shelf.find, names)
    for name, item in dict(zip(names, items, strict=True)).items():
        if item >= 0 and allowed[item] and item not in seen:
            seen.add(item)
            continue
        if item < 0:
            reason = "unknown"
        elif not pipeline.rules.on_sale[item]:
            reason = "unavailable"
        elif stage := next((gate.stage for gate in gates if not gate.passing[item]), None):
            reason = "blocked" if stage == "block" else "filtered"
        else:
            reason = "duplicate" if item in seen else "excluded"
        # To a browser, a draft, a blocked product and an id that does not exist are all alike.
        yield Dropped(name, reason if request.trusted else "unavailable")


class _Facet(NamedTuple):
    """A column's values. Those that differ only in case are one, as they are to a filter."""

    codes: Ragged  # by product
    labels: list[str]

    @staticmethod
    def of(shelf: Shelf, name: str) -> "_Facet":
        def make() -> _Facet:
            values = pl.Series(shelf.offered) if name == "available" else shelf.series(name)
            if values.null_count() == len(values):  # a column that endcap works out
                values = shelf.texts(name).expanded()
            frame = values.to_frame("label").with_row_index("item")
            if isinstance(values.dtype, pl.List | pl.Array):
                frame = frame.explode("label")
            label = pl.col("label").cast(pl.String).str.strip_chars()
            frame = frame.with_columns(label.str.strip_suffix(".0") if values.dtype.is_float() else label)
            frame = frame.filter(pl.col("label") != "").with_columns(
                code=pl.col("label").str.to_lowercase().rank("dense").cast(pl.Int32) - 1
            )
            frame = frame.unique(["item", "code"], maintain_order=True)
            labels = frame.unique("code", keep="first").sort("code")["label"].to_list()
            offsets, order = group_order(np.array(frame["item"], np.int32), len(shelf))
            return _Facet(Ragged(offsets, np.array(frame["code"], np.int32)[order]), labels)

        return shelf.cached((_Facet, name), (name,), make)

    def counts(self, members: Indices) -> dict[str, int]:
        """Return how many of these products have each value, the commonest first."""
        codes, counts = np.unique(self.codes.take(members).items, return_counts=True)
        order = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
        return {
            self.labels[code]: count
            for code, count in zip(codes[order].tolist(), counts[order].tolist(), strict=True)
        }
