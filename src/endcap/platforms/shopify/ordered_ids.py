"""Shopify's numbers for products and variants, which its product CSV lacks and its order lines have."""

from collections.abc import Iterator

from endcap.catalogue import fields as f
from endcap.catalogue.changes import About, Change, ChangeRows, Origin
from endcap.catalogue.snapshot import Catalogue
from endcap.ids import MAX_ID_LENGTH, id_text
from endcap.platforms.messages import Message
from endcap.shop.shop import Shop


def learn_ids(shop: Shop, order: Message) -> None:
    """Tie each line's numbers to the product that its SKU or name finds, so that a later deletion is matched."""
    lines, catalogue = order.get("line_items"), shop.engine.shelf.catalogue
    if isinstance(lines, list) and (
        rows := tuple(each for line in lines if isinstance(line, dict) for each in _news(line, catalogue))
    ):
        shop.change_catalogue(Change("a Shopify order", Origin.LIVE, rows))


def _news(line: Message, catalogue: Catalogue) -> Iterator[ChangeRows]:
    number, variant_id, sku = (_id(line.get(name)) for name in ("product_id", "variant_id", "sku"))
    name, index = str(line.get("name") or "").lower(), catalogue.records.index
    products, variants = catalogue.records.products, catalogue.records.variants
    if number is None:
        return
    if (item := index.product(number)) < 0:
        by_sku = index.variant(sku)
        item = variants.at(f.OWNER, by_sku) if by_sku >= 0 else catalogue.at().titled(name)
        if item < 0 or products.at(f.NUMBER, item) or not products.at(f.LISTED, item):
            return
        values = {f.ITEM_ID: [catalogue.id_of(item)], f.NUMBER: [number]}
        yield ChangeRows(About.PRODUCTS, values, only_known=True)
    if variant_id is None or index.variant(variant_id) >= 0:
        return
    for variant in index.variants_of(item):
        own_id, own_sku, options, ordered_as = (
            variants.at(field, variant) for field in (f.VARIANT_ID, f.SKU, f.OPTIONS, f.ORDER_NAME)
        )
        if own_id is None and ((sku and sku == own_sku) or (ordered_as and ordered_as.lower() == name)):
            ids = {
                f.ITEM_ID: catalogue.id_of(item),
                f.VARIANT_ID: variant_id,
                f.SKU: own_sku,
                f.OPTIONS: options,
            }
            yield ChangeRows(About.VARIANTS, {field: [each] for field, each in ids.items()}, only_known=True)
            return


def _id(given: object) -> str | None:
    text = id_text(given) if isinstance(given, str | int) else ""
    return text if text and len(text) <= MAX_ID_LENGTH and "\0" not in text else None
