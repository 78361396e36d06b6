"""The products that an increment's events are about, and what those events add to the catalogue."""

from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Codes, Floats, Indices, Mask
from endcap.catalogue import fields as f
from endcap.catalogue.evidence import listed_mask, with_evidence, with_ordered
from endcap.catalogue.snapshot import Catalogue
from endcap.data.charges import find_charges
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE
from endcap.data.histories import Histories
from endcap.data.increments.additions import RecountNeeded
from endcap.data.long_arrays import counts_of
from endcap.data.numbering import number_ids, renumbered
from endcap.data.products import index_products
from endcap.data.sales import sales_evidence, stopped_selling, usual_prices
from endcap.errors import DataError


class AddedProducts(NamedTuple):
    catalogue: Catalogue  # with a product for every id that only the events have
    of_events: Indices  # -1 for an event that is not kept, or that is about a charge
    evidence: dict[str, pl.Series]  # by field, what the lines say of products that no earlier event named


def find_products(events: pl.DataFrame, kinds: Codes, kept: Mask, catalogue: Catalogue) -> AddedProducts:
    """Look up each distinct id.

    Joining lines as a training does reads the whole catalogue. That is kept for a product that no training has
    met, and for the first events of a listed one that is given away, which may show it to be a gift.
    """
    numbers, names = number_ids(events, "item_id", kept)
    items = renumbered(numbers, np.array([catalogue.find(name) for name in names], np.int32))
    was_seen, was_judged = (_evidence(catalogue, name).is_not_null() for name in (f.WAS_SEEN, f.IS_CHARGE))
    is_settled = np.append((was_seen | (was_judged & listed_mask(catalogue))).to_numpy(), False)
    if "price" in events.columns:
        free = items[(events["price"] == 0).fill_null(False).to_numpy() & (items >= 0)]
        is_settled[free] = was_seen.to_numpy()[free]
    is_open = kept & ~is_settled[items]
    if "variant_id" in events.columns:  # a variant's number may be another product's
        is_open |= (
            kept & (events["item_id"] == events["variant_id"].cast(pl.String)).fill_null(False).to_numpy()
        )
    evidence: dict[str, pl.Series] = {}
    charges = _marked(catalogue, f.IS_CHARGE)
    if is_open.any():
        try:
            joined = index_products(events, is_open, catalogue)
        except DataError as error:  # which only the whole history can bear out
            raise RecountNeeded("the new events name only unlisted products") from error
        catalogue, items = joined.catalogue, np.where(is_open, joined.of_events, items)
        is_first = joined.ordered & _evidence(catalogue, f.WAS_SEEN).is_null().to_numpy()
        titles = joined.titles.set(pl.Series(~is_first), "")
        charges = _marked(catalogue, f.IS_CHARGE) | (
            is_first & find_charges(titles, joined.listed, events, items, kinds)
        )
        unseen = pl.Series(~is_first).arg_true()
        evidence = {
            name: values.clone().scatter(unseen, None) if name != f.OTHER_IDS else values
            for name, values in joined.from_orders.items()
        }
        evidence[f.WAS_SEEN] = pl.Series(np.zeros(len(catalogue), np.bool_)).scatter(unseen, None)
        evidence[f.IS_CHARGE] = pl.Series(charges).scatter(unseen, None)
    return AddedProducts(catalogue, np.where(np.append(charges, True)[items], np.int32(-1), items), evidence)


def check_indices(before: Dataset, catalogue: Catalogue, has_new_list: bool) -> None:
    """Raise `RecountNeeded` unless the events of `before` are still about the same products."""
    if not catalogue.ids.head(before.n_items).equals(before.items.ids, check_names=False):
        raise RecountNeeded("the products have been numbered anew")
    was_seen = _evidence(catalogue, f.WAS_SEEN).fill_null(False)
    if (was_seen & catalogue.records.products.series(f.MERGED_INTO).is_not_null()).any():
        raise RecountNeeded("one product has become part of another")
    if has_new_list and len(unlisted := (was_seen & ~listed_mask(catalogue)).arg_true()):
        lines = pl.DataFrame({"item_id": catalogue.ids, "title": _evidence(catalogue, "title")})[unlisted]
        lines = pl.concat(
            [lines, catalogue.ids.filter(listed_mask(catalogue)).head(1).to_frame("item_id")], how="diagonal"
        )
        joined = index_products(lines, np.ones(lines.height, np.bool_), catalogue)
        if not np.array_equal(joined.of_events[: len(unlisted)], unlisted):
            raise RecountNeeded("the product list claims ids that only orders had")


