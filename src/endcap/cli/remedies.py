"""Remedies, worded as the command line's flags."""

import shlex

from endcap.errors import Remedy

_MAPPING_FLAGS = {"columns": "--column", "codes": "--code"}
_SETTINGS = ("weights", "liked_rating", "keep_items", "retire_after_days", "window_days")


def as_flags(remedy: Remedy) -> str:
    if remedy.is_command:
        return remedy.action
    if not remedy.values:
        return f"{remedy.action} with --{remedy.option}."
    return f"{remedy.action} with {' or '.join(_flag(remedy, value) for value in remedy.values)}."


def _flag(remedy: Remedy, value: str) -> str:
    if remedy.option in _MAPPING_FLAGS:
        flag, argument = _MAPPING_FLAGS[remedy.option], f"{remedy.key}={value}"
    elif remedy.option in _SETTINGS:
        flag, argument = "--set", f"{'.'.join(filter(None, (remedy.option, remedy.key)))}={value}"
    else:
        flag, argument = "--" + remedy.option.replace("_", "-"), value
    return f"{flag} {argument!r}" if argument in ".," else f"{flag} {shlex.quote(argument)}"
