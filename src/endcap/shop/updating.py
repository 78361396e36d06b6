"""Updating a folder: live events and a newer export are folded into the model that serves.

Where it can, an update adds an increment to the version that was fitted on the history index. Otherwise it
recounts: it reads the whole history again, as a retraining does.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from endcap import compute, progress
from endcap.data.change import DataChange
from endcap.data.dataset import Dataset
from endcap.data.events import DAY
from endcap.data.increments.additions import RecountNeeded
from endcap.data.increments.build import has_left_out, leaving, with_additions
from endcap.data.increments.products import with_sales_of
from endcap.data.product_view import product_parts
from endcap.engine.engine import Engine
from endcap.engine.loading import load_version
from endcap.engine.model_format import add_version, manifest_of
from endcap.engine.settings import EngineSettings
from endcap.errors import EndcapError, HeldBackError
from endcap.history.history import History, Import
from endcap.history.imports import NewImport
from endcap.history.recent import RecentSnapshot, Unindexed
from endcap.history.snapshot import undone_since_settled
from endcap.people.bursts import DROPPED
from endcap.people.controls import opted_in_since, opted_out_of
from endcap.people.ledger import Ledger
from endcap.readers.options import Source
from endcap.shop.lifecycle.checks import broken_data, worse_lists
from endcap.shop.lifecycle.fitting import TrainingInputs, serving_settings
from endcap.shop.lifecycle.importing import ImportRequest, read_import, settings_for
from endcap.shop.lifecycle.retraining import republish
from endcap.shop.lifecycle.tidying import tidy_after_training
from endcap.shop.privacy.erasure import finish_pending
from endcap.shop.settings import ShopSettings
from endcap.store.drafts import draft_beside
from endcap.store.files import Writer
from endcap.store.folder import Folder, reporting_full_disk
from endcap.store.link import existing_store
from endcap.store.partitions import RowCounts, StoredImport
from endcap.store.records import LogMark
from endcap.store.settings_file import Changes
from endcap.training.sizing import check_memory
from endcap.training.update import can_subtract, is_incremental
from endcap.training.update import update as updated_engine

if TYPE_CHECKING:
    from endcap.store.store import Store

# Live events stay out of the index until adding them all once more would cost about as much as copying it.
_MOST_UNINDEXED, _ALWAYS_UNINDEXED = 0.02, 10_000  # of its events, and a number of them
_MOST_ADDED, _ALWAYS_ADDED = 0.25, 20_000  # likewise, of those that increments have brought since a recount
_SHARED_FROM = 1_000_000  # events to count again; with fewer, more threads mostly spin
_LONGEST_SILENCE = 3 * DAY  # before the models' present, which only a recount puts back


class Update(NamedTuple):
    """The new version, and how many more of each it knows."""

    version: str
    events: int
    customers: int
    products: int
    imported: Import | None = None
    recounted: str | None = None  # why the whole history was read again, if it was


def update(
    path: str | PathLike[str],
    events: "Source | None" = None,
    items: "Source | None" = None,
    users: "Source | None" = None,
    *,
    reading: Mapping[str, Any] | None = None,
    as_of: float | None = None,
    threads: int | None = None,
) -> Update:
    """Add a version and switch to it. On any failure, the folder stays as it was."""
    folder = Folder(path)
    folder.current()
    with folder.training():
        done = update_in(folder, ImportRequest(events, items, users, reading or {}, as_of=as_of), threads)
    republish(folder)
    return done


def update_in(
    folder: Folder,
    request: ImportRequest,
    threads: int | None = None,
    is_automatic: bool = False,
    database_url: str | None = None,
) -> Update:
    """`update`, for a caller who holds the folder's training lock.

    One that `is_automatic` takes the place of the last such one among the kept versions. It leaves the history
    index as it is while that lacks few events, since requests find those in the store.
    """
    with suppress(EndcapError):  # one that cannot be finished is obeyed by a recount
        finish_pending(folder.path, database_url)
    with reporting_full_disk(folder), existing_store(folder, database_url) as store:
        settings, changes = settings_for(folder, request, threads=threads)
        with compute.limit_threads(settings.train.threads), draft_beside(folder.indexes) as drafts:
            erased = Ledger.of(folder).finished()
            new = None if request.is_empty else read_import(folder, request, settings, erased)
            return _Job(folder, store, settings, changes, erased, new, is_automatic, drafts).run()


@dataclass(frozen=True)
class _Job:
    folder: Folder
    store: "Store | None"
    settings: ShopSettings
    changes: Changes
    erased: Ledger
    new: NewImport | None
    is_automatic: bool
    drafts: Path  # for the arrays of the next index

    def run(self) -> Update:
        progress.report("Loading the model")
        current = self.folder.current()
        serving = manifest_of(self.folder, current.model)
        version = serving.base if serving.base in current.kept else current.model
        # Rules may read what only the live catalogue has, and no model needs them.
        earlier = load_version(self.folder, version, EngineSettings())
        before, reason, is_indexed = earlier.data, None, True
        try:
            inputs, is_indexed = self._increment(earlier)
        except RecountNeeded as needed:
            reason = str(needed)
            inputs = TrainingInputs.gather(self.folder, self.settings, self.store, self.new, self.erased)
            check_memory(inputs.data, 0)
        engine = self._checked(inputs, earlier)
        follows = (serving.follows or current.model) if self.is_automatic else None
        engine.manifest = engine.manifest.replace(updates=serving.updates + 1)
        if is_indexed:
            version = inputs.switch_to(engine, self.changes, follows)
            tidy_after_training(
                self.folder, self.store, self.settings.retrain, self.settings.data.window_days
            )
        else:
            catalogue = inputs.catalogue if _outgrows_catalogue(inputs, before) else None
            version = add_version(
                self.folder, engine, catalogue=catalogue, left_out=self.erased, base=version, follows=follows
            )
        return Update(
            version,
            events=(engine.manifest.events or 0) - (serving.events or before.n_events),
            customers=inputs.data.n_customers - before.n_customers,
            products=inputs.data.n_items - before.n_items,
            imported=History(self.folder).imports()[-1] if self.new else None,
            recounted=reason,
        )

    def _checked(self, inputs: TrainingInputs, earlier: Engine) -> Engine:
        """Update the engine, unless it fails one of a retraining's checks."""
        _hold_back_for(broken_data(inputs, earlier))
        data, is_reweighed = inputs.data, not _is_weighed_alike(earlier.data, self.settings)
        is_undone = not set(earlier.manifest.imports) <= set(inputs.history.import_ids)
        afresh = data.increment is None and (is_reweighed or is_undone or self._has_dropped_bursts(earlier))
        is_light = data.increment and data.increment.new.n_events < _SHARED_FROM and is_incremental(earlier)
        with compute.limit_threads(1 if is_light else None):
            engine = inputs.finished(updated_engine(earlier, data, settings=inputs.serving, afresh=afresh))
        if is_reweighed:  # the one thing that an update can choose differently
            _hold_back_for(worse_lists(engine, earlier, self.settings.retrain, self.settings.train.objective))
        events = data.n_events
        if increment := data.increment:
            added = increment.new.n_events - increment.old.n_events
            events = earlier.data.n_events + added
            engine.manifest = engine.manifest.replace(added_events=earlier.manifest.added_events + abs(added))
        engine.manifest = engine.manifest.replace(events=events)
        return engine

    def _increment(self, earlier: Engine) -> tuple[TrainingInputs, bool]:
        """Read what is new. Return it, and whether it is to join the history index."""
        folder, store, before = self.folder, self.store, earlier.data
        indexed_to = self._indexed_to(earlier)
        serving = serving_settings(before, self.settings, store)
        mark = LogMark(store.identity, store.head().position) if store else None
        live = Unindexed.of(store, indexed_to, mark.position if mark else None)
        opted_out = partial(opted_out_of, folder, store)
        is_indexed = (
            not self.is_automatic
            or bool(undone_since_settled(folder.partitions.manifest()))
            or live.events > max(_MOST_UNINDEXED * before.n_events, _ALWAYS_UNINDEXED)
            or not is_incremental(earlier)
            or any(own.mode != "live" for own in serving.placements.values())
            or bool(len(leaving(before, opted_out)))  # similar customers and audiences are found in the index
        )
        if is_indexed and store and (sealed := store.seal()) != mark:
            mark, live = sealed, Unindexed.of(store, indexed_to, sealed.position)
        progress.report("Reading what is new")
        history = folder.partitions.reading(
            lambda manifest: RecentSnapshot(
                folder, manifest, store, mark, self.new, indexed_to, is_indexed, live
            )
        )
        draft = history.catalogue_draft()
        catalogue = draft.catalogue
        if history.undone:  # so the draft has been made anew, from the lists that remain
            catalogue = with_sales_of(before.own_catalogue, catalogue)
        additions = history.additions(before, earlier.manifest.lag, catalogue)
        data = with_additions(
            before,
            additions,
            catalogue,
            opted_out,
            merge_in=Writer(self.drafts) if is_indexed else None,
            can_forget=can_subtract(earlier),
        )
        if history.undone and data.histories.times.max(initial=0) < data.end - _LONGEST_SILENCE:
            raise RecountNeeded("the undone import had the latest days of the history")
        return TrainingInputs(
            folder, history, draft, data, self.settings, serving, self.erased, ()
        ), is_indexed

    def _indexed_to(self, earlier: Engine) -> int:
        """Return how far into the live log the engine has learned, if all that has happened since can be added."""
        data, manifest, history = earlier.data, earlier.manifest, self.folder.partitions.manifest()
        standing, log = [each.id for each in history.standing_imports()], data.origin and data.origin.log
        stores = {*history.stores, *([self.store.identity] if self.store else [])}
        if Ledger.of(self.folder).pending:
            raise RecountNeeded("an erasure is under way")
        if not (data.origin and data.origin.fitted_on) or manifest.base:
            raise RecountNeeded(
                "the history has changed under the model, as it does by an erasure or a rollback"
            )
        undone = undone_since_settled(history)
        is_subtracted = can_subtract(earlier) and all(map(_can_be_subtracted, undone))
        expected = sorted([*standing, *(each.id for each in undone if is_subtracted)])
        if not manifest.imports == history.settled_imports == expected:
            raise RecountNeeded("an import has been undone")
        if not _is_weighed_alike(data, self.settings):
            raise RecountNeeded("the settings under [data] have changed")
        if manifest.added_events > max(_MOST_ADDED * data.n_events, _ALWAYS_ADDED):
            raise RecountNeeded("updates have added a quarter of the history")
        if self._has_dropped_bursts(earlier):
            raise RecountNeeded("a burst of browsing has been dropped")
        if self.store is None:
            is_same_log = not stores
        elif log is None:
            is_same_log = len(stores) == 1
        else:
            is_same_log = log.store == self.store.identity and log.position <= self.store.head().position
        if not is_same_log:
            raise RecountNeeded("the live store is another one, or has been restored")
        position = log.position if log else 0
        if self.store and has_left_out(data, opted_in_since(self.store, position)):
            raise RecountNeeded("somebody has opted in again")
        return position

    def _has_dropped_bursts(self, earlier: Engine) -> bool:
        store, origin = self.store, earlier.data.origin
        return bool(
            store and DROPPED in store.documents.kinds_changed(store.position_of(origin and origin.log))
        )


def _can_be_subtracted(undone: StoredImport) -> bool:
    """An earlier endcap deleted an import's records as it undid it, before any update had read them."""
    return not undone.replaces and (bool(undone.records) or undone.counts == RowCounts())


def _outgrows_catalogue(inputs: TrainingInputs, before: Dataset) -> bool:
    """Whether the models now know of products what the folder's catalogue, which `before` has, does not."""
    data, stored = inputs.data, before.own_catalogue
    if data.products is not inputs.catalogue.catalogue or len(stored) != data.n_items:
        return True
    return bool(DataChange(replace(data, **product_parts(stored)), data).rewritten.any())


def _is_weighed_alike(data: Dataset, settings: ShopSettings) -> bool:
    """The rating that shows a liking is worked out from the data, unless it is set."""
    liked = settings.data.liked_rating
    return (
        settings.data.model_dump() | {"liked_rating": data.settings.liked_rating if liked is None else liked}
        == data.settings.model_dump()
    )


def _hold_back_for(reasons: list[str]) -> None:
    if reasons:
        raise HeldBackError(f"{' '.join(reasons)} If that is as it should be, use `endcap train --force`.")
