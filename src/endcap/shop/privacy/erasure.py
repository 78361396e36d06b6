"""Erasing one person from the store, the imported history, every kept model and Redis.

`begin_erasure` takes a moment in a shop of any size, and the erasure holds from then on. It leaves the person's
hashed names pending in the ledger. `finish_pending` rewrites the files, and can be repeated if it is cut short.
"""

import shutil
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from functools import reduce
from operator import or_
from os import PathLike
from time import time

import polars as pl

from endcap import progress
from endcap.data.identities import Identities, Names, among
from endcap.data.tables import Tables
from endcap.engine.engine import Engine
from endcap.engine.model_format import forget_in_version
from endcap.errors import ModelError
from endcap.history.history import History
from endcap.history.index import read_index
from endcap.people.held_controls import forget_saved
from endcap.people.ledger import USER, VISITOR, Ledger, distinct, names_in, tell_backups, without_erased
from endcap.people.person_rows import their_orders
from endcap.shop.privacy.forgetting import forget_in_index
from endcap.shop.privacy.personal_data import events_around, history_of, identities_of, kept_engines, named
from endcap.shop.redis import keyspace
from endcap.shop.shop import Shop
from endcap.store.folder import Folder
from endcap.store.records import ATTRIBUTE, CONTROLS, OPTED_OUT, VARIANT
from endcap.store.store import Store

Counts = dict[str, int]  # of what was erased, by place

_PLACES = ("live_events", "served_lists", "imported_events", "models", "published_lists")


def erase(
    path: str | PathLike[str], user: object = None, visitor: object = None, database_url: str | None = None
) -> Counts:
    """Erase a person, and return once it is finished. A training that is running obeys it, and is not waited for."""
    folder = Folder(path)
    folder.current()
    asked = named(folder, user, visitor)
    with closing(Store.of(folder, database_url)) as store:
        _mark(folder, store, asked)
    return finish_pending(path, database_url) or dict.fromkeys(_PLACES, 0)


def begin_erasure(shop: Shop, user: object = None, visitor: object = None) -> None:
    """Make a person unknown from the next request on. `finish_pending` has to follow."""
    asked = named(shop.folder, user, visitor)
    names = shop.people.all_names(asked)
    _mark(shop.folder, shop.store, names)
    tell_backups(shop.folder)
    keyspace.withdraw(shop.folder, names)


def finish_pending(path: str | PathLike[str], database_url: str | None = None) -> Counts | None:
    """Complete the erasures that have been begun, or that a restored backup predates. None if there are none."""
    folder = Folder(path)
    if not Ledger.of(folder).pending:
        return None
    with folder.locked(), closing(Store.of(folder, database_url)) as store:
        if not (
            begun := Ledger.of(folder).unfinished()
        ).erased:  # another process has finished them meanwhile
            return None
        tell_backups(folder)
        found, engines = dict.fromkeys(_PLACES, 0), kept_engines(folder)
        by_moment = _find(folder, store, begun, engines)
        around = events_around(folder, reduce(or_, by_moment.values(), Names()), engines, store)
        history = history_of(folder, around)
        identities = identities_of(history, engines, store)
        erased, names = _erase_in_store(folder, store, begun, by_moment, history, identities, found)
        tell_backups(folder)
        _erase_in_files(folder, erased, names, around, engines, found)
        if keyspace.options_of(folder):
            with keyspace.connected() as redis:
                there = redis.people()
                found["published_lists"] = redis.withdraw(
                    names | erased.erased_among(there.users, there.visitors)
                )
        Ledger.update(folder, lambda ledger: ledger.having_finished(erased))
    return found


def _mark(folder: Folder, store: Store, names: Names, moment: float | None = None) -> Ledger:
    """Put names in the ledger, and take from them whatever a request would read. Return their erasure alone."""
    keys = sorted(names.keys())
    with (
        store.transaction()
    ):  # so that each event of theirs comes before the moment, or is checked against it
        erasure = Ledger(folder.hasher).erasing(names, time() if moment is None else moment)
        opted_out = names_in(store.facts.of_each(keys, [OPTED_OUT]))
        Ledger.update(folder, lambda ledger: ledger.noting(opted_out).joined(erasure))
        if added := store.add_tombstones(erasure.erased):
            keys = [key for key in keys if erasure.digest_of(key) in added]
            store.facts.delete(keys, [*CONTROLS, ATTRIBUTE, VARIANT])
            store.tail.retire_people(keys, max(erasure.erased.values()))
    return erasure


