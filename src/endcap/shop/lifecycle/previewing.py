"""The shop as it would be after an import. Nothing is trained, and nothing of the export is kept."""

from contextlib import suppress
from dataclasses import dataclass, field

from endcap.data.dataset import Dataset
from endcap.data.tables import Tables
from endcap.engine.loading import load_version
from endcap.errors import ModelError
from endcap.people.ledger import Ledger
from endcap.shop.lifecycle.checks import broken_data
from endcap.shop.lifecycle.fitting import TrainingInputs
from endcap.shop.lifecycle.importing import ImportRequest, read_import
from endcap.shop.settings import ShopSettings
from endcap.store.folder import Folder
from endcap.store.link import existing_store


@dataclass(frozen=True)
class ImportChanges:
    """What an import changes. Products and customers are compared with those of the serving model."""

    new_rows: int
    known_rows: int
    changed_rows: int
    new_products: int
    new_customers: int
    withdrawn_products: int  # which could be offered, and no longer can


@dataclass(frozen=True)
class ImportPreview:
    export: Tables
    data: Dataset  # the whole history, with the export and the live events
    changes: ImportChanges | None = None  # none for a shop's first import
    held_back_for: list[str] = field(default_factory=list)


def preview_import(folder: Folder, request: ImportRequest) -> ImportPreview:
    """Read an export into the history as `train_into` does, and stop before the training."""
    with folder.training_alone(), existing_store(folder) as store:
        settings, erased = ShopSettings.of(folder.settings), Ledger.of(folder).finished()
        new = read_import(folder, request, settings, erased)
        inputs = TrainingInputs.gather(folder, settings, store, new, erased)
        with suppress(ModelError):  # there is no model yet, or it is damaged
            serving = load_version(folder, folder.current().model, settings.for_engine())
            reasons = [] if request.replace else broken_data(inputs, serving)
            return ImportPreview(new.tables, inputs.data, _changes(inputs, serving.data), reasons)
        return ImportPreview(new.tables, inputs.data)


def _changes(inputs: TrainingInputs, before: Dataset) -> ImportChanges:
    after, added = inputs.data, inputs.history.added
    assert added is not None
    was_offered, is_offered = (data.items.ids.filter(data.offered) for data in (before, after))
    return ImportChanges(
        new_rows=added.counts.new,
        known_rows=added.counts.known,
        changed_rows=added.counts.changed,
        new_products=int((before.items.encode(after.items.ids) < 0).sum()),
        new_customers=int((before.users.encode(after.users.ids) < 0).sum()),
        withdrawn_products=int((~was_offered.is_in(is_offered.implode())).sum()),
    )
