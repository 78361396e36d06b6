import os
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import count

import pytest

from endcap import Shop
from endcap.catalogue.patches import patch
from endcap.catalogue.snapshot import Catalogue
from endcap.readers import read_tables


class Keeper:
    """A catalogue in memory, changed as a shop changes it."""

    def __init__(self, folder):
        self.catalogue, self._folder, self._files = Catalogue(), folder, count()

    def imports(self, text, saved_at=None):
        path = self._folder / f"list-{next(self._files)}.csv"
        path.write_text(text)
        if saved_at:
            os.utime(path, (saved_at, saved_at))
        tables = read_tables(items=path)
        changes = [each if saved_at else _as_of_now(each) for each in tables.products]
        self.catalogue = self.catalogue.apply(changes)
        return tables.readings[0]

    def patch(self, item_id, as_of=None, **values):
        self.catalogue = self.catalogue.apply([patch([{"item_id": item_id, **values}], as_of)])

    def on_sale(self, market=None, now=None):
        shop = self.catalogue.at(market, now)
        return [name for name, is_offered in zip(shop.ids, shop.offered, strict=True) if is_offered]

    def why(self, name, market=None):
        return self.catalogue.at(market).availability(self.catalogue.find(name)).name.lower()

    def value(self, name, attribute, market=None, now=None):
        return self.catalogue.at(market, now).value(attribute, self.catalogue.find(name))


def _as_of_now(change):
    """A file's time is too coarse to follow a change of a moment ago."""
    return replace(change, as_of=None)


@pytest.fixture
def shop(tmp_path):
    return Keeper(tmp_path)


@pytest.fixture
def saved(tmp_path):
    """Writes a file, as of now or of a given moment."""

    def save(name, text, at=None):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        os.utime(path, (at or time.time(),) * 2)  # the file system's own clock is coarse
        return path

    return save


@pytest.fixture
def trained(tmp_path):
    """Trains a real shop, with a model that needs no time."""
    with ExitStack() as stack:

        def train(events=None, items=None, **options):
            shop = Shop.train(tmp_path / "shop", events, items, model="popular", force=True, **options)
            return stack.enter_context(shop)

        yield train
