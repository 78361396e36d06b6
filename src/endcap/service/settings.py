"""How the service is deployed. It comes from the environment, so that no secret stands in endcap.toml."""

import re
from datetime import time
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from endcap.errors import ConfigError

PREFIX = "ENDCAP_"
_ORIGIN = re.compile(r"https?://[^/*\s]+")


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    cors_origins: Annotated[tuple[str, ...], NoDecode] = ()
    public_rate: Annotated[float, Field(gt=0)] = 50.0  # calls a second from one address, in each worker
    public_burst: Annotated[int, Field(ge=1)] = 500
    shopify_secret: SecretStr | None = None
    woocommerce_secret: SecretStr | None = None
    retrain_at: time | None = time(3)  # on the server's clock
    update_minutes: Annotated[float, Field(gt=0)] | None = 5.0  # between the service's own updates
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ")
            raise ConfigError(
                f"{PREFIX}{str(first['loc'][0]).upper()} cannot be {first['input']!r}. {problem}."
            ) from None

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _as_browsers_send_them(cls, given: str | list[str]) -> list[str]:
        names = given.replace(",", " ").split() if isinstance(given, str) else given
        origins = [name.lower().rstrip("/") for name in names]
        if not all(map(_ORIGIN.fullmatch, origins)):
            raise ValueError("Name each site in full and with no path, as in https://shop.example")
        return origins

    @field_validator("retrain_at", mode="before")
    @classmethod
    def _or_off(cls, given: object) -> object:
        if not isinstance(given, str):
            return given
        return None if given.lower() in ("off", "none") else given.zfill(len("03:00"))

    @field_validator("update_minutes", mode="before")
    @classmethod
    def _or_never(cls, given: object) -> object:
        return None if str(given).lower() in ("off", "none", "0") else given

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_any_case(cls, given: str) -> str:
        return given.lower()
