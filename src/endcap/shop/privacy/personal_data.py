"""One person: every name that they go by, and all that the shop holds on them."""

import json
from collections.abc import Iterator
from contextlib import closing, suppress
from os import PathLike
from typing import Any

import polars as pl

from endcap.data.identities import AliasIndex, Identities, Names
from endcap.data.partitions import rows_of
from endcap.data.tables import Tables, stacked
from endcap.engine.engine import Engine
from endcap.engine.loading import load_version
from endcap.engine.settings import EngineSettings
from endcap.errors import ConfigError, ModelError
from endcap.history.history import History
from endcap.ids import id_text
from endcap.models.stored import Stored
from endcap.people.ledger import Ledger
from endcap.people.links import stored_links
from endcap.people.person_rows import their_rows
from endcap.store.folder import Folder
from endcap.store.records import OPTED_OUT
from endcap.store.store import Store

_ABOUT_PEOPLE = ("events", "users", "identities", "sign_ins")


def named(folder: Folder, user: object, visitor: object) -> Names:
    """As the shop stores them."""
    users, visitors = (
        frozenset({folder.hasher.text(id_text(name))} - {""} if name is not None else ())
        for name in (user, visitor)
    )
    if not users and not visitors:
        raise ConfigError("Name the person: a customer's id or e-mail address, or a visitor's id.")
    return Names(users, visitors)


def history_of(folder: Folder, where: pl.Expr | None = None) -> Tables:
    """Return what is kept of the imports, whether it counts or not: of the events, only those `where`."""
    imports = History(folder).kept_imports(where)
    frames: dict[str, Any] = {
        name: stacked(*(getattr(each, name) for each in imports)) for name in _ABOUT_PEOPLE
    }
    events = frames.pop("events")
    return Tables(**frames) if events is None else Tables(events.drop("row"), **frames)


def kept_engines(folder: Folder) -> dict[str, Engine]:
    """Those that can be read."""
    engines = {}
    for version in folder.versions():
        with suppress(ModelError):
            engines[version] = load_version(folder, version, EngineSettings())
    return engines


def identities_of(history: Tables, engines: dict[str, Engine], store: Store) -> Identities:
    """An export may tie an address to an account, and a live event that account to a browser."""
    indexed = [
        Tables(identities=AliasIndex(engine.data.users).frame()) for engine in list(engines.values())[-1:]
    ]
    return Identities.of(history, stored_links(store), *indexed)


def events_around(folder: Folder, asked: Names, engines: dict[str, Engine], store: Store) -> pl.Expr:
    """Return the condition for `history_of` that leaves out no event which bears on these people."""
    names = identities_of(history_of(folder), engines, store).all_names(asked, shared_browsers=True)
    return History(folder).kept_around(names)


def export(
    path: str | PathLike[str], user: object = None, visitor: object = None, database_url: str | None = None
) -> dict[str, Any]:
    """Everything about one person, as plain data. An e-mail address appears as its hash, which is all there is."""
    folder = Folder(path)
    engines, asked = kept_engines(folder), named(folder, user, visitor)
    with closing(Store.of(folder, database_url)) as store:
        history = history_of(folder, events_around(folder, asked, engines, store))
        names = identities_of(history, engines, store).all_names(asked)
        live = store.subject(names.users, names.visitors).export()
    if Ledger.of(folder).opted_out_among(names.users, names.visitors):
        opt_out = {"kind": OPTED_OUT, "value": ""}
        live["controls"] += [opt_out] * (opt_out not in live["controls"])
    rows = their_rows(history, names)
    return {
        "user_ids": sorted(names.users),
        "visitor_ids": sorted(names.visitors),
        "imported": {
            name: json.loads(getattr(history, name).filter(rows[name]).write_json()) for name in rows
        },
        "live": live,
        "models": {version: _in_model(engine, names) for version, engine in engines.items()},
    }


def _in_model(engine: Engine, names: Names) -> dict[str, Any]:
    data, people = engine.data, rows_of(engine.data, names)
    events, kinds = (
        data.histories.take(people),
        {code: name for name, code in data.settings.kind_codes().items()},
    )
    times = engine.shelf.gap.on_calendar(events.times)
    history = zip(events.items.tolist(), events.kinds.tolist(), times.tolist(), strict=True)

    def lists() -> Iterator[tuple[str, list[str]]]:
        for name, model in engine.models.items():
            if isinstance(model, Stored) and len(model.by_person[0]):
                yield (
                    name,
                    [data.items[item] for item in model.by_person[0][people].ravel().tolist() if item >= 0],
                )

    return {
        "history": [
            {"item_id": data.items[item], "event": kinds[kind], "time": time if data.has_time else None}
            for item, kind, time in history
        ],
        "stored_lists": dict(lists()),
    }
