"""Taking an import out of the history and out of the models."""

from os import PathLike

from endcap.engine.model_format import manifest_of
from endcap.errors import ModelError
from endcap.history.history import History, Import
from endcap.shop.lifecycle.importing import ImportRequest
from endcap.shop.lifecycle.retraining import retrain_in
from endcap.shop.redis.publishing import republish
from endcap.shop.updating import update_in
from endcap.store.folder import Folder


def undo_import(path: str | PathLike[str], import_id: str | int, database_url: str | None = None) -> Import:
    """Undo an import, and switch to a model that does not rest on it.

    That takes a training if the models were chosen and tuned on the import, and otherwise only an update.
    """
    folder = Folder(path)
    folder.current()
    with folder.training_alone():
        undone = History(folder).undo(import_id)
        if _was_trained_before(folder, undone):
            update_in(folder, ImportRequest(), database_url=database_url)
            republish(folder, database_url)
        else:
            retrain_in(folder, force=True, database_url=database_url)
    return undone


def _was_trained_before(folder: Folder, imported: Import) -> bool:
    try:
        trained_at = manifest_of(folder, folder.current().model).trained_at
    except ModelError:
        return False
    return trained_at is not None and trained_at < imported.imported_at
