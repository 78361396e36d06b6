"""The kept models and their backtests, the audit, retraining and going back."""

from fastapi import Response

from endcap.console.uploads.training import PATIENCE
from endcap.console.web.calls import TheCall, address
from endcap.console.web.routing import page_router
from endcap.service.routes import models as api
from endcap.shop.lifecycle import status, versions

router = page_router("models")


@router.get("")
def list_models(call: TheCall) -> Response:
    shop, nightly = call.shop, call.service.nightly
    kept = versions.listing(shop.folder.path)
    training = status.read(shop.folder)
    asked = [each for each in kept if each["version"] == call.text("version")]
    columns = [*shop.engine.data.user_attributes.columns, *shop.engine.data.context_columns]
    return call.render(
        "models.html",
        versions=kept,
        chosen=next(iter(asked or [each for each in kept if each["serving"]])),
        training=training,
        setback=status.setback(training),
        next_at=nightly and nightly.next,
        groupings=[name for name in dict.fromkeys(columns) if name != "user_id"],
    )


@router.post("/retrain")
def retrain(call: TheCall) -> Response:
    api.started(call.service.folder, call.service.retrain, PATIENCE)
    return call.go(address("models"))


@router.get("/progress")
def progress(call: TheCall) -> Response:
    if (training := status.read(call.service.folder))["state"] == "running":
        return call.render("parts/progress.html", training=training, source="models/progress")
    call.shop.refresh()
    return call.go(address("models"))


@router.post("/rollback")
def roll_back(call: TheCall) -> Response:
    serving = api.roll_back(call.shop, api.RollbackRequest(to=call.text("version"))).serving
    return call.go(address("models"), f"Version {int(serving[1:])} is serving now.")


@router.post("/audit")
def run_audit(call: TheCall) -> Response:
    from endcap.evaluation.fairness.audit import audit

    return call.render("parts/audit.html", audit=audit(call.shop.engine, call.texts("by")))
