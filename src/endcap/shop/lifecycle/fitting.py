"""A shop's history and its live state, made into a dataset and then an engine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from endcap import progress
from endcap.catalogue.conflicts import import_notes
from endcap.catalogue.evidence import unsold_arrivals
from endcap.catalogue.versions import CatalogueDraft
from endcap.data.build import build_dataset
from endcap.data.dataset import Dataset
from endcap.data.ragged import Ragged
from endcap.engine.engine import Engine
from endcap.engine.model_format import add_version
from endcap.engine.settings import EngineSettings
from endcap.engine.warmup import warm
from endcap.experiments.plans import Plan
from endcap.experiments.variant_models import open_experiments, with_variant_models
from endcap.history.history import History
from endcap.history.imports import NewImport
from endcap.history.index import earlier_people
from endcap.history.snapshot import Snapshot
from endcap.merchandising.controls import without_people
from endcap.models.onboarding import Onboarding
from endcap.models.popularity import Popular
from endcap.models.rhythms import rhythms_of
from endcap.people.controls import opted_out_of
from endcap.people.ledger import Ledger
from endcap.shop.live.stored_settings import stored_in, with_stored
from endcap.shop.settings import ShopSettings
from endcap.store.folder import Folder
from endcap.store.settings_file import Changes
from endcap.training.train import train

if TYPE_CHECKING:
    from endcap.store.store import Store


@dataclass(frozen=True)
class TrainingInputs:
    """What an import, a retraining and an update all start from. Nothing is stored until `switch_to`."""

    folder: Folder
    history: Snapshot
    catalogue: CatalogueDraft
    data: Dataset
    settings: ShopSettings
    serving: EngineSettings  # with the store's placements and rules, since they may name a model or a mode
    erased: Ledger  # those that `data` obeys
    plans: tuple[Plan, ...]  # of the experiments that are under way

    @staticmethod
    def gather(
        folder: Folder,
        settings: ShopSettings,
        store: "Store | None",
        new: NewImport | None = None,
        erased: Ledger | None = None,
        on_read: Callable[[Dataset], None] | None = None,
    ) -> "TrainingInputs":
        """Read the history, as it would be with a `new` import that obeys `erased`. Hold `folder.training()`."""
        if erased is None:
            erased = Ledger.of(folder).finished()
        progress.report("Reading the history")
        history = History(folder, store).sealed_snapshot(new)
        draft = history.catalogue_draft()
        tables = history.tables(draft.catalogue)
        if listing := next((each for each in tables.readings if each.subject == "items"), None):
            listing.notes += import_notes(draft.conflicts, draft.catalogue)
        earlier = None if new and new.replaces else earlier_people(folder)
        data = build_dataset(tables, settings.data, earlier, draft.catalogue)
        if on_read:
            on_read(data)
        if opted_out := opted_out_of(folder, store, data):
            data = without_people(data, opted_out.users, opted_out.visitors)
        serving = serving_settings(data, settings, store)
        plans = tuple(each.plan for each in open_experiments(store)) if store else ()
        return TrainingInputs(folder, history, draft, data, settings, serving, erased, plans)

    def trained(self) -> Engine:
        options = self.settings.train.model_dump(exclude_unset=True)
        engine = train(self.data, self.settings.chosen_model(), settings=self.serving, **options)
        return self.finished(with_variant_models(engine, self.plans, self.settings.train))

    def finished(self, engine: Engine) -> Engine:
        engine.manifest = engine.manifest.replace(unsold_arrivals=unsold_arrivals(self.data.own_catalogue))
        return ready_to_save(engine)

    def switch_to(self, engine: Engine, changes: Changes | None = None, follows: str | None = None) -> str:
        """Store the new import, the history index and the engine, and return the version that now serves."""
        keep = self.settings.retrain.keep_models
        return add_version(
            self.folder,
            engine,
            history=self.history,
            catalogue=self.catalogue,
            settings=changes,
            left_out=self.erased,
            keep=keep,
            follows=follows,
        )


def ready_to_save(engine: Engine) -> Engine:
    """Raise whatever a request would, since an engine that cannot answer is never switched to."""
    data = engine.data
    if data.increment is None:
        warm(engine)  # and the first request finds its kernels cached
    else:  # only the models are new, and the rules would first index the whole catalogue
        _try_models(engine)
        rhythms_of(data)
    Onboarding(data)  # these sums are then saved with the rest, so that no worker counts them
    return engine


def _try_models(engine: Engine) -> None:
    data = engine.data
    ends = Ragged.of([[0], [data.n_items - 1]])  # the last is new, if any product is
    queries = data.queries_for(np.array([0, -1], np.int32), viewed=ends, cart=ends)
    queries = replace(queries, texts=[data.items[0]] * len(queries))
    for model in {*engine.models.values(), engine.fallback}:
        model.explain(queries, model.retrieve(queries, 10).items)


def serving_settings(data: Dataset, settings: ShopSettings, store: "Store | None") -> EngineSettings:
    """Return the file's settings, with the store's placements and rules."""
    serving = settings.for_engine()
    if store and (stored := stored_in(store)):
        return with_stored(Engine(data, {}, Popular().fit(data)), serving, stored)[0].settings
    return serving
