"""What kind of thing each product is. Similar products, diversity, search and the ranker all read this one answer.

A product's type is the first of these that it has:

1. its `product_type` column;
2. its category and title, in a shop whose titles are the names of kinds, such as "SHREDDED CHEESE";
3. the head noun of its title, such as "lunch bag", unless titles are names of their own, as those of films are;
4. its category.

A family is broader: the category, or failing that the last word of the type, such as "bag".
"""

from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import orjson
import polars as pl

from endcap.arrays import Array, Indices
from endcap.data.dataset import Dataset
from endcap.models.features.fields import as_numbers, as_text
from endcap.models.features.head_nouns import HeadNouns

_PRODUCTS_PER_KIND = 5  # a title that so many share...
_PRICES_PER_KIND = 3  # ...at so many prices names a kind, and not one product in several sizes
_PRICE_BAND = 0.4  # in log price: a band spans a factor of 1.5
_TITLES_PER_NOUN = 3  # where most head nouns are rarer than this, titles do not say what a product is
_FEW_TITLES = 200  # a smaller range may have one product of each kind

_known: WeakKeyDictionary[object, "ProductTypes"] = WeakKeyDictionary()


class TypeCodes(NamedTuple):
    """One code for each product, or -1."""

    types: Indices
    families: Indices


@dataclass(frozen=True, eq=False)
class ProductTypes:
    """The types of one catalogue. Codes run from 0, and hold for that catalogue alone."""

    codes: Indices  # by product; -1 where nothing is known
    families: Indices  # likewise
    names: list[str]  # by type
    _keys: pl.DataFrame  # `key` and `code` of each type
    _family_keys: pl.DataFrame
    _titles_are_kinds: bool
    _nouns: HeadNouns | None

    @classmethod
    def learn(cls, products: pl.DataFrame) -> "ProductTypes":
        """Work out the types from a table of products, of which any column may be absent."""
        rows = _described(products)
        titles_are_kinds, nouns, heads = _titles_are_kinds(rows), None, None
        if not titles_are_kinds:
            nouns, heads = _learn_nouns(rows)
        keyed = _keyed(rows, titles_are_kinds, heads)
        types = _numbered(keyed.group_by("key").agg(pl.col("name").mode().min()))
        families = _numbered(keyed.select(key="family").unique())
        codes = _codes_of(keyed["key"], types), _codes_of(keyed["family"], families)
        return cls(*codes, types["name"].to_list(), types, families, titles_are_kinds, nouns)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def are_from_nouns(self) -> bool:
        """Whether they were read from words of the titles, so that one such as "kit" may cover unlike things."""
        return self._nouns is not None

    def named(self, codes: Indices) -> pl.Series:
        """Return the name of each type in `codes`, or null for -1."""
        return pl.Series([*self.names, None], dtype=pl.String).gather(codes)

    def of_new(self, products: pl.DataFrame) -> TypeCodes:
        """Return the codes of products that were added or reworded later. An unseen type or family is -1."""
        rows = _described(products)
        heads = self._nouns.of(rows["title"], rows["brand"]) if self._nouns else None
        keyed = _keyed(rows, self._titles_are_kinds, heads)
        return TypeCodes(_codes_of(keyed["key"], self._keys), _codes_of(keyed["family"], self._family_keys))

    def extended_to(self, products: pl.DataFrame) -> "ProductTypes":
        """Return the types of a catalogue that starts with this one's products."""
        if products.height == len(self.codes):
            return self
        types, families = self.of_new(products[len(self.codes) :])
        return replace(self, codes=np.append(self.codes, types), families=np.append(self.families, families))


def product_types(data: Dataset) -> ProductTypes:
    """Return the types of a dataset's products, which are worked out once for each catalogue.

    An increment keeps the earlier ones, so a new product of a type that is new too has none yet.
    """
    if data.catalogue not in _known:
        if data.increment:
            _known[data.catalogue] = product_types(data.increment.before).extended_to(data.catalogue.frame)
        else:
            _known[data.catalogue] = ProductTypes.learn(data.catalogue.frame)
    return _known[data.catalogue]


def types_to_save(data: Dataset) -> dict[str, Array]:
    """Return the dataset's types as arrays, if they have been worked out, so that loading need not do it again."""
    if (types := _known.get(data.catalogue)) is None:
        return {}
    nouns = types._nouns
    words = {
        "names": types.names,
        "keys": types._keys["key"].to_list(),
        "family_keys": types._family_keys["key"].to_list(),
        "titles_are_kinds": types._titles_are_kinds,
        "nouns": nouns
        and [nouns.odds.select("stem", "odds").rows(), nouns.phrases.to_list(), nouns.compounds],
    }
    return {
        "codes": types.codes,
        "families": types.families,
        "words": np.frombuffer(orjson.dumps(words), np.uint8),
    }


