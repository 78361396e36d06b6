"""Erasing one person from the store, the imported history, every kept model and Redis.

Their hashed names go on the folder's list first, as pending. Whatever is cut short after that is finished later.
"""

import shutil
from contextlib import closing
from dataclasses import replace
from os import PathLike
from time import time

from endcap import progress
from endcap.engine.engine import Engine
from endcap.engine.model_format import forget_in_index, forget_in_version
from endcap.errors import ModelError
from endcap.history.history import History
from endcap.people.erasures import USER, VISITOR, Erasures, without_erased
from endcap.people.person_rows import Names
from endcap.shop.privacy.backups import tell_backups
from endcap.shop.privacy.personal_data import all_names, history_of, kept_engines, named
from endcap.shop.redis import keyspace
from endcap.store.folder import Folder
from endcap.store.store import Store


def erase(
    path: str | PathLike[str], user: object = None, visitor: object = None, database_url: str | None = None
) -> dict[str, int]:
    """Returns how much was found, by place. It does not wait for a running retraining, which obeys it too."""
    folder = Folder(path)
    folder.current()
    asked = named(folder, user, visitor)
    with folder.locked(), closing(Store.of(folder, database_url)) as store:
        progress.report("Finding the person")
        engines = kept_engines(folder)
        names = all_names(asked, history_of(folder), engines, store)
        live = store.export(names.users, names.visitors)
        earlier = Erasures.of(folder)
        listed = earlier.adding(names, time())
        listed.save(folder)
        store.erase(names.users, names.visitors)
        if earlier.pending:
            _erase_in_store(store, earlier.unfinished())
        found = _finish(folder, listed, engines, None if earlier.pending else names)
    return {"live_events": len(live["events"]), "served_lists": len(live["lists"]), **found}


def finish_pending(path: str | PathLike[str], database_url: str | None = None) -> bool:
    """Complete the erasures that a crash or an outage cut short, or that a restored backup predates."""
    folder = Folder(path)
    if not Erasures.of(folder).pending:
        return False
    with folder.locked(), closing(Store.of(folder, database_url)) as store:
        if not (listed := Erasures.of(folder)).pending:  # it was under way, and has ended while this waited
            return False
        _erase_in_store(store, listed.unfinished())
        _finish(folder, listed, kept_engines(folder), None)
    return True


def _erase_in_store(store: Store, erased: Erasures) -> None:
    users, visitors = store.people()
    for user, moment in erased.dates(USER, users).items():
        store.erase([user], before=moment)
    for visitor, moment in erased.dates(VISITOR, visitors).items():
        store.erase([], [visitor], before=moment)
    store.add_tombstones(erased.times)  # so that a webhook that is sent again is refused


def _finish(
    folder: Folder, listed: Erasures, engines: dict[str, Engine], names: Names | None
) -> dict[str, int]:
    """`names` are those of all who are pending, if they are at hand."""
    tell_backups(folder, listed)
    erased = replace(listed.unfinished(), names=names)
    found = {"imported_events": 0, "models": 0, "published_lists": 0}
    folder.prune()
    shutil.rmtree(folder.uploads, ignore_errors=True)  # an export that waits in the console may name them
    progress.report("Erasing from the imported history")
    found["imported_events"] = History(folder).rewrite_imports(lambda tables: without_erased(tables, erased))
    was_indexed = forget_in_index(folder, erased)
    for version in engines:
        progress.report(f"Erasing from {version}")
        found["models"] += forget_in_version(folder, version) or was_indexed
    _drop_unreadable(folder, engines)
    if keyspace.options_of(folder):
        with keyspace.connected() as redis:
            if names is None:
                there = redis.people()
                names = erased.among(there.users, there.visitors)
            found["published_lists"] = redis.withdraw(names)
    replace(listed, pending=frozenset()).save(folder)
    return found


def _drop_unreadable(folder: Folder, readable: dict[str, Engine]) -> None:
    """A model that cannot be read cannot be rewritten either."""
    current = folder.current()
    if (kept := tuple(name for name in current.kept if name in readable)) != current.kept:
        folder.switch(current._replace(kept=kept))
        folder.prune()
    if current.model not in readable:
        raise ModelError(
            f"The person may still be in {current.model}, which cannot be read. Run `endcap rollback` or "
            "`endcap retrain`, and erase them again."
        )
