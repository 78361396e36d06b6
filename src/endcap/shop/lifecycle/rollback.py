"""Going back to a kept model, with today's stock and prices."""

from contextlib import closing, suppress
from os import PathLike
from typing import Any

import numpy as np

from endcap.data.attributes import ItemAttributes
from endcap.data.availability import stated_availability
from endcap.engine.engine import Engine
from endcap.engine.model_format import load_version
from endcap.errors import ConflictError, ModelError, NotFoundError
from endcap.history.history import History
from endcap.shop.settings import ShopSettings
from endcap.shop.shop import Shop
from endcap.store.folder import Folder

_TRADE = ("price", "stock")


def rollback(path: str | PathLike[str], to: str | None = None, database_url: str | None = None) -> str:
    """Serve the model that served before this one, or the kept version `to`. Only the model goes back."""
    folder = Folder(path)
    folder.current()
    with folder.locked():
        current = folder.current()
        if (
            to is None
            and (to := next((v for v in reversed(current.kept) if v < current.model), None)) is None
        ):
            raise ConflictError(
                f"{current.model} is the oldest model that is kept, so there is none to go back to."
            )
        if to == current.model:
            return to
        if to not in current.kept:
            raise NotFoundError(f"There is no version {to!r}. Those kept are {', '.join(folder.versions())}.")
        target = load_version(folder, to, ShopSettings.of(folder.settings).for_engine())
        with (
            suppress(ModelError),
            closing(Shop(path, database_url=database_url)) as shop,
        ):  # it may be damaged
            if newer := _imported_since(shop, target):
                shop.update_items(newer)
        kept = (current.model, *(name for name in current.kept if name != to))
        folder.switch(current._replace(model=to, kept=kept))
    return to


def _imported_since(shop: Shop, target: Engine) -> list[dict[str, Any]]:
    """An older model holds an older product list. What a later import changed, at today's values."""
    if (imported := History(shop.folder).side_tables("items", "variants").items) is None:
        return []
    old, shelf = target.data, shop.engine.shelf
    rows = old.items.encode(imported["item_id"])
    stated = stated_availability(ItemAttributes(imported))
    differs = (rows < 0) | (stated != old.offered[rows]).fill_null(False).to_numpy()
    trade = [name for name in _TRADE if name in imported.columns]
    for name in trade:
        values = imported[name].cast(float).to_numpy().astype(np.float32)
        differs |= ~np.isnan(values) & (values != old.catalogue.numbers(name)[rows])
    changes = []
    for at in np.flatnonzero(differs).tolist():
        if (item := shelf.find(name := imported["item_id"][at])) < 0:
            continue
        fields = [each for each in imported.columns if each in shelf] if rows[at] < 0 else trade
        change = {each: value for each in fields if (value := shelf.value(each, item)) is not None}
        change.pop("available", None)
        # A product marked unavailable stays hidden when stock arrives, so say so only if the stock does not.
        if "stock" not in change or (change["stock"] > 0) != shelf.offered[item]:
            change["available"] = bool(shelf.offered[item])
        changes.append(change | {"item_id": name})
    return changes
