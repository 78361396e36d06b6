"""endcap versions"""

from datetime import UTC, datetime

from endcap.cli.flags import ShopFolder
from endcap.cli.output import AsJson, print_json, print_table, say


def versions(folder: ShopFolder, as_json: AsJson = False) -> None:
    """List the kept models, and how the latest retraining went."""
    from endcap.shop.lifecycle import status
    from endcap.shop.lifecycle.versions import listing
    from endcap.store.folder import Folder

    kept, latest = listing(folder), status.read(Folder(folder))
    if as_json:
        print_json({"versions": kept, "retraining": latest})
        return
    rows = [
        (each["version"], _when(each["trained_at"]), each["models"].get("home"), "serving" * each["serving"])
        for each in kept
    ]
    print_table(None, ("Version", "Trained", "Model for home", ""), rows)
    if latest["state"] != "never":
        step = f" ({latest['activity']})" if latest["activity"] else ""
        say(f"The retraining of {_when(latest['started_at'])}: {latest['state']}{step}.")
        for reason in latest["reasons"]:
            say(reason)


def _when(moment: float | None) -> str:
    return "unreadable" if moment is None else f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"
