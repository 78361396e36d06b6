"""Trains on an upload, in a process of its own, so that the server's lists are not slowed."""

import json
import subprocess
import sys
import traceback
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from endcap import progress
from endcap.console.uploads.files import Upload
from endcap.console.web.remedies import for_owner
from endcap.engine.engine import Engine
from endcap.errors import EndcapError, HeldBackError
from endcap.shop.lifecycle import retraining, status
from endcap.shop.lifecycle.fitting import TrainingInputs
from endcap.shop.lifecycle.importing import ImportRequest, train_into
from endcap.shop.redis.publishing import republish
from endcap.shop.settings import AUTO, ShopSettings
from endcap.store.folder import Folder

PATIENCE = 100  # seconds for a training to begin, since on a busy server it comes last

_STEPS_KEPT = 6
_QUICK_MODEL = "cooccurrence"
_UNEXPECTED = (
    "Something went wrong inside endcap. Whoever runs the server will find the cause in retrain.log."
)


@dataclass(frozen=True)
class TrainingChoices:
    """What the owner chose on the review page. All holds for later trainings, but a quick effort and `force`."""

    objective: str
    effort: str = "full"  # or "quick", or "usual": with the model that the shop's settings name
    force: bool = False


def start(folder: Folder, choices: TrainingChoices) -> subprocess.Popen[bytes]:
    """`status.read` follows it."""
    return retraining.spawn(folder, [__name__, str(folder.path.resolve()), json.dumps(asdict(choices))])


def _train(folder: Folder, choices: TrainingChoices) -> None:
    upload = Upload(folder)
    with folder.training(), status.recording(folder) as record:
        record.update(steps=[], of_upload=True)

        def note(activity: str) -> None:
            step = activity.partition(":")[0].partition(",")[0]
            record["steps"] = [*(each for each in record["steps"] if each != step), step][-_STEPS_KEPT:]

        # The status keeps only an error's text, and the page shows it.
        try:
            with progress.also_listening(note):
                _import(folder, upload, choices)
        except EndcapError as error:
            record["may_force"] = isinstance(error, HeldBackError)
            raise EndcapError(upload.without_folders(for_owner(error))) from error
        except Exception as error:
            traceback.print_exc()
            raise EndcapError(_UNEXPECTED) from error
        upload.discard()
        record.update(state="switched", version=folder.current().model, was_quick=choices.effort == "quick")
    republish(folder)


def _import(folder: Folder, upload: Upload, choices: TrainingChoices) -> None:
    review = upload.review or {"reading": {}, "replace": False}
    request = ImportRequest(
        *upload.sources, reading=review["reading"], replace=review["replace"], force=choices.force
    )
    settings, is_quick = ShopSettings.of(folder.settings), choices.effort == "quick"
    # With a setting named, the new lists are not held back for being worse. Quick ones are expected to be.
    is_as_before = choices.objective == settings.train.objective and not is_quick
    train_into(
        folder,
        request,
        model=AUTO if choices.effort == "full" and settings.model != AUTO else None,
        assignments=None if is_as_before else {"train.objective": choices.objective},
        learn=_quickly if is_quick else TrainingInputs.trained,
    )


def _quickly(inputs: TrainingInputs) -> Engine:
    """The shop's settings keep their own model, for the next training."""
    return replace(inputs, settings=inputs.settings.model_copy(update={"model": _QUICK_MODEL})).trained()


if __name__ == "__main__":
    with suppress(EndcapError):  # the status holds it
        _train(Folder(sys.argv[1]), TrainingChoices(**json.loads(sys.argv[2])))
