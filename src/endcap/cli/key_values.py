"""KEY=VALUE flags."""

import tomllib
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from endcap.errors import ConfigError

Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting or a model's option, such as factors=64."),
]


def split_pairs(texts: Iterable[str] | None, flag: str, example: str) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            raise ConfigError(f"{flag} {text!r} needs a name and a value, as in {flag} {example}.")
        pairs[key.strip()] = value.strip()
    return pairs


def parse_assignments(texts: Iterable[str] | None) -> dict[str, Any]:
    """Values are TOML, but for plain text, which needs no quotes."""
    return {key: _value(text) for key, text in split_pairs(texts, "--set", "factors=64").items()}


def parse_facts(texts: Iterable[str] | None, flag: str, example: str) -> dict[str, Any] | None:
    """The same for a request's context or attributes. None if there are none."""
    return {key: _value(text) for key, text in split_pairs(texts, flag, example).items()} or None


def _value(text: str) -> Any:
    if text == "null":
        return None
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