def restore_types(data: Dataset, saved: dict[str, Array]) -> None:
    """Make what `types_to_save` returned the dataset's types."""
    words, nouns = orjson.loads(saved["words"].tobytes()), None
    if words["nouns"]:
        odds, phrases, compounds = words["nouns"]
        odds = pl.DataFrame(odds, {"stem": pl.String, "odds": pl.Float64}, orient="row")
        nouns = HeadNouns(odds, pl.Series(phrases, dtype=pl.String), compounds)
    keys, family_keys = (
        _numbered(pl.DataFrame({"key": words[name]}, {"key": pl.String})) for name in ("keys", "family_keys")
    )
    _known[data.catalogue] = ProductTypes(
        saved["codes"], saved["families"], words["names"], keys, family_keys, words["titles_are_kinds"], nouns
    )


def _described(products: pl.DataFrame) -> pl.DataFrame:
    """The columns that count, in lower case, with blanks as nulls."""

    def column(name: str) -> pl.Series:
        blank = pl.repeat(None, products.height, dtype=pl.String, eager=True)
        return products[name] if name in products.columns else blank

    texts = {
        name: as_text(column(name)).str.to_lowercase().str.strip_chars().replace("", None)
        for name in ("product_type", "title", "category", "brand")
    }
    first_category = pl.col("category").str.extract(r"^([^|]*[^| ])")
    return pl.DataFrame(texts).with_columns(first_category, price=as_numbers(column("price")))


def _titles_are_kinds(rows: pl.DataFrame) -> bool:
    titled = rows.drop_nulls("title")
    groups = titled.group_by("title").agg(pl.len(), prices=pl.col("price").drop_nulls().n_unique())
    has_prices = titled["price"].null_count() < titled.height
    kinds = groups.filter(
        pl.col("len") >= _PRODUCTS_PER_KIND, pl.col("prices") >= _PRICES_PER_KIND * has_prices
    )
    return kinds["len"].sum() > titled.height / 2


def _learn_nouns(rows: pl.DataFrame) -> tuple[HeadNouns | None, pl.DataFrame | None]:
    """Return what was learned and each product's head noun, or nothing where titles do not say what things are."""
    titles = (
        rows.drop_nulls("title")
        .group_by("title")
        .agg(pl.col("brand", "category").min(), pl.col("price").filter(pl.col("price") > 0).median())
        .sort("title")
    )
    categories = (titles["category"].rank("dense").cast(pl.Int64) - 1).fill_null(-1).to_numpy()
    traits = [[categories], _price_bands(titles["price"])]
    nouns, heads = HeadNouns.learn(titles["title"], titles["brand"], traits)
    shared = heads.drop_nulls("noun").filter(pl.len().over("noun") >= _TITLES_PER_NOUN)
    if titles.height >= _FEW_TITLES and shared.height < titles.height / 2:
        return None, None
    heads = heads.with_columns(titles["title"])
    return nouns, rows.select("title").join(heads, on="title", how="left", maintain_order="left").drop(
        "title"
    )


def _price_bands(prices: pl.Series) -> list[Array]:
    """Three overlapping codings, so that two prices on either side of an edge still count as near."""
    logs = prices.log()
    steps = (logs - (logs.min() or 0)) / _PRICE_BAND
    return [(steps + shift / 3).floor().cast(pl.Int64).fill_null(-1).to_numpy() for shift in range(3)]


def _keyed(rows: pl.DataFrame, titles_are_kinds: bool, heads: pl.DataFrame | None) -> pl.DataFrame:
    """Each product's `key`, `name` and `family`, as text."""
    stated, title, category = pl.col("product_type"), pl.col("title"), pl.col("category")
    key = name = noun = pl.lit(None, pl.String)
    if titles_are_kinds:
        key, name = category.fill_null("") + " / " + title, title
    elif heads is not None:
        rows = rows.hstack(heads)
        key, name, noun = pl.col("phrase"), pl.col("name"), pl.col("noun")
    key = pl.coalesce("stated: " + stated, key, "category: " + category)
    return rows.select(
        key=key,
        name=pl.coalesce(stated, name, category),
        family=pl.coalesce("category: " + category, noun, key),
    )


def _numbered(keys: pl.DataFrame) -> pl.DataFrame:
    return keys.drop_nulls("key").sort("key").with_columns(code=pl.int_range(pl.len(), dtype=pl.Int32))


def _codes_of(keys: pl.Series, numbered: pl.DataFrame) -> Indices:
    found = keys.alias("key").to_frame().join(numbered, on="key", how="left", maintain_order="left")
    return np.array(found["code"].fill_null(-1), np.int32)
