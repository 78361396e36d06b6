"""From an export to a model: upload it, see how it was understood, correct that, train, and read the result."""

from pathlib import PurePath
from typing import Any

from fastapi import Response
from starlette.datastructures import UploadFile

from endcap.console.uploads import training
from endcap.console.uploads.files import SUBJECTS, Upload
from endcap.console.uploads.review import code_question
from endcap.console.web.calls import Call, TheCall, address
from endcap.console.web.routing import MAX_UPLOAD_BYTES, page_router
from endcap.data.tables import Subject
from endcap.errors import ConfigError, ConflictError
from endcap.history.history import History, Import
from endcap.readers.headers.vocabulary import COMMON
from endcap.readers.options import flag_prefix
from endcap.service.routes.models import started
from endcap.shop.lifecycle import status
from endcap.shop.settings import ShopSettings

router = page_router("start")

_OPTIONS = ("date_order", "decimal", "timezone", "encoding", "overlap")


@router.get("")
def start(call: TheCall) -> Response:
    folder = call.service.folder
    upload, state = Upload(folder), status.read(folder)
    if state["state"] == "running" and state.get("of_upload"):
        return call.render("start/training.html", training=state)
    if (review := upload.review) is None:
        imports = History(folder).imports() if call.service.is_ready else []
        return call.render(
            "start/upload.html",
            limit=MAX_UPLOAD_BYTES,
            imports=imports,
            undoable=_undoable(imports),
            file_names=lambda each: [PurePath(source).name for source in each.sources],
        )
    return call.render(
        "start/review.html",
        review=review,
        files={subject: [path.name for path in upload.files(subject)] for subject in SUBJECTS},
        limit=MAX_UPLOAD_BYTES,
        prefix=flag_prefix,
        code_questions={
            key: code_question(key) for key in [*review["reading"].get("codes", {}), *review["asked_codes"]]
        },
        settings=ShopSettings.of(folder.settings),
        failure=state if state["state"] in ("failed", "interrupted") and call.text("tried") else None,
    )


@router.post("/upload")
def receive(call: TheCall) -> Response:
    """The files join those that are there. A kind of file that is not sent keeps its corrections."""
    upload = _idle_upload(call)
    sent = {
        subject: [
            each for each in call.fields.getlist(subject) if isinstance(each, UploadFile) and each.filename
        ]
        for subject in SUBJECTS
    }
    if not (changed := [subject for subject in SUBJECTS if sent[subject]]):
        raise ConfigError("Choose a file of orders, or one of products, first.")
    for subject in changed:
        upload.add(subject, [(each.filename or "", each.file) for each in sent[subject]])
    _read_again(upload, changed)
    return call.go(address("start"))


@router.post("/remove")
def remove(call: TheCall) -> Response:
    upload = _idle_upload(call)
    subjects = [subject for subject in SUBJECTS if subject == call.text("subject")]
    for subject in subjects:
        upload.remove(subject, call.text("name"))
    _read_again(upload, [subject for subject in subjects if not upload.files(subject)])
    return call.go(address("start"))


@router.post("/correct")
def correct(call: TheCall) -> Response:
    upload = _idle_upload(call)
    upload.read(_corrections(call, upload), bool(call.text("replace")))
    return call.go(address("start"))


@router.post("/undo")
def undo(call: TheCall) -> Response:
    _idle_upload(call)
    folder, history = call.service.folder, History(call.service.folder)
    if call.text("id") not in (each.id for each in _undoable(history.imports())):
        raise ConflictError("That import can no longer be undone.")
    history.undo(call.text("id"))
    started(folder, call.service.retrain, training.PATIENCE)
    return call.go(
        address("start"), "The import is undone. The lists follow when the new training has finished."
    )


@router.post("/discard")
def discard(call: TheCall) -> Response:
    _idle_upload(call).discard()
    return call.go(address("start"))


@router.post("/train")
def train(call: TheCall) -> Response:
    upload, folder = _idle_upload(call), call.service.folder
    reading, replace = _corrections(call, upload), bool(call.text("replace"))
    if (seen := upload.review) and (reading, replace) != (seen["reading"], seen["replace"]):
        upload.read(reading, replace)
    if not seen or not (review := upload.review) or review["problem"]:
        return call.go(address("start"))
    if replace != seen["replace"] or set(review["doubts"]) - set(seen.get("doubts", ())):
        return call.go(address("start"), "Your changes alter what is imported. Check it, and then train.")
    choices = training.TrainingChoices(
        call.text("objective", "purchases"), call.text("effort", "usual"), bool(call.text("force"))
    )
    if not started(
        folder, lambda: call.service.follow(training.start(folder, choices)), training.PATIENCE
    ).started_at:
        return call.go(
            address("start"), "The server is busy, and the training has yet to begin. Reload in a moment."
        )
    return call.go(address("start/result"))


@router.get("/progress")
def progress(call: TheCall) -> Response:
    if (state := status.read(call.service.folder))["state"] == "running":
        return call.render("parts/progress.html", training=state, source="start/progress")
    return call.go(address("start/result"))


@router.get("/result")
def result(call: TheCall) -> Response:
    state = status.read(call.service.folder)
    if state["state"] == "running":
        return call.render("start/training.html", training=state)
    if state["state"] != "switched":
        return call.go(address("start", tried="yes"))
    call.service.open_shop()
    call.shop.refresh()
    return call.render("start/result.html", engine=call.shop.engine, was_quick=state.get("was_quick"))


def _idle_upload(call: Call) -> Upload:
    if status.read(call.service.folder)["state"] == "running":
        raise ConflictError(
            "A training is under way. Try again when it has finished; Models shows its progress."
        )
    return Upload(call.service.folder)


def _undoable(imports: list[Import]) -> list[Import]:
    """A shop must be left with an import."""
    remaining = [each for each in imports if each.state != "undone"]
    return [each for each in remaining if each.can_undo and len(remaining) > 1]


def _read_again(upload: Upload, changed: list[Subject]) -> None:
    """The columns that were chosen for the `changed` kinds of file were about other files."""
    review = upload.review or {"reading": {"columns": {}}, "replace": False}
    theirs = {flag_prefix(subject) + name for subject in changed for name in COMMON[subject]}
    columns = {name: each for name, each in review["reading"]["columns"].items() if name not in theirs}
    upload.read(review["reading"] | {"columns": columns}, review["replace"])


def _corrections(call: Call, upload: Upload) -> dict[str, Any]:
    """Only what differs from how the files were read, so that a recognised format keeps its own reading."""
    review = upload.review or {"reading": {"columns": {}}, "outlines": {}}
    columns = dict(review["reading"]["columns"])
    for subject, outline in review["outlines"].items():
        if not outline:
            continue
        fields = {name: f"column.{flag_prefix(subject)}{name}" for name in outline["names"]}
        chosen = {name: call.text(field) for name, field in fields.items() if field in call.fields}
        changed = {
            name: header for name, header in chosen.items() if header != outline["columns"].get(name, "")
        }
        # A field that still shows a header which another has taken means it too, and the review questions that.
        shared = {name: header for name, header in chosen.items() if header and header in changed.values()}
        columns |= {flag_prefix(subject) + name: header for name, header in (changed | shared).items()}
    codes = {
        field.removeprefix("code."): call.text(field)
        for field in call.fields
        if field.startswith("code.") and call.text(field)
    }
    given = {"codes": codes} | {name: call.text(name) for name in _OPTIONS}
    return {"columns": columns} | {name: value for name, value in given.items() if value}
