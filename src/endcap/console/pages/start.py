"""From an export to a model: upload it, see how it was understood, correct that, train, and read the result."""

from typing import Any

from fastapi import Response
from starlette.datastructures import UploadFile

from endcap.console.uploads import training
from endcap.console.uploads.files import SUBJECTS, Upload
from endcap.console.web.calls import Call, TheCall, address
from endcap.console.web.routing import MAX_UPLOAD_BYTES, page_router
from endcap.errors import ConfigError, ConflictError
from endcap.readers.headers.vocabulary import COMMON
from endcap.readers.options import flag_prefix
from endcap.service.routes.models import started
from endcap.shop.lifecycle import status
from endcap.shop.settings import ShopSettings

router = page_router("start")

_SPELLING = ("date_order", "decimal", "timezone", "encoding")


@router.get("")
def start(call: TheCall) -> Response:
    folder = call.service.folder
    upload, state = Upload(folder), status.read(folder)
    if state["state"] == "running" and state.get("of_upload"):
        return call.render("start/training.html", training=state)
    if (review := upload.review) is None:
        return call.render("start/upload.html", limit=MAX_UPLOAD_BYTES)
    return call.render(
        "start/review.html",
        review=review,
        files={subject: [path.name for path in upload.files(subject)] for subject in SUBJECTS},
        limit=MAX_UPLOAD_BYTES,
        prefix=flag_prefix,
        settings=ShopSettings.of(folder.settings),
        failure=state if state["state"] in ("failed", "interrupted") and call.text("tried") else None,
    )


@router.post("/upload")
def receive(call: TheCall) -> Response:
    """A kind of file that is not sent stays as it was, and so do its corrections."""
    upload = _idle_upload(call)
    reading, sent = (upload.review or {}).get("reading", {"columns": {}}), False
    for subject in SUBJECTS:
        files = [
            each for each in call.fields.getlist(subject) if isinstance(each, UploadFile) and each.filename
        ]
        if files:
            sent = True
            theirs = {flag_prefix(subject) + name for name in COMMON[subject]}
            reading["columns"] = {
                name: each for name, each in reading["columns"].items() if name not in theirs
            }
            upload.replace(subject, [(each.filename or "", each.file) for each in files])
    if not sent:
        raise ConfigError("Choose a file of orders, or one of products, first.")
    upload.read(reading)
    return call.go(address("start"))


@router.post("/correct")
def correct(call: TheCall) -> Response:
    upload = _idle_upload(call)
    upload.read(_corrections(call, upload))
    return call.go(address("start"))


@router.post("/discard")
def discard(call: TheCall) -> Response:
    _idle_upload(call).discard()
    return call.go(address("start"))


@router.post("/train")
def train(call: TheCall) -> Response:
    upload, folder = _idle_upload(call), call.service.folder
    if (review := upload.review) and (reading := _corrections(call, upload)) != review["reading"]:
        upload.read(reading)
    if not (review := upload.review) or review["problem"]:
        return call.go(address("start"))
    choices = {
        "model": call.text("model") or None,
        "settings": {"train.objective": call.text("objective", "purchases")},
        "replace": bool(call.text("replace")),
    }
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
    return call.render("start/result.html", engine=call.shop.engine)


def _idle_upload(call: Call) -> Upload:
    if status.read(call.service.folder)["state"] == "running":
        raise ConflictError(
            "A training is under way. Try again when it has finished; Models shows its progress."
        )
    return Upload(call.service.folder)


def _corrections(call: Call, upload: Upload) -> dict[str, Any]:
    """Only what differs from how the files were read, so that a recognised format keeps its own reading."""
    review = upload.review or {"reading": {"columns": {}}, "outlines": {}}
    columns = dict(review["reading"]["columns"])
    for subject, outline in review["outlines"].items():
        for name in outline["names"] if outline else ():
            field = flag_prefix(subject) + name
            if f"column.{field}" in call.fields and call.text(f"column.{field}") != outline["columns"].get(
                name, ""
            ):
                columns[field] = call.text(f"column.{field}")
    lines = (line.rpartition("=") for line in call.text("codes").splitlines() if line.strip())
    codes = {code.strip(): word.strip() for code, _, word in lines}
    given = {"codes": codes} | {name: call.text(name) for name in _SPELLING}
    return {"columns": columns} | {name: value for name, value in given.items() if value}
