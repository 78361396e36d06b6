"""Who is signed in. Whatever a browser holds is signed with the secret key, so any worker can check it."""

import hmac
import secrets
import time
from hashlib import sha256
from typing import Any, NamedTuple

from fastapi import Request, Response
from itsdangerous import BadData, URLSafeTimedSerializer

from endcap.service.keys import Keys

ROOT = "/console"
SIGN_IN = f"{ROOT}/sign-in"
SESSION_SECONDS = 12 * 3600

_RENEWED_FOR_SECONDS = 7 * 86_400
_TICKET_SECONDS = 3600


class Session(NamedTuple):
    name: str  # for the history of changes
    zone: str  # the browser's time zone
    csrf: str
    began: float

    @staticmethod
    def new(name: str, zone: str) -> "Session":
        return Session(name, zone, secrets.token_urlsafe(24), time.time())

    @property
    def may_be_renewed(self) -> bool:
        """Each page renews it, so that it does not end in the middle of a form; but not for ever."""
        return time.time() < self.began + _RENEWED_FOR_SECONDS


class Cookie:
    """Plain data that a browser keeps and cannot alter. Rotating the secret key voids it."""

    def __init__(self, purpose: str, seconds: int) -> None:
        self._purpose, self._seconds = purpose, seconds

    def read(self, request: Request) -> Any:
        signed = request.cookies.get(self._name(request), "")
        return _verified(_keys(request), self._purpose, signed, self._seconds)

    def write(self, request: Request, response: Response, content: Any) -> None:
        signed = _signer(_keys(request), self._purpose).dumps(content)
        is_secure = request.url.scheme == "https"
        response.set_cookie(
            self._name(request), signed, self._seconds, path=ROOT, secure=is_secure, httponly=True
        )

    def clear(self, request: Request, response: Response) -> None:
        response.delete_cookie(self._name(request), ROOT, httponly=True)

    def _name(self, request: Request) -> str:
        """Browsers share cookies between ports, and two shops may run on one machine."""
        return f"endcap_{self._purpose}_{request.url.port or ''}".rstrip("_")


class SessionCookie(Cookie):
    """Clearing it also voids every copy, by the CSRF token that all of one sign-in's cookies share."""

    def read(self, request: Request) -> Any:
        held = super().read(request)
        return None if held is None or _keys(request).is_revoked(Session(*held).csrf) else held

    def clear(self, request: Request, response: Response) -> None:
        if held := self.read(request):
            _keys(request).revoke(Session(*held).csrf, _RENEWED_FOR_SECONDS + SESSION_SECONDS)
        super().clear(request, response)


SESSION, NOTICE = SessionCookie("session", SESSION_SECONDS), Cookie("notice", 60)


def ticket_path(keys: Keys, *, once: bool = False) -> str:
    """Return a link that signs in for the next hour. The ticket is a fragment, which no server or proxy logs."""
    ticket = {"once": secrets.token_urlsafe(24) if once else None}
    return f"{SIGN_IN}#{_signer(keys, 'ticket').dumps(ticket)}"


def admits(keys: Keys, offered: str) -> bool:
    """Check the secret key or a ticket. A one-time ticket is spent by this."""
    if ticket := _verified(keys, "ticket", offered, _TICKET_SECONDS):
        return ticket["once"] is None or keys.revoke(ticket["once"], _TICKET_SECONDS)
    return keys.matches("secret", offered.encode(errors="replace"))


def is_ticket(keys: Keys, offered: str) -> bool:
    """Whether this was ever a ticket of this shop's."""
    return _verified(keys, "ticket", offered, None) is not None


def same(one: str, other: str) -> bool:
    return hmac.compare_digest(one.encode(errors="replace"), other.encode(errors="replace"))


def _keys(request: Request) -> Keys:
    return request.app.state.service.keys


def _signer(keys: Keys, purpose: str) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(
        keys.current("secret"), f"console {purpose}", signer_kwargs={"digest_method": sha256}
    )


def _verified(keys: Keys, purpose: str, signed: str, seconds: int | None) -> Any:
    """Return what was signed for this purpose within the last `seconds`, or else None."""
    try:
        return _signer(keys, purpose).loads(signed.encode(errors="replace"), max_age=seconds)
    except BadData:
        return None
