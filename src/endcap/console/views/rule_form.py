"""A rule as the text in its form's fields, and back."""

from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from endcap.console.views.condition_builder import extended
from endcap.console.web.calls import Call
from endcap.console.web.templating import day_and_time
from endcap.errors import ConfigError
from endcap.merchandising.rules import OWN_SETTINGS, Rule

Form = dict[str, Any]

_LISTS = ("items", "placements")
_COMMON = ("name", "action", "where", "audience", "if_unknown")
# `by` means one thing to a boost and another to a cap, so each has a field.
_OWN = ("signal", "per", *{name for own in OWN_SETTINGS.values() for name in own} - {"by"})
_SCHEDULE = ("starts", "starts_time", "ends", "ends_time")
_TEXTS = (*_COMMON, *_OWN, *_SCHEDULE, "enabled", "version")

_FIRST_YEAR, _LAST_YEAR = 2000, 2999  # a date field takes "27" for the year 27


def blank() -> Form:
    empty: Form = {**dict.fromkeys(_TEXTS, ""), **{name: [] for name in _LISTS}}
    return empty | {"action": "boost", "enabled": "on", "version": "0"}


def entered(call: Call) -> Form:
    """A clause that was chosen in a builder counts, whether or not Add was pressed."""
    form: Form = {name: call.text(name) for name in _TEXTS} | {name: call.texts(name) for name in _LISTS}
    return form | {
        name: with_clause(call, name) for name in ("where", "audience") if call.text(f"{name}_value")
    }


def with_clause(call: Call, field: str) -> str:
    """A field's condition, and what its builder holds."""
    chosen = (call.text(f"{field}_{part}") for part in ("attribute", "test", "value"))
    return extended(call.text(field), call.shop.engine.shelf, *chosen)


def filled_from(rule: Rule, version: int | None, zone: ZoneInfo) -> Form:
    form = blank() | {"version": str(version or 0), "enabled": "on" * rule.enabled}
    for name, value in rule.model_dump(exclude_defaults=True, exclude={"enabled"}).items():
        if name == "by":
            form["per" if rule.action == "cap" else "signal"] = value
        elif name == "positions":
            form[name] = ", ".join(map(str, value))
        elif isinstance(value, datetime):
            day, clock = day_and_time(value, zone, is_end=name == "ends")
            form[name], form[f"{name}_time"] = day.isoformat(), f"{clock:%H:%M}" if clock else ""
        elif isinstance(value, float):
            form[name] = f"{value * (100 if name == 'share' else 1):.10g}"
        else:
            form[name] = list(value) if name in _LISTS else str(value)
    return form


def body_of(form: Form, zone: ZoneInfo) -> dict[str, Any]:
    """Fields that belong to other actions are hidden, and do not count."""
    own = form | {"by": form["per" if form["action"] == "cap" else "signal"], "strict": bool(form["strict"])}
    own["positions"] = form["positions"].replace(",", " ").split()
    names = (*_COMMON, *_LISTS, *OWN_SETTINGS.get(form["action"], ()))
    body = {name: own[name] for name in names if own[name]} | {"enabled": bool(form["enabled"])}
    if "share" in body:
        try:
            body["share"] = float(body["share"]) / 100
        except ValueError:
            raise ConfigError("The share cannot be read. Write a number, as in 25.") from None
    return body | {name: moment for name in ("starts", "ends") if (moment := _moment(form, name, zone))}


def _moment(form: Form, name: str, zone: ZoneInfo) -> str | None:
    day, clock = form[name], form[f"{name}_time"]
    if not day:
        if clock:
            raise ConfigError(f"{name.title()} has a time and no day. Choose a day, or clear the time.")
        return None
    try:
        moment = datetime.combine(date.fromisoformat(day), time.fromisoformat(clock or "00:00"), zone)
        if name == "ends" and not clock:
            moment += timedelta(days=1)
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{name.title()} is not a day of the calendar. Write it as in 2027-01-31."
        ) from None
    if not _FIRST_YEAR <= moment.year <= _LAST_YEAR:
        raise ConfigError(f"{name.title()} is in the year {moment.year}. Write all four digits, as in 2027.")
    return moment.isoformat()
