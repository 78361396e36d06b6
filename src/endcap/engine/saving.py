"""`Engine.save`: an engine in memory becomes a shop folder, or the next version of one."""

from contextlib import closing
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from endcap.catalogue import versions
from endcap.catalogue.versions import CatalogueDraft
from endcap.data.build import build_dataset
from endcap.data.dataset import Dataset
from endcap.data.tables import Tables
from endcap.engine.model_format import add_version
from endcap.errors import ConfigError
from endcap.history.history import History
from endcap.history.imports import NewImport, hashed
from endcap.history.index import earlier_people
from endcap.history.released_catalogue import released_lists
from endcap.merchandising.controls import without_people
from endcap.people.controls import opted_out_of
from endcap.people.ledger import ERASED, Ledger, without_erased
from endcap.store import address_of
from endcap.store.files import copy_tree
from endcap.store.folder import ADDRESS_KEY, Folder
from endcap.store.link import existing_store
from endcap.store.settings_file import Changes, read_settings

if TYPE_CHECKING:
    from endcap.engine.engine import Engine

_UNSAVED = "Python"  # stands for an import's id, on changes that were made in memory


def save(engine: "Engine", path: str | PathLike[str]) -> None:
    """Write a shop folder, or add a version to one. Nothing that the folder has recorded is discarded.

    The engine's export joins the folder's history as an import. An engine that was loaded from another folder
    brings that folder's history, erasures, controls and product changes along.
    """
    folder, data = Folder(path), engine.data
    origin = Folder(data.origin.folder) if data.origin else None
    if origin and (not origin.is_trained or origin.path.resolve() == folder.path.resolve()):
        origin = None
    with folder.training():
        read_settings(folder.settings)
        _adopt_key(data, origin, folder)
        is_new = not folder.is_trained
        if not is_new:
            folder.current()
        if origin and (origin.path / ERASED).exists():
            Ledger.of(origin).add_to(folder)
        if origin and is_new:
            _copy_records(origin, folder, engine.live.database_url)
        export = data.tables or (_all_of(origin, engine.live.database_url) if origin and not is_new else None)
        if export is None and not origin:
            draft = None if folder.partitions.manifest().imports else CatalogueDraft(folder, None, None)
            add_version(folder, engine, catalogue=draft, settings=_settings_of(engine))
            return
        new = None
        if export:
            new = NewImport(without_erased(hashed(export, folder.hasher), Ledger.of(folder)), export.read_at)
        with existing_store(folder) as store:
            history = History(folder, store).sealed_snapshot(new)
            draft = history.catalogue_draft(origin.current().catalogue if origin and is_new else None)
            draft.add(engine.shelf.unsaved, _UNSAVED)
            indexed = None
            if history.imports or store or engine.shelf.unsaved:  # more is known than the engine's data
                tables = history.tables(draft.catalogue)
                indexed = build_dataset(tables, data.settings, earlier_people(folder), draft.catalogue)
                if opted_out := opted_out_of(folder, store, indexed):
                    indexed = without_people(indexed, opted_out.users, opted_out.visitors)
            add_version(
                folder,
                engine,
                history=history,
                catalogue=draft,
                indexed=indexed,
                settings=_settings_of(engine),
            )


def _copy_records(origin: Folder, folder: Folder, database_url: str | None) -> None:
    """Give a new folder the history and the live state of another. Rules go with the engine's settings."""
    with origin.locked_if_writable(), existing_store(origin, database_url) as store:
        copy_tree(origin.partitions.root, folder.partitions.root, leaving_out=origin.indexes)
        copy_tree(origin.path / versions.FOLDER, folder.path / versions.FOLDER)
        address = address_of(folder.path)
        if store and not isinstance(address, str):  # or the two share the database that the environment names
            from endcap.store.store import Store

            address.parent.mkdir(mode=0o700, exist_ok=True)
            store.backup(address)
            with closing(Store(address, folder)) as copy:
                copy.documents.clear()


def _all_of(origin: Folder, database_url: str | None) -> Tables:
    with existing_store(origin, database_url) as store:
        history = History(origin, store)
        newest = max((each.as_of for each in history.imports()), default=0.0)
        snapshot, name = history.snapshot(), origin.current().catalogue
        products = released_lists(origin) + versions.kept_changes(origin, store, name)
        tables = snapshot.tables(snapshot.catalogue_draft().catalogue)
        return replace(tables, products=tuple(products), read_at=newest)


def _settings_of(engine: "Engine") -> Changes:
    """Return what it takes for the folder to answer, and to train again, as this engine did."""
    settings: dict[tuple[str, ...], Any] = {
        (name,): value for name, value in engine.settings.model_dump(mode="json", exclude_unset=True).items()
    }
    sections = {"data": engine.data.settings.model_dump(mode="json", exclude_defaults=True)}
    if not engine.data.has_ratings:
        sections["data"].pop("liked_rating", None)
    if asked := engine.manifest.asked:
        settings["model",] = asked.model
        sections["train"] = asked.train
    return {
        **settings,
        **{(section, name): v for section, given in sections.items() for name, v in given.items()},
    }


def _adopt_key(data: Dataset, origin: Folder | None, folder: Folder) -> None:
    """Addresses that are already hashed can be found only under the key that hashed them."""
    if data.users.hasher:
        key = data.users.hasher.key.decode()
        if folder.key(ADDRESS_KEY, first=key) != key:
            raise ConfigError(
                f"{folder.path} belongs to another shop: its e-mail addresses are hashed with another key. "
                "Save this engine to a new folder."
            )
    elif origin and origin.key_file(ADDRESS_KEY).exists():
        folder.key(ADDRESS_KEY, first=origin.key(ADDRESS_KEY))  # its history may hold hashes all the same
