"""A product's webhook as a change to the catalogue: what Shopify's and WooCommerce's have in common."""

from collections.abc import Sequence
from dataclasses import replace

from endcap.catalogue import fields as f
from endcap.catalogue.changes import About, Change, ChangeRows, Origin
from endcap.errors import DataError
from endcap.ids import id_text
from endcap.platforms.messages import Message, read_message
from endcap.shop.shop import Shop


def product_change(message: Message, source: str, as_of: float | None) -> Change:
    """Return what a message says of one product. `as_of` keeps a late retry from undoing a newer message."""
    if not (changes := read_message(message).products):
        raise DataError("This is not a product as the platform sends them. Check the webhook's topic.")
    return replace(changes[0], source=source, origin=Origin.LIVE, as_of=as_of, may_be_whole_range=False)


def with_variants_named(change: Change, variant_ids: Sequence[str]) -> Change:
    """Return the change of one product whose variants are just these, though it describes few of them or none."""
    product = change.rows[0].listed(f.ITEM_ID)[0]
    ids: list[str | None] = list(variant_ids) or [None]
    named = ChangeRows(
        About.VARIANTS, {f.ITEM_ID: [product] * len(ids), f.VARIANT_ID: ids}, is_whole=True, only_known=True
    )
    return replace(change, rows=(*(replace(rows, is_whole=False) for rows in change.rows), named))


def take_deletion(source: str, shop: Shop, message: Message, as_of: float | None) -> int:
    """Take a product off sale. All that the message holds is the platform's number for it.

    Returns 0 if no product is known by that number. The deletion then waits until one is.
    """
    if not isinstance(number := message.get("id"), str | int):
        raise DataError("This deletion has no id. Check the webhook's topic.")
    after = shop.change_catalogue(Change(source, Origin.LIVE, deleted=(id_text(number),), as_of=as_of))
    return int(id_text(number) not in after.unmatched_deletions())
