"""Finding customers, and what each has done. The shop has the last word, so nobody erased is shown."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.console.views.products import Product, product, product_at
from endcap.console.views.text_search import closest_first, searchable
from endcap.data.dataset import Dataset
from endcap.shop.shop import Shop
from endcap.store.email_hashes import HASH_PREFIX

_NAME_COLUMNS = ("name", "fullname", "customername", "firstname", "givenname", "lastname", "surname")
_REGULARS = 500
_FACTS_SHOWN = 6


class PastEvent(NamedTuple):
    kind: str
    product: Product
    time: float | None


class CustomerCard(NamedTuple):
    id: str
    name: str
    facts: dict[str, Any]
    events: int
    opted_out: bool
    history: list[PastEvent]  # newest first

    def details(self, facts: int) -> list[str]:
        """What tells them from a namesake: their id, unless it is a hash or in their name, and so many facts."""
        own_id = [] if HASH_PREFIX in self.id or self.id in self.name else [self.id]
        return [*own_id, *(str(value)[:30] for value in islice(self.facts.values(), facts))]


def customer(shop: Shop, name: str, latest: int = 0) -> CustomerCard | None:
    """With their `latest` events, those since training included. None if they are unknown."""
    request, shelf = shop.enriched(name), shop.engine.shelf
    data = shelf.data
    row = data.users.find(request.user)
    if row < 0 and not request.events:
        return None
    events, kinds = data.histories, {code: kind for kind, code in data.settings.kind_codes().items()}
    trained = range(*events.offsets[row : row + 2]) if row >= 0 else range(0)
    history = [
        PastEvent(each.kind, product(shelf, each.item), each.time) for each in request.events[::-1][:latest]
    ]
    for at in trained[::-1][: latest - len(history)]:
        moment = shelf.gap.on_calendar(events.times[at : at + 1]).item() if data.has_time else None
        history.append(PastEvent(kinds[events.kinds[at]], product_at(shelf, int(events.items[at])), moment))
    own_id = data.users[row] if row >= 0 else shop.folder.hasher.text(name)
    known = data.user_attributes.row(row) if 0 <= row < len(data.user_attributes) else {}
    called = " ".join(filter(None, (str(known.pop(column, None) or "") for column in _name_columns(data))))
    facts = {
        column: value
        for column, value in known.items()
        if column != "user_id" and value not in (None, "") and HASH_PREFIX not in str(value)
    }
    return CustomerCard(
        own_id,
        called or f"Customer {own_id.removeprefix(HASH_PREFIX)[:8] if HASH_PREFIX in own_id else own_id}",
        dict(islice(facts.items(), _FACTS_SHOWN)),
        len(trained) + len(request.events),
        request.opted_out,
        [] if request.opted_out else history,
    )


def find_customers(shop: Shop, text: str, most: int) -> list[CustomerCard]:
    """By part of an id or name, closest first, or by a whole e-mail address, since only its hash is kept."""
    shelf = shop.engine.shelf
    rows = closest_first(shelf.of_data(_searchable), text)[: 2 * most]
    found = _known(shop, [text, *(shelf.data.users[row] for row in rows.tolist())])
    return list({each.id: each for each in islice(found, most + 1)}.values())[:most]


def regulars(shop: Shop, start: int, most: int, latest: int = 0) -> list[CustomerCard]:
    """Customers with a good deal of history, to try things on."""
    shelf = shop.engine.shelf
    rows = np.roll(shelf.of_data(_regulars), -start)[: 4 * most].tolist()
    found = _known(shop, [shelf.data.users[row] for row in rows], latest)
    return list(islice((each for each in found if not each.opted_out), most))


def _known(shop: Shop, names: Iterable[str], latest: int = 0) -> Iterator[CustomerCard]:
    return filter(None, (customer(shop, name, latest) for name in names))


def _name_columns(data: Dataset) -> list[str]:
    columns = data.user_attributes.columns
    return [name for name in columns if "".join(filter(str.isalpha, name.lower())) in _NAME_COLUMNS]


def _searchable(data: Dataset) -> pl.Series:
    ids = data.users.ids.cast(pl.String).str.replace(f"^{HASH_PREFIX}.*", "")
    return searchable([ids, *map(data.user_attributes.column, _name_columns(data))])


def _regulars(data: Dataset) -> Array:
    lengths = data.histories.lengths[: len(data.users)]
    busier = np.flatnonzero(lengths >= max(np.quantile(lengths, 0.7), 1)) if len(lengths) else lengths
    return np.random.default_rng(0).permutation(busier)[:_REGULARS]
