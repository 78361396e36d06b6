"""Products from a bulk operation, put in the shape of Shopify's webhooks, with their markets beside that."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from endcap.catalogue import fields as f
from endcap.catalogue.changes import About, ChangeRows
from endcap.platforms.messages import Message, Row
from endcap.platforms.shopify.bulk import CHILDREN, children_of
from endcap.platforms.shopify.graphql import Node, number_of
from endcap.readers.values.text import without_markup

_LEVELS = (
    'inventoryLevels { edges { node { id location { id } quantities(names: ["available"]) { quantity } } } }'
)
_TRANSLATED = {"title": "title", "body_html": "description", "product_type": "category"}


@dataclass(frozen=True)
class Reach:
    """Where and how a store sells, as far as the app may see. Each becomes a market of the catalogue."""

    countries: Mapping[str, str] = field(default_factory=dict)  # one of each market's, by its handle
    shows_publication: bool = False  # whether a product is sold in each market
    locales: Sequence[str] = ()  # other than the store's own
    locations: Mapping[str, str] = field(default_factory=dict)  # names by id, if there are several

    def product_fields(self) -> str:
        contexts = {
            _alias(handle): f"context: {{country: {code}}}" for handle, code in self.countries.items()
        }
        published = (
            f"{alias}: publishedInContext({each})"
            for alias, each in contexts.items()
            if self.shows_publication
        )
        translated = (
            f"{_alias(locale, 'in')}: translations(locale: {json.dumps(locale)}) {{ key value }}"
            for locale in self.locales
        )
        prices = (
            f"{alias}: contextualPricing({each}) {{ price {{ amount currencyCode }} compareAtPrice {{ amount }} }}"
            for alias, each in contexts.items()
        )
        return f"""
          id handle title descriptionHtml productType vendor tags status publishedAt createdAt updatedAt
          category {{ fullName }} featuredMedia {{ preview {{ image {{ url }} }} }} options {{ name }}
          {" ".join([*published, *translated])}
          variants {{ edges {{ node {{
            id position sku title price compareAtPrice inventoryQuantity inventoryPolicy selectedOptions {{ value }}
            inventoryItem {{ tracked {_LEVELS if self.locations else ""} }} {" ".join(prices)}
            media {{ edges {{ node {{ ... on MediaImage {{ id image {{ url }} }} }} }} }}
          }} }} }}"""

    def as_messages(self, products: list[Node]) -> list[dict[str, Any]]:
        return [self._product(each) for each in products]

    def _product(self, product: Node) -> dict[str, Any]:
        variants = sorted(children_of(product, "ProductVariant"), key=lambda each: each["position"])
        pictures = [
            each for variant in variants for each in children_of(variant, "MediaImage")[:1] if each["image"]
        ]
        featured = ((product["featuredMedia"] or {}).get("preview") or {}).get("image") or {}
        markets: dict[str, Row] = defaultdict(dict)
        for handle in self.countries:
            if (is_published := product.get(_alias(handle))) is not None:
                markets[f.market_name(handle)][f.INCLUDED] = is_published
        for locale in self.locales:
            texts = {each["key"]: each["value"] for each in product.get(_alias(locale, "in"), ())}
            url = f"/{locale.lower()}/products/{texts.get('handle') or product['handle']}"
            markets[f.market_name(locale)] |= {ours: texts.get(key) for key, ours in _TRANSLATED.items()} | {
                "url": url
            }
        return {
            "id": number_of(product),
            **{name: product[name] for name in ("handle", "title", "vendor", "options")},
            "body_html": product["descriptionHtml"],
            "product_type": product["productType"] or (product["category"] or {}).get("fullName"),
            "tags": ", ".join(product["tags"]),
            "status": product["status"].lower(),
            "published_at": product["publishedAt"],
            "created_at": product["createdAt"],
            "updated_at": product["updatedAt"],
            "image": {"src": featured.get("url")},
            "images": [{"id": number_of(each), "src": each["image"]["url"]} for each in pictures],
            "variants": [self._variant(each) for each in variants],
            "markets": markets,
        }

    def _variant(self, variant: Node) -> dict[str, Any]:
        is_tracked = variant["inventoryItem"]["tracked"]
        markets: dict[str, Row] = defaultdict(dict)
        for handle in self.countries:
            if pricing := variant.get(_alias(handle)):
                markets[f.market_name(handle)] |= {
                    f.PRICE: float(pricing["price"]["amount"]),
                    f.FULL_PRICE: pricing["compareAtPrice"] and float(pricing["compareAtPrice"]["amount"]),
                    f.CURRENCY: pricing["price"]["currencyCode"],
                }
        levels = [each for each in variant[CHILDREN] if "quantities" in each]
        counts = {each["location"]["id"]: each["quantities"][0]["quantity"] for each in levels}
        for location, name in self.locations.items():
            markets[f.market_name(name).lstrip("@")][f.STOCK] = (
                float(counts.get(location, 0)) if is_tracked else None
            )
        return {
            "id": number_of(variant),
            **{name: variant[name] for name in ("sku", "title", "price")},
            **{f"option{at}": each["value"] for at, each in enumerate(variant["selectedOptions"], 1)},
            "image_id": number_of(next(iter(children_of(variant, "MediaImage")), None)),
            "compare_at_price": variant["compareAtPrice"],
            "inventory_quantity": variant["inventoryQuantity"],
            "inventory_management": "shopify" if is_tracked else None,
            "inventory_policy": variant["inventoryPolicy"].lower(),
            "markets": markets,
        }


def market_rows(products: Sequence[Message]) -> Iterator[ChangeRows]:
    """Return what `Reach` has noted of each market, for products that the catalogue has been given."""
    tables: dict[tuple[About, str, tuple[str, ...]], list[Row]] = defaultdict(list)
    for product in products:
        named = {f.ITEM_ID: product["handle"]}
        for market, values in product["markets"].items():
            tables[About.PRODUCTS, market, tuple(values)].append(named | values)
        for variant in product["variants"]:
            for market, values in variant["markets"].items():
                tables[About.VARIANTS, market, tuple(values)].append(
                    named | {f.VARIANT_ID: str(variant["id"])} | values
                )
    for (about, market, _), rows in tables.items():
        values = pl.DataFrame(rows, {name: f.STANDARD_TYPES[name] for name in rows[0]}).to_dict()
        if "description" in values:
            values["description"] = without_markup(values["description"])
        yield ChangeRows(about, values, market, only_known=True)


def _alias(name: str, prefix: str = "at") -> str:
    """A field's alias may hold only ASCII letters, digits and underscores."""
    return f"{prefix}_{name.encode().hex()}"
