"""Going back to a kept model, which leaves the catalogue and the history as they are."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike

from endcap.engine.loading import load_version
from endcap.engine.model_format import manifest_of
from endcap.errors import ConflictError, ModelError, NotFoundError
from endcap.shop.settings import ShopSettings
from endcap.store.folder import Current, Folder


def rollback(path: str | PathLike[str], to: str | None = None, database_url: str | None = None) -> str:
    """Serve the model that served before this one, or the kept version `to`. Only the model goes back.

    The service's own updates then pause, until the next training or `update`.
    """
    folder = Folder(path)
    folder.current()
    with folder.locked():
        current = folder.current()
        if to is None and (to := _version_before(folder, current)) is None:
            raise ConflictError(
                f"{current.model} is the oldest model that is kept, so there is none to go back to."
            )
        if to == current.model:
            return to
        if to not in current.kept:
            raise NotFoundError(f"There is no version {to!r}. Those kept are {', '.join(folder.versions())}.")
        load_version(folder, to, ShopSettings.of(folder.settings).for_engine())  # refuses a damaged one
        kept = (current.model, *(name for name in current.kept if name != to))
        folder.switch(replace(current, model=to, kept=kept, is_rolled_back=True))
    return to


def _version_before(folder: Folder, current: Current) -> str | None:
    """The service's own updates count as the version that they follow, unless nothing came before that."""
    follows = None
    with suppress(ModelError):
        follows = manifest_of(folder, current.model).follows
    earlier = [name for name in current.kept if name < (follows or current.model)]
    return earlier[-1] if earlier else follows if follows in current.kept else None