def with_sales(
    products: AddedProducts, histories: Histories, paid: Floats, since: float, end: float
) -> Catalogue:
    """Return the catalogue with the products that sell for the first time, or again. If none do, it is the same object.

    `histories` are those of the increment's people. The pace and the price of other products stay.
    """
    catalogue, size = products.catalogue, len(products.catalogue)
    sales, _ = sales_evidence(histories, size, end, True)
    sold_lately = np.zeros(size, np.bool_)
    sold_lately[histories.items[(histories.kinds == PURCHASE) & (histories.times > since)]] = True
    first_seen, first_bought = (
        sales[name].to_numpy() & ~_marked(catalogue, name) for name in (f.WAS_SEEN, f.WAS_BOUGHT)
    )
    is_back = sold_lately & _marked(catalogue, f.STOPPED_SELLING)
    firsts = pl.Series(first_seen | first_bought)
    if not (
        firsts.any() or is_back.any() or any(_adds(catalogue, *each) for each in products.evidence.items())
    ):
        return catalogue
    evidence = _all_evidence(catalogue)
    for name, values in (products.evidence | {f.FIRST_SOLD: sales[f.FIRST_SOLD]}).items():
        evidence[name] = evidence[name].fill_null(values) if name in evidence else values
    if firsts.any():
        for name in (f.WAS_SEEN, f.WAS_BOUGHT, f.DAILY_SALES):
            evidence[name] = sales[name].zip_with(firsts, evidence.get(name, sales[name].clear(size)))
        prices = usual_prices(histories, size, paid)
        evidence[f.PRICE] = evidence.get(f.PRICE, prices).fill_null(prices)
    evidence[f.STOPPED_SELLING] = pl.Series(_marked(catalogue, f.STOPPED_SELLING) & ~is_back)
    return with_evidence(catalogue, evidence, end, catalogue.records.facts.ages_known_after)


def left_without_events(before: Dataset, old: Dataset, new: Histories, items: Indices) -> Indices:
    """Return those of the `items` that have no event once some people's `new` events replace their `old` ones."""
    items = np.setdiff1d(items, new.items)
    if not len(items):
        return items
    everybodys, theirs = (counts_of(each.histories.items, before.n_items) for each in (before, old))
    return items[everybodys[items] == theirs[items]]


def without_sales(catalogue: Catalogue, items: Indices) -> Catalogue:
    """Return the catalogue as if no event had named these products."""
    is_lost = pl.repeat(False, len(catalogue), eager=True).scatter(items, True)
    evidence = {
        name: values if name == f.KEPT else values.clear(len(values)).zip_with(is_lost, values)
        for name, values in _all_evidence(catalogue).items()
    }
    facts = catalogue.records.facts
    return with_evidence(catalogue, evidence, facts.data_end, facts.ages_known_after)


def with_sales_recounted(data: Dataset, items: Indices) -> Catalogue:
    """Return the catalogue with what all the events of `data` now say of these products' price and pace."""
    catalogue, events, size = data.own_catalogue, data.histories, data.n_items
    sales, _ = sales_evidence(events, size, data.end, True)
    del sales[f.WAS_SEEN]
    sales[f.PRICE] = usual_prices(events, size, data.paid)
    sales[f.STOPPED_SELLING] = pl.Series(
        stopped_selling(events, size, data.end, data.settings.retire_after_days)
    )
    is_named = pl.repeat(False, size, eager=True).scatter(np.unique(items), True)
    evidence = _all_evidence(catalogue)
    for name, values in sales.items():
        evidence[name] = values.zip_with(is_named, evidence.get(name, values.clear(size)))
    facts = catalogue.records.facts
    return with_evidence(catalogue, evidence, facts.data_end, facts.ages_known_after)


def with_sales_of(earlier: Catalogue, replayed: Catalogue) -> Catalogue:
    """Return a catalogue that has been made anew from its lists, with the numbers and the sales of `earlier`."""
    ordered = earlier.ids.filter(_evidence(earlier, f.WAS_SEEN).is_not_null())
    unjoined = pl.DataFrame(schema={"alias": pl.String, "product": pl.String})
    catalogue, facts = with_ordered(replayed.aligned(earlier.ids), ordered, unjoined), earlier.records.facts
    is_delisted = listed_mask(earlier) & ~listed_mask(catalogue).head(len(earlier))
    if (is_delisted & _evidence(earlier, f.OTHER_IDS).is_not_null()).any():
        raise RecountNeeded("the undone product list had joined ids that orders have")
    evidence = {
        name: values.extend_constant(None, len(catalogue) - len(values))
        for name, values in _all_evidence(earlier).items()
    }
    return with_evidence(catalogue, evidence, facts.data_end, facts.ages_known_after)


def _all_evidence(catalogue: Catalogue) -> dict[str, pl.Series]:
    fields = catalogue.records.products.fields
    return {name: _evidence(catalogue, name) for name, layer in fields if layer == f.FROM_ORDERS}


def _adds(catalogue: Catalogue, name: str, values: pl.Series) -> bool:
    return (values.is_not_null() & _evidence(catalogue, name).is_null()).any()


def _evidence(catalogue: Catalogue, name: str) -> pl.Series:
    return catalogue.records.products.series(name, f.FROM_ORDERS)


def _marked(catalogue: Catalogue, name: str) -> Mask:
    values = _evidence(catalogue, name)
    return values.fill_null(False).to_numpy() if values.count() else np.zeros(len(values), np.bool_)
