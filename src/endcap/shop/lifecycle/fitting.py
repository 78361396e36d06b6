"""A shop's imported history and its live state, made into a dataset and then an engine."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from endcap import progress
from endcap.data.build import build_dataset
from endcap.data.dataset import Dataset
from endcap.data.events import PURCHASE
from endcap.data.tables import Tables
from endcap.engine.engine import Engine
from endcap.engine.settings import EngineSettings
from endcap.engine.warmup import warm
from endcap.experiments.plans import Plan
from endcap.experiments.variant_models import open_experiments, with_variant_models
from endcap.merchandising.controls import without_people
from endcap.models.popularity import Popular
from endcap.shop.live.stored_settings import stored_in, with_stored
from endcap.shop.settings import ShopSettings
from endcap.store import address_of
from endcap.store.folder import Folder
from endcap.training.train import train

if TYPE_CHECKING:
    from endcap.store.store import Store


@contextmanager
def existing_store(folder: Folder, url: str | None = None) -> Iterator["Store | None"]:
    """None for a shop that has never been live."""
    address = address_of(folder.path, url)
    if isinstance(address, Path) and not address.exists():
        yield None
        return
    from endcap.store.store import Store

    with closing(Store.of(folder, url)) as store:
        yield store


@dataclass(frozen=True)
class Lesson:
    data: Dataset
    settings: ShopSettings
    serving: EngineSettings  # with the store's placements and rules, since they may name a model or a mode
    live: dict[str, Any]  # for the model's manifest: how much of the log is in the data, and what that added
    plans: tuple[Plan, ...] = ()  # of the experiments that are under way

    @staticmethod
    def of(
        history: Tables,
        settings: ShopSettings,
        store: "Store | None",
        on_read: Callable[[Dataset], None] | None = None,
    ) -> "Lesson":
        mark, serving, imported = None, settings.for_engine(), history
        if store:
            from endcap.shop.lifecycle.live_events import with_live_state

            progress.report("Reading the live events")
            history = with_live_state(history, store, mark := store.mark())
        data = build_dataset(history, settings.data)
        if on_read:
            on_read(data)
        if store and any(opted_out := store.opted_out()):
            data = without_people(data, *opted_out)
        if store and (stored := stored_in(store)):
            serving = with_stored(Engine(data, {}, Popular().fit(data)), serving, stored)[0].settings
        plans = tuple(each.plan for each in open_experiments(store)) if store else ()
        live = {"log": mark, "unsold_arrivals": _unsold_arrivals(imported, history, data)}
        return Lesson(data, settings, serving, live, plans)

    def learned(self) -> Engine:
        options = self.settings.train.model_dump(exclude_unset=True)
        engine = train(self.data, self.settings.chosen_model(), settings=self.serving, **options)
        engine = with_variant_models(engine, self.plans, self.settings.train)
        engine.manifest = engine.manifest.replace(**self.live)
        # An engine that cannot answer is never switched to, and the first request finds its kernels cached.
        warm(engine)
        return engine


def _unsold_arrivals(imported: Tables, with_live: Tables, data: Dataset) -> list[str]:
    """Products that no export has listed, and that nobody has bought."""
    if with_live.items is None or with_live.items is imported.items:
        return []
    listed = (imported.events if imported.items is None else imported.items)["item_id"].cast(pl.String)
    names, events = with_live.items["item_id"], data.histories
    added = data.items.encode(names.filter(~names.is_in(listed.implode())))
    unsold = added[(added >= 0) & ~np.isin(added, events.items[events.kinds == PURCHASE])]
    return [data.items[item] for item in unsold.tolist()]
