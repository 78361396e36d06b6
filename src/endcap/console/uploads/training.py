"""Trains on an upload, in a process of its own, so that the server's lists are not slowed."""

import json
import subprocess
import sys
from contextlib import suppress
from typing import Any

from endcap import progress
from endcap.console.uploads.files import Upload
from endcap.console.uploads.remedies import as_fields
from endcap.errors import EndcapError
from endcap.shop.lifecycle import retraining, status
from endcap.store.folder import Folder

PATIENCE = 100  # seconds for a training to begin, since on a busy server it comes last

_STEPS_KEPT = 6


def start(folder: Folder, choices: dict[str, Any]) -> subprocess.Popen[bytes]:
    """`choices` are `model`, `settings` and `replace`, as `Shop.train` takes them. `status.read` follows it."""
    return retraining.spawn(folder, [__name__, str(folder.path.resolve()), json.dumps(choices)])


def _train(folder: Folder, model: str | None, settings: dict[str, Any], replace: bool) -> None:
    from endcap.shop.lifecycle.importing import ImportRequest, train_into

    upload = Upload(folder)
    with folder.training(), status.recording(folder) as record:
        record.update(steps=[], of_upload=True)

        def note(activity: str) -> None:
            step = activity.partition(":")[0].partition(",")[0]
            record["steps"] = [*(each for each in record["steps"] if each != step), step][-_STEPS_KEPT:]

        with progress.also_listening(note):
            reading = (upload.review or {}).get("reading", {})
            request = ImportRequest(*upload.sources, reading=reading, replace=replace)
            try:
                train_into(folder, request, model=model, assignments=settings)
            except EndcapError as error:
                error.args = (error.worded(as_fields),)  # the status keeps only its text
                raise
        upload.discard()
        record.update(state="switched", version=folder.current().model)
    retraining.republish(folder)


if __name__ == "__main__":
    with suppress(EndcapError):  # the status holds it
        _train(Folder(sys.argv[1]), **json.loads(sys.argv[2]))