def _find(folder: Folder, store: Store, begun: Ledger, engines: dict[str, Engine]) -> dict[float, Names]:
    """Return who the digests are, by when they were erased. Every id that the shop knows is hashed, once."""
    progress.report("Finding the person")
    listed, named = history_of(folder), History(folder).kept_ids()
    aliases = identities_of(listed, engines, store).aliases
    indexed = read_index(folder, parts=("users", "visitors")).parts
    users, visitors = map(set, store.people())
    users.update(named.users, distinct(listed, "user_id", "alias"), aliases["alias"], aliases["user_id"])
    users.update(indexed["users"])
    visitors.update(named.visitors, distinct(listed, "visitor_id"), indexed["visitors"])
    by_moment: dict[float, Names] = defaultdict(Names)
    for user, moment in begun.dates(USER, users).items():
        by_moment[moment] |= Names(users=frozenset([user]))
    for visitor, moment in begun.dates(VISITOR, visitors).items():
        by_moment[moment] |= Names(visitors=frozenset([visitor]))
    return by_moment


def _erase_in_store(
    folder: Folder,
    store: Store,
    begun: Ledger,
    by_moment: dict[float, Names],
    history: Tables,
    identities: Identities,
    found: Counts,
) -> tuple[Ledger, Names]:
    """Erase people under all their names. Return that whole erasure, and the names."""
    erased, everybody = begun, Names()
    progress.report("Erasing from the live events")
    for moment, asked in sorted(by_moment.items()):
        names = identities.all_names(asked)
        everybody |= names
        # Their other names and their orders go into the ledger first, as the rows that tell of them are about to go.
        erased = erased.joined(_mark(folder, store, names, moment))
        subject = store.subject(names.users, names.visitors, moment)
        erased = erased.erasing(Names(), moment, subject.orders | their_orders(history.events, names, moment))
        erased.add_to(folder)
        events, lists = subject.delete()
        found["live_events"] += events
        found["served_lists"] += lists
    store.add_tombstones(erased.erased)  # so that a webhook that is sent again is refused
    store.scrub()
    return erased, everybody


def _erase_in_files(
    folder: Folder, erased: Ledger, names: Names, around: pl.Expr, engines: dict[str, Engine], found: Counts
) -> None:
    folder.prune()
    for waiting in (folder.uploads, folder.spool):  # an upload, or a pull from the store, may name them
        shutil.rmtree(waiting, ignore_errors=True)
    forget_saved(folder, erased.erased)
    progress.report("Erasing from the imported history")
    removed = History(folder).rewrite_imports(lambda tables: without_erased(tables, erased), around)
    found["imported_events"] = removed.height
    # The index has the others under a guest or a shared browser, where only a recount finds them.
    is_named = pl.col("user_id").is_not_null() | among("visitor_id", names.visitors)
    is_whole = removed.select((is_named | (pl.col("event") == "return")).all()).item()
    is_resumed = not (removed.height or found["live_events"])  # so what had been removed is no longer known
    was_indexed = forget_in_index(folder, names, engines, is_whole and not is_resumed)
    for version in engines:
        progress.report(f"Erasing from {version}")
        found["models"] += forget_in_version(folder, version) or was_indexed
    _drop_unreadable(folder, engines)


def _drop_unreadable(folder: Folder, readable: dict[str, Engine]) -> None:
    """A model that cannot be read cannot be rewritten either."""
    current = folder.current()
    if (kept := tuple(name for name in current.kept if name in readable)) != current.kept:
        folder.switch(replace(current, kept=kept))
        folder.prune()
    if current.model not in readable:
        raise ModelError(
            f"The person may still be in {current.model}, which cannot be read. Run `endcap rollback` or "
            "`endcap retrain`, and erase them again."
        )
