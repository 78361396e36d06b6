"""How a view of the catalogue reuses what earlier snapshots worked out, and redoes only what has changed."""

from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple, TypeVar

from endcap.arrays import Indices
from endcap.catalogue import attributes
from endcap.catalogue import fields as f
from endcap.catalogue.cache import Cache, Entry, Revision
from endcap.catalogue.records import CatalogueTables
from endcap.catalogue.selection import ProductRows

Made = TypeVar("Made")

_MOST_LAGGING = 64  # changed products by which a column may lag, while nobody reads them in it


class PricePeriod(NamedTuple):
    """A stretch of time in which no sale starts or ends, and ages stay as they are."""

    prices_since: float
    start: float
    end: float


class CachedView:
    """One snapshot's records in one market and period, with the cache that the market's snapshots share."""

    def __init__(
        self,
        records: CatalogueTables,
        revision: Revision,
        layers: tuple[str, ...],
        period: PricePeriod,
        cache: Cache,
    ) -> None:
        self.records, self.period, self.layers = records, period, layers
        self._revision, self._cache = revision, cache
        self._token = object()
        self._signatures: dict[str, tuple[object, ...]] = {}

    def __contains__(self, name: str) -> bool:
        """Whether this attribute can be read."""
        raise NotImplementedError

    def _sale_token(self, reads: Collection[str]) -> object:
        """Changes when something goes on or off sale, if that bears on these attributes."""
        raise NotImplementedError

    def selection(self, products: Indices | None = None) -> ProductRows:
        return ProductRows(self.records, self.layers, self.period.start, products)

    def cached(self, key: Hashable, reads: Collection[str], make: Callable[[], Made]) -> Made:
        """`make()`, kept until one of the attributes that it `reads` changes, or it falls out of use."""
        entry = self._cache.get(key)
        if entry is not None and entry.view is self._token:
            return entry.value
        signature = self._signature(reads)
        value = entry.value if entry is not None and entry.signature == signature else make()
        self._cache.put(key, Entry(value, self._token, signature, self._revision, self.period.prices_since))
        return value

    def _lasting(
        self,
        key: Hashable,
        reads: Collection[str],
        compute: Callable[[ProductRows], Made],
        redo: Callable[[Made, ProductRows], Made],
        only: Collection[int] | None = None,
    ) -> Made:
        """As `cached`, for what can be brought up to date by working out the products that changed.

        With `only`, the result is right for those products alone. That saves copying a column after each change.
        """
        entry = self._cache.lasting.get(key)
        if entry is not None and entry.view is self._token:
            return entry.value
        signature = self._signature(reads, with_sale=False)
        if entry is not None and entry.signature == signature:
            value = entry.value
        elif entry is not None and (changed := self._changed_since(entry, reads)) is not None:
            if only is not None and len(changed) < _MOST_LAGGING and set(changed.tolist()).isdisjoint(only):
                return entry.value
            value = redo(entry.value, self.selection(changed))
        else:
            value = compute(self.selection())
        self._keep(key, value, signature)
        return value

    def _keep(self, key: Hashable, value: object, signature: tuple[object, ...]) -> None:
        """A request that still reads an older snapshot leaves the newer one's entry alone."""
        entry = self._cache.lasting.get(key)
        if entry is None or entry.revision.number <= self._revision.number:
            self._cache.lasting[key] = Entry(
                value, self._token, signature, self._revision, self.period.prices_since
            )

    def _changed_since(self, entry: Entry, reads: Collection[str] = (f.PRICE,)) -> Indices | None:
        if entry.period != self.period.prices_since and not f.OFFER_FIELDS.isdisjoint(reads):
            return None
        return self._revision.changed_since(entry.revision.token)

    def _signature(self, reads: Collection[str], with_sale: bool = True) -> tuple[object, ...]:
        """Equal for two assortments in which these attributes are the same."""
        revision = self._revision
        signature: list[object] = [revision.shape]
        for name in reads:
            if (tokens := self._signatures.get(name)) is None:
                fields = attributes.fields_behind(name)
                tokens = (name in self, *map(revision.fields.get, fields))
                if f.PRICE in fields or name == "age_days":
                    tokens += (self.period.start if name == "age_days" else self.period.prices_since,)
                self._signatures[name] = tokens
            signature.append(tokens)
        if with_sale and reads:
            signature.append(self._sale_token(reads))
        return tuple(signature)
