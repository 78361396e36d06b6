"""Who may call the service, and for which customer."""

import hmac
import os
import secrets
import time
from contextlib import suppress
from hashlib import sha256
from math import inf
from pathlib import Path
from typing import Literal, get_args

from endcap.errors import ConfigError, EndcapError
from endcap.store.files import replace_privately
from endcap.store.folder import Folder

KeyName = Literal["secret", "public", "signing"]
KEY_NAMES: tuple[KeyName, ...] = get_args(KeyName)
TOKEN_SECONDS = 86_400

_REREAD_SECONDS = 1.0
_EXPIRY_DIGITS = 12  # more is a time in milliseconds, which would never expire


def variable(name: str) -> str:
    return f"ENDCAP_{name.upper()}_KEY"


class Keys:
    """Each key comes from the environment, or else from the folder, where it is made on first use."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._given = {name: _from_environment(name) for name in KEY_NAMES}
        self._given_before = {name: _from_environment(f"old_{name}") for name in KEY_NAMES}
        self._reread_at = 0.0
        self._read()

    def current(self, name: KeyName) -> str:
        return self._given[name] or self._folder.key(name)

    def file(self, name: KeyName) -> Path | None:
        return None if self._given[name] else self._folder.key_file(name)

    def matches(self, name: KeyName, offered: bytes) -> bool:
        return any([hmac.compare_digest(offered, key) for key in self._valid(name)])  # noqa: C419

    def sign(self, user_id: str, seconds: int = TOKEN_SECONDS) -> str:
        """Return the `user_token` with which a browser may act for this customer.

        The manual gives the format, so that a shop's server can make tokens in any language with one HMAC.
        """
        return _token(self._valid("signing")[0], str(int(time.time()) + seconds), user_id)

    def is_signed(self, user_id: str, token: str) -> bool:
        expires = token.partition(".")[0]
        if not (expires.isdecimal() and len(expires) <= _EXPIRY_DIGITS and int(expires) > time.time()):
            return False
        return any(
            hmac.compare_digest(token.encode(), _token(key, expires, user_id).encode())
            for key in self._valid("signing")
        )

    def rotate(self, name: KeyName, grace_seconds: float = 0) -> str:
        """Return a new key, which every worker takes within a second. The old one holds for `grace_seconds`."""
        if self._given[name]:
            raise ConfigError(
                f"The {name} key comes from {variable(name)}. Change it there and restart; "
                f"{variable(f'old_{name}')} keeps the old one valid meanwhile."
            )
        if grace_seconds:
            replace_privately(self._old_file(name), f"{time.time() + grace_seconds} {self.current(name)}")
        else:
            self._old_file(name).unlink(missing_ok=True)
        self.current(name)  # makes the folder of keys
        replace_privately(self._folder.key_file(name), secrets.token_hex(32))
        self._read()
        return self.current(name)

    def revoke(self, token: str, seconds: float) -> bool:
        """Void a signed token that would last `seconds` more, for every worker. False if it was void already."""
        marker, now = self._revocation_file(token), time.time()
        marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for earlier in marker.parent.iterdir():
            with suppress(FileNotFoundError, ValueError):  # another worker is deleting it, or writing it
                if float(earlier.read_bytes()) < now:
                    earlier.unlink()
        try:
            with marker.open("x", encoding="ascii") as file:
                file.write(str(now + seconds))
        except FileExistsError:
            return False
        return True

    def is_revoked(self, token: str) -> bool:
        return self._revocation_file(token).exists()

    def _revocation_file(self, token: str) -> Path:
        """A file, since a folder with no model has no store yet. It holds the time until which it is needed."""
        return self._folder.key_file("secret").parent / "revoked" / sha256(token.encode()).hexdigest()

    def _valid(self, name: KeyName) -> list[bytes]:
        """The current key, then any that it replaced and that still holds."""
        if time.monotonic() >= self._reread_at:
            self._reread_at = time.monotonic() + _REREAD_SECONDS
            with suppress(OSError, EndcapError):  # a shared volume that is away must not stop the lists
                self._read()
        return self._keys[name]

    def _read(self) -> None:
        keys = {
            name: [key.encode() for key in (self.current(name), self._old(name)) if key] for name in KEY_NAMES
        }
        if set(keys["public"]) & {*keys["secret"], *keys["signing"]}:
            raise ConfigError(
                f"The public key is the same as a private one, which every browser would learn. "
                f"Give {variable('public')} a value of its own, or unset it."
            )
        self._keys, self._reread_at = keys, time.monotonic() + _REREAD_SECONDS

    def _old(self, name: KeyName) -> str:
        until, key = inf, self._given_before[name]
        if not self._given[name] and not key:
            with suppress(FileNotFoundError, ValueError):
                stamp, text = self._old_file(name).read_text(encoding="utf-8").split(maxsplit=1)
                until, key = float(stamp), text
        return key if time.time() < until else ""

    def _old_file(self, name: KeyName) -> Path:
        return self._folder.key_file(f"old-{name}")


def _from_environment(name: str) -> str:
    return os.environ.get(variable(name), "").strip()


def _token(key: bytes, expires: str, user_id: str) -> str:
    return f"{expires}.{hmac.digest(key, f'{expires}.{user_id}'.encode(), 'sha256').hex()}"
