"""How products leave the catalogue: deleted by name, or left out of a list of the whole range."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from endcap.catalogue import fields as f
from endcap.catalogue.changes import Change, Stamp
from endcap.catalogue.edit import Edit
from endcap.catalogue.matching import TableDraft
from endcap.catalogue.records import NONE
from endcap.catalogue.writing import indices

_MOST_UNMATCHED = 10_000


class ProductList(NamedTuple):
    """An imported file that may be the whole range."""

    stamp: Stamp
    products: set[int]


def listed_products(edit: Edit) -> set[int]:
    products = edit.draft.products.finished()
    is_listed = products.series(f.LISTED) & products.series(f.MERGED_INTO).is_null()
    is_listed &= products.series(f.STATUS).ne_missing(f.DELETED)
    return set(is_listed.fill_null(False).arg_true().to_list())


def drop_the_rest(edit: Edit, lists: list[ProductList], known: set[int]) -> None:
    """Most of the range, with its stock, is the whole range: what it leaves out has been deleted."""
    edit.touches_all = True
    everything = set().union(*(each.products for each in lists))
    most = [each for each in lists if 2 * len(each.products) > len(everything)]
    # Of two exports of the range the newer counts, with any files that only add to it.
    newest = max(reversed(most or lists), key=lambda each: each.stamp.as_of)
    kept = newest.products.union(*(each.products for each in lists if each not in most))
    if known and 2 * len(kept & known) <= len(known):
        return
    products = edit.draft.products
    rest = indices(sorted((listed_products(edit) | _left_out(edit)) - kept))
    edit.writer(newest.stamp).same(products, f.LISTED, rest, False)
    earlier = edit.chronology.whole_range
    if known and (earlier is None or earlier.as_of <= newest.stamp.as_of):
        edit.chronology = replace(edit.chronology, whole_range=newest.stamp)


def _left_out(edit: Edit) -> set[int]:
    """They are stamped again, so that a message from between two lists does not bring them back."""
    is_listed = edit.draft.products.finished().series(f.LISTED)
    return set((~is_listed).fill_null(False).arg_true().to_list())


def delete(edit: Edit, name: str, stamp: Stamp) -> bool:
    """Returns whether the id is known. If not, the deletion waits for it."""
    index, writer, products = edit.draft.index, edit.writer(stamp), edit.draft.products
    table: TableDraft = products
    layer, row = f.EVERYWHERE, index.product(name)
    if row < 0 and (variant := index.variant_ids.get(name)) is not None and variant >= 0:
        table, row = edit.draft.variants, variant
    elif row < 0 and (ordered := index.other_ids.get(name)) is not None:
        # Order lines may have tied the platform's number to it. Its other ids are SKUs, which can look alike.
        row = ordered if name in (products.at(f.OTHER_IDS, ordered, f.FROM_ORDERS) or ()) else NONE
    waiting = edit.chronology.unmatched
    if row < 0:
        if name not in waiting or waiting[name].as_of < stamp.as_of:
            kept = dict(list(waiting.items())[1 - _MOST_UNMATCHED :])
            edit.chronology = replace(edit.chronology, unmatched=kept | {name: stamp})
        return False
    if table is products:
        translations = [key[1] for key in products.fields if key[0] == f.LOCAL_ID]
        if products.at(f.ITEM_ID, row) != name:
            layer = next((each for each in translations if products.at(f.LOCAL_ID, row, each) == name), layer)
    writer.same(table, f.STATUS, indices([row]), f.DELETED, layer)
    if table is products and products.at(f.FIXED, row) is not None:
        writer.same(products, f.FIXED, indices([row]), None)
    edit.touched.add(row if table is products else table.at(f.OWNER, row))
    if name in waiting:
        edit.chronology = replace(edit.chronology, unmatched={k: v for k, v in waiting.items() if k != name})
    return True


def retry_deletions(edit: Edit, change: Change) -> None:
    names = (f.ITEM_ID, f.NUMBER, f.VARIANT_ID, f.LOCAL_ID)
    apply_deletions(edit, (name for rows in change.rows for field in names for name in rows.listed(field)))


def apply_deletions(edit: Edit, names: Iterable[str | None]) -> None:
    """Apply the deletions that were waiting for any of these ids."""
    waiting = edit.chronology.unmatched
    for name in {name for name in names if name is not None and name in waiting}:
        delete(edit, name, waiting[name])
