"""The base of every group of settings: frozen, finite and strict about names."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from endcap.errors import ConfigError, did_you_mean


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any], owner: str = "") -> Self:
        """Validate what a user typed. `owner` says whose settings these are, for the message."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise ConfigError(cls._describe(error, f" of {owner}" if owner else "")) from None

    @classmethod
    def _describe(cls, error: ValidationError, owner: str) -> str:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        problem += "" if problem.endswith("?") else "."
        if first["type"] == "tuple_type":
            problem = "Give a list"
            problem += (
                f": in TOML, head each entry [[{name}]]." if isinstance(first["input"], Mapping) else "."
            )
        if first["type"] == "extra_forbidden":
            known = cls.setting_names()
            hint = did_you_mean(name, known) or f" The settings are: {', '.join(known) or 'none'}."
            return f"There is no setting {name!r}{owner}.{hint}"
        if not name:
            return problem
        if first["type"] == "missing":
            return f"The setting {name!r}{owner} is required."
        return f"The setting {name!r}{owner} cannot be {first['input']!r}. {problem}"

    @classmethod
    def setting_names(cls) -> list[str]:
        """Every setting, dotted where groups nest."""
        names = []
        for name, field in cls.model_fields.items():
            group = field.annotation
            if isinstance(group, type) and issubclass(group, Options):
                names += [f"{name}.{inner}" for inner in group.setting_names()]
            else:
                names.append(name)
        return names
