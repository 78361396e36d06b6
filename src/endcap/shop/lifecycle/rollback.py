"""Going back to a kept model, which leaves the catalogue and the history as they are."""

from os import PathLike

from endcap.engine.model_format import load_version
from endcap.errors import ConflictError, NotFoundError
from endcap.shop.settings import ShopSettings
from endcap.store.folder import Folder


def rollback(path: str | PathLike[str], to: str | None = None, database_url: str | None = None) -> str:
    """Serve the model that served before this one, or the kept version `to`. Only the model goes back."""
    folder = Folder(path)
    folder.current()
    with folder.locked():
        current = folder.current()
        if (
            to is None
            and (to := next((v for v in reversed(current.kept) if v < current.model), None)) is None
        ):
            raise ConflictError(
                f"{current.model} is the oldest model that is kept, so there is none to go back to."
            )
        if to == current.model:
            return to
        if to not in current.kept:
            raise NotFoundError(f"There is no version {to!r}. Those kept are {', '.join(folder.versions())}.")
        load_version(folder, to, ShopSettings.of(folder.settings).for_engine())  # refuses a damaged one
        kept = (current.model, *(name for name in current.kept if name != to))
        folder.switch(current._replace(model=to, kept=kept))
    return to
