"""A store's address and credentials. They are kept together, so that neither is used with another's."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from endcap.errors import ConfigError
from endcap.store.files import replace_privately, reporting_damage
from endcap.store.folder import Folder

SHOPIFY, WOOCOMMERCE = "shopify", "woocommerce"


class Platform(NamedTuple):
    label: str
    example: str  # of an address
    credentials: tuple[dict[str, str], ...]  # each set that is enough, the usual one first; with their labels


PLATFORMS = {
    SHOPIFY: Platform(
        "Shopify",
        "my-store.myshopify.com",
        ({"client_id": "Client ID", "client_secret": "Client secret"}, {"token": "Access token"}),
    ),
    WOOCOMMERCE: Platform(
        "WooCommerce",
        "https://shop.example",
        ({"consumer_key": "Consumer key", "consumer_secret": "Consumer secret"},),
    ),
}

_CREDENTIAL = re.compile(r"[!-~]{1,500}")
_SHOPIFY_HOST = re.compile(r"[a-z0-9][a-z0-9-]*\.myshopify\.com")
_WORDPRESS_PORTS = (None, 80, 443, 8080)


@dataclass(frozen=True)
class Connection:
    platform: str
    address: str
    stored: Mapping[str, str] = field(default_factory=dict, repr=False)  # none if the environment has them

    @staticmethod
    def parse(platform: str, address: str, credentials: Mapping[str, str] | None = None) -> "Connection":
        """Check what a user gave. With no `credentials`, those of the environment are used, and never stored."""
        if platform not in PLATFORMS:
            raise ConfigError(f"There is no platform {platform!r}. Choose {' or '.join(PLATFORMS)}.")
        stored = {} if credentials is None else _checked(platform, credentials)
        return Connection(platform, _store_address(platform, address), stored)

    @staticmethod
    def of(folder: Folder) -> "Connection | None":
        file = _file(folder)
        with (
            reporting_damage(str(file), "Delete it, and connect the store again."),
            suppress(FileNotFoundError),
        ):
            return Connection(**json.loads(file.read_bytes()))
        return None

    @property
    def label(self) -> str:
        return PLATFORMS[self.platform].label

    @property
    def name(self) -> str:
        """For people, and for the history's list of imports."""
        return f"{self.label} ({self.address.partition('//')[2]})"

    @property
    def credentials(self) -> Mapping[str, str]:
        return self.stored or _checked(self.platform, from_environment(self.platform), in_environment=True)

    def webhook_secret(self, folder: Folder) -> str | None:
        """What signs the webhooks that sync registers."""
        if self.platform == WOOCOMMERCE:
            return folder.key(WOOCOMMERCE)
        return (self.stored or from_environment(SHOPIFY)).get("client_secret")

    def save(self, folder: Folder) -> None:
        _file(folder).parent.mkdir(mode=0o700, exist_ok=True)
        replace_privately(_file(folder), json.dumps(vars(self)))


def forget(folder: Folder) -> None:
    _file(folder).unlink(missing_ok=True)


def variable(platform: str, credential: str) -> str:
    return f"ENDCAP_{platform}_{credential}".upper()


def from_environment(platform: str) -> dict[str, str]:
    names = [name for each in PLATFORMS[platform].credentials for name in each]
    return {name: value for name in names if (value := os.environ.get(variable(platform, name), "").strip())}


def is_loopback(address: str) -> bool:
    host = urlsplit(address).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def service_address(given: str) -> str:
    """Return the address at which a store can reach this service, checked."""
    parts = _split(given, "https://recs.shop.example")
    return _joined(parts._replace(path=parts.path.partition("/v1/webhooks")[0]))


def is_refused_by_wordpress(address: str) -> bool:
    """Whether an address is plainly private or on an unusual port. A name that resolves to one is not seen."""
    parts = urlsplit(address)
    host = parts.hostname or ""
    try:
        is_private = not ip_address(host).is_global
    except ValueError:
        is_private = "." not in host or host.endswith((".local", ".internal", ".localhost"))
    return is_private or parts.port not in _WORDPRESS_PORTS


def _file(folder: Folder) -> Path:
    return folder.key_file("store")


def _checked(platform: str, given: Mapping[str, str], in_environment: bool = False) -> dict[str, str]:
    choices = PLATFORMS[platform].credentials
    labels = {name: label for each in choices for name, label in each.items()}
    credentials = {name: text for name in labels if (text := given.get(name, "").strip())}
    if not any(each.keys() <= credentials.keys() for each in choices):
        wanted = ", or ".join(
            " and ".join(variable(platform, name) if in_environment else labels[name] for name in each)
            for each in choices
        )
        raise ConfigError(
            f"The store's credentials are missing. {'Set' if in_environment else 'Give'} {wanted}."
        )
    for name, text in credentials.items():
        if not _CREDENTIAL.fullmatch(text):
            raise ConfigError(f"The {labels[name]} has a space or a character that none has. Copy it again.")
    return credentials


def _store_address(platform: str, given: str) -> str:
    example = PLATFORMS[platform].example
    parts = _split(given, example)
    if platform != SHOPIFY:
        return _joined(parts._replace(path=re.sub(r"/wp-(admin|json)\b.*", "", parts.path)))
    if is_loopback(parts.geturl()):
        return _joined(parts._replace(path=""))
    host = parts.netloc.lower()
    if host == "admin.shopify.com":
        host = parts.path.removeprefix("/store/").partition("/")[0]
    if not _SHOPIFY_HOST.fullmatch(host := host if "." in host else f"{host}.myshopify.com"):
        raise ConfigError(
            f"Give the store's Shopify address, as in {example}. Settings > Domains in its admin shows it."
        )
    return f"https://{host}"


def _split(given: str, example: str) -> SplitResult:
    """The message does not quote the address, in which a password may have been written."""
    text = given.strip()
    with suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"https://{text}")
        is_plain = not (parts.query or parts.fragment or re.search(r"[\s@\\]", text)) and text.isprintable()
        is_private = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(text))
        if is_plain and is_private and (parts.hostname or "").encode("idna") and parts.port != 0:
            return parts
    raise ConfigError(f"Give an HTTPS address with no password or query in it, as in {example}.")


def _joined(parts: SplitResult) -> str:
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"
