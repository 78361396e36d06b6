"""endcap versions"""

from datetime import UTC, datetime

from endcap.cli.flags import ShopFolder
from endcap.cli.output import AsJson, print_json, print_table, say
from endcap.cli.rollback import UPDATES_PAUSED


def versions(folder: ShopFolder, as_json: AsJson = False) -> None:
    """List the kept models, and how the latest retraining and automatic update went."""
    from endcap.shop.lifecycle import automatic_updates, status
    from endcap.shop.lifecycle.versions import listing
    from endcap.store.folder import Folder

    kept, latest = listing(folder), status.read(Folder(folder))
    update = automatic_updates.status(Folder(folder))
    if as_json:
        print_json({"versions": kept, "retraining": latest, "update": update})
        return
    rows = [
        (
            each["version"],
            _when(each["trained_at"]),
            _when(each["updated_at"]) + ", by the service" * each["is_automatic"]
            if each["updated_at"]
            else "",
            each["models"].get("home"),
            "serving" * each["serving"],
        )
        for each in kept
    ]
    print_table(None, ("Version", "Trained", "Updated", "Model for home", ""), rows)
    if latest["state"] != "never":
        step = f" ({latest['activity']})" if latest["activity"] else ""
        say(f"The retraining of {_when(latest['started_at'])}: {latest['state']}{step}.")
        for reason in latest["reasons"]:
            say(reason)
    if update["state"] != "never":
        say(f"The automatic update of {_when(update['started_at'])}: {update['state']}.")
        if update["reason"]:
            say(update["reason"])
        if update["recounted"]:
            say(f"It counted the whole history again, since {update['recounted']}.")
    if update["paused"]:
        say(UPDATES_PAUSED)


def _when(moment: float | None) -> str:
    return "unreadable" if moment is None else f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"
