"""Taking erased people out of the history index, and out of the sums of the model that was fitted on it.

Their events can be subtracted only while the index still has them, so that cannot wait for the next update.
"""

from contextlib import suppress
from dataclasses import replace

from endcap import progress
from endcap.arrays import Indices
from endcap.data.dataset import Dataset
from endcap.data.identities import Names
from endcap.data.increments.additions import RecountNeeded
from endcap.data.partitions import rows_of
from endcap.engine.engine import Engine
from endcap.engine.model_format import revise_version
from endcap.history.index import read_index, write_index
from endcap.people.person_rows import without_rows
from endcap.store.folder import Folder
from endcap.training.update import can_subtract, update


def forget_in_index(folder: Folder, erased: Names, engines: dict[str, Engine], is_whole: bool) -> bool:
    """Return whether the index held any of the erased people. Hold `folder.locked()`.

    Args:
        engines: The kept versions.
        is_whole: The history has lost no events but those under their names. If it has, or if the models cannot
            subtract, the next update recounts.
    """
    index = read_index(folder)
    version = _fitted_on(index.name, folder.current().model, engines) if is_whole else None
    data = engines[version].data if version else index.dataset()
    if len(people := rows_of(data, erased)):
        rest = without_rows(data, people)
        name = write_index(folder, rest, index.log)
        if version:  # should this be cut short, the version names another index, which is safe
            with suppress(RecountNeeded):
                revise_version(folder, version, _subtracted(engines[version], people, rest), people, name)
        folder.switch(replace(folder.current(), index=name))
    folder.prune()
    return bool(len(people))


def _fitted_on(index: str | None, serving: str, engines: dict[str, Engine]) -> str | None:
    """Return the version that the next update starts from, if it can subtract what this index holds."""
    version = (engines[serving].manifest.base or serving) if serving in engines else serving
    engine = engines.get(version)
    if not (index and engine and engine.data.origin and engine.data.origin.fitted_on == index):
        return None
    return version if can_subtract(engine) else None


def _subtracted(engine: Engine, people: Indices, rest: Dataset) -> Engine:
    # A server imports this file, and leaves a shop of this size to another process.
    from endcap.data.increments.build import with_departures
    from endcap.shop.lifecycle.fitting import ready_to_save

    progress.report("Subtracting from the models")
    fresh, manifest = update(engine, with_departures(engine.data, people, rest)), engine.manifest
    gone = engine.data.n_events - rest.n_events
    fresh.manifest = manifest.replace(
        search=fresh.manifest.search, events=rest.n_events, added_events=manifest.added_events + gone
    )
    return ready_to_save(fresh)
