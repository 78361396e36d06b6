"""endcap.toml as plain data. Writing to it keeps its owner's comments and order."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin

from endcap.errors import ConfigError
from endcap.options import Options
from endcap.store.files import replace_text

NONE = "none"  # TOML has no null
Changes = Mapping[tuple[str, ...], Any]  # the path of each setting, and its new value

_HEADING = """\
# This shop's settings, all optional. What `endcap train` is given with --model and --set is kept here.
# The model and the sections read, data and train apply at the next training; the rest at the next start.
"""


def read_settings(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(_text(path))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ConfigError(f"{path} is not valid TOML in UTF-8: {error}. Fix it, or delete it.") from None


def apply_changes(settings: Any, changes: Changes) -> None:
    """Set each value in a nest of tables, making those that are missing."""
    for (*tables, name), value in changes.items():
        table = settings
        for inner in tables:
            if not isinstance(table.get(inner), Mapping):
                table[inner] = {}
            table = table[inner]
        table[name] = _without_nulls(value)


def write_settings(path: Path, changes: Changes) -> None:
    import tomlkit

    document = tomlkit.parse(_text(path))
    apply_changes(document, changes)
    if changes or not path.exists():
        replace_text(path, tomlkit.dumps(document))


def with_nulls(values: Mapping[str, Any], group: type[Options]) -> dict[str, Any]:
    """`"none"` switches off a setting that can be off, unless that word is one of its choices."""
    fields = group.model_fields
    return {
        name: _resolved(value, fields[name].annotation) if name in fields else value
        for name, value in values.items()
    }


def _resolved(value: Any, kind: Any) -> Any:
    inner = get_args(kind)
    if isinstance(value, str):
        return None if value.lower() == NONE and NoneType in inner and repr(NONE) not in repr(kind) else value
    if isinstance(value, Mapping) and get_origin(kind) is dict:
        return {name: _resolved(each, inner[1]) for name, each in value.items()}
    if isinstance(value, list) and get_origin(kind) in (list, tuple):
        return [_resolved(each, inner[0]) for each in value]
    for choice in (kind, *inner):
        if isinstance(value, Mapping) and isinstance(choice, type) and issubclass(choice, Options):
            return with_nulls(value, choice)
    return value


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig") if path.exists() else _HEADING


def _without_nulls(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_nulls(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nulls(each) for each in value]
    return NONE if value is None else value
