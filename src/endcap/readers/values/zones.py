"""Time zones, as tills and analytics name them."""

import re
from functools import cache
from zoneinfo import available_timezones

# Abbreviations whose offset is fixed, in minutes east of UTC.
OFFSETS = {
    "z": 0, "utc": 0, "gmt": 0, "wet": 0, "bst": 60, "cet": 60, "cest": 120, "eet": 120, "eest": 180, "jst": 540,
    "aest": 600, "aedt": 660, "est": -300, "edt": -240, "cst": -360, "cdt": -300, "mst": -420, "mdt": -360,
    "pst": -480, "pdt": -420,
}  # fmt: skip
# Rails, and so Square and Shopify, name a zone by a city or by one of these. Windows adds "Standard Time".
_REGIONS = {
    "pacific": "America/Los_Angeles",
    "mountain": "America/Denver",
    "central": "America/Chicago",
    "eastern": "America/New_York",
    "atlantic": "America/Halifax",
    "alaska": "America/Anchorage",
    "hawaii": "Pacific/Honolulu",
    "arizona": "America/Phoenix",
    "indiana": "America/Indiana/Indianapolis",
    "newfoundland": "America/St_Johns",
    "saskatchewan": "America/Regina",
    "brasilia": "America/Sao_Paulo",
    "edinburgh": "Europe/London",
    "bern": "Europe/Zurich",
    "osaka": "Asia/Tokyo",
    "sapporo": "Asia/Tokyo",
    "beijing": "Asia/Shanghai",
    "new delhi": "Asia/Kolkata",
    "mumbai": "Asia/Kolkata",
    "wellington": "Pacific/Auckland",
}


def find_zone(written: str) -> str | int | None:
    """The IANA name of a zone, or its fixed offset in minutes, or None if it is not known."""
    text = written.strip().lower()
    if text in OFFSETS:
        return OFFSETS[text]
    if offset := re.fullmatch(r"(?:utc|gmt)? ?([-+])(\d\d?):?(00|30|45)?", text):
        return int(f"{offset[1]}1") * (60 * int(offset[2]) + int(offset[3] or 0))
    place = re.sub(r"\(.*?\)|\b(standard |daylight )?time\b", "", text).partition(",")[0].strip()
    return _REGIONS.get(place) or _zones().get(place.replace(" ", "_"))


@cache
def _zones() -> dict[str, str]:
    """By their names in lower case, and by their cities."""
    names = sorted(available_timezones())
    cities = {name.rpartition("/")[2].lower(): name for name in names if "/" in name}
    return cities | {name.lower(): name for name in names}
