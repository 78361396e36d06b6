"""Products as a card shows them, and finding them by name."""

import re
from typing import NamedTuple
from zlib import crc32

import numpy as np

from endcap.arrays import Array, Mask
from endcap.console.views.text_search import holding, searchable
from endcap.data.dataset import Dataset
from endcap.merchandising.shelf import Shelf

_PICTURE = re.compile(r"https://[^\s\\]+|/[^\s\\]+", re.IGNORECASE)
_PAGE = re.compile(r"https?://[^\s\\]+", re.IGNORECASE)
_SEARCHED = ("item_id", "title", "brand")
_TINTS = 8


class Product(NamedTuple):
    id: str
    title: str
    brand: str | None = None
    category: str | None = None
    price: float | None = None
    picture: str | None = None
    url: str | None = None
    on_sale: bool = False
    currency: str | None = None

    @property
    def initials(self) -> str:
        """Stands in for a picture."""
        own = self.title.removeprefix(self.brand or "").split() or self.title.split()
        return "".join([word[0] for word in own if word[0].isalnum()][:2]).upper()

    @property
    def tint(self) -> int:
        return crc32((self.category or self.id).encode(errors="replace")) % _TINTS


def product(shelf: Shelf, name: str) -> Product:
    """One that the catalogue lacks goes by its id."""
    return product_at(shelf, item) if (item := shelf.find(name)) >= 0 else Product(name, name)


def product_at(shelf: Shelf, item: int) -> Product:
    brand, category, price, picture, url = (
        shelf.value(name, item) for name in ("brand", "category", "price", "image_url", "url")
    )
    return Product(
        shelf.ids[item],
        shelf.titles[item],
        brand,
        category,
        price,
        picture if isinstance(picture, str) and _PICTURE.fullmatch(picture) else None,
        url if isinstance(url, str) and _PAGE.fullmatch(url) else None,
        bool(shelf.offered[item]),
        shelf.value("currency", item),
    )


def usual_currency(shelf: Shelf) -> str:
    """The code that the catalogue gives its bestseller's price, or nothing."""
    return next((each.currency or "" for each in bestsellers(shelf, shelf.offered, 1)), "")


def find_products(shelf: Shelf, text: str, most: int, among: Mask | None = None) -> list[Product]:
    """An exact id first, then the bestsellers among those whose id, title and brand hold every word."""
    names = shelf.cached(find_products, _SEARCHED, lambda: searchable(map(shelf.series, _SEARCHED)))
    is_found = holding(names, text)
    found = bestsellers(shelf, is_found if among is None else is_found & among, most)
    exact = [product_at(shelf, item) for item in shelf.known([text])]
    return list({each.id: each for each in exact + found}.values())[:most]


def bestsellers(shelf: Shelf, among: Mask, most: int) -> list[Product]:
    order = np.append(shelf.of_data(_by_sales), np.arange(shelf.data.n_items, len(among)))
    return [product_at(shelf, item) for item in order[among[order]][:most].tolist()]


def _by_sales(data: Dataset) -> Array:
    return np.argsort(-np.bincount(data.histories.items, minlength=data.n_items), kind="stable")
