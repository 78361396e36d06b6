"""One request to the console: what it asked, and the ways to answer it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import FormData, ImmutableMultiDict

from endcap.console.views.products import product, usual_currency
from endcap.console.views.site import Site
from endcap.console.web.sessions import NOTICE, ROOT, SESSION, Session
from endcap.console.web.templating import templates
from endcap.service.worker import Service
from endcap.shop.live.stored_settings import StoredSetting
from endcap.shop.shop import Shop
from endcap.simulation.storefront import SIMULATED


def address(page: str = "", **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True)
    return f"{ROOT}/{page}".rstrip("/") + (given and f"?{given}")


class Undo(NamedTuple):
    """The change to a rule that a notice offers to take back."""

    name: str
    version: int

    @staticmethod
    def of(saved: StoredSetting) -> "Undo":
        return Undo(saved.name, saved.version or 0)


class Call:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.service: Service = request.app.state.service
        self.session = Session(*held) if (held := SESSION.read(request)) else None
        self.fields: ImmutableMultiDict[str, Any] | FormData = request.query_params  # of a POST, its form

    @property
    def shop(self) -> Shop:
        return self.service.shop

    @property
    def author(self) -> str:
        return (self.session and self.session.name) or "console"

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.session.zone if self.session else "UTC")

    @cached_property
    def currency(self) -> str:
        """The code of the shop's currency, or nothing if it is not known."""
        if not self.service.is_ready:
            return ""
        return Site.of(self.shop).currency or usual_currency(self.shop.engine.shelf)

    @property
    def is_partial(self) -> bool:
        return "hx-request" in self.request.headers

    @property
    def referring_page(self) -> str:
        """The console's page that this request came from, or else its first."""
        _, _, page = self.request.headers.get("referer", "").partition(f"{self.request.url.netloc}{ROOT}")
        return ROOT + page

    def text(self, name: str, default: str = "") -> str:
        return next(iter(self.texts(name)), default)

    def texts(self, name: str) -> list[str]:
        given = [
            each.replace("\0", "").strip() for each in self.fields.getlist(name) if isinstance(each, str)
        ]
        return list(dict.fromkeys(filter(None, given)))

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name)
        return int(text) if text.isdecimal() and len(text) < 10 else default

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        notice = None if self.is_partial else NOTICE.read(self.request)
        around: Mapping[str, Any] = {
            "call": self,
            "address": address,
            "title_of": lambda name: product(self.shop.engine.shelf, name).title,
            "notice": notice,
            "simulated": (self.service.folder.path / SIMULATED).exists(),
        }
        response = HTMLResponse(templates().get_template(template).render({**around, **values}), status)
        if notice:
            NOTICE.clear(self.request, response)
        if self.session and self.session.may_be_renewed and not self.is_partial:
            SESSION.write(self.request, response, tuple(self.session))
        return response

    def go(self, to: str, notice: str = "", *, undo: Undo | None = None, failed: bool = False) -> Response:
        """`notice` is shown on the next page."""
        response = Response(headers={"HX-Redirect": to}) if self.is_partial else RedirectResponse(to, 303)
        if notice:
            NOTICE.write(
                self.request, response, {"text": notice[:600], "undo": undo and tuple(undo), "failed": failed}
            )
        return response

    def back(self, notice: str = "", *, undo: Undo | None = None, failed: bool = False) -> Response:
        """To the page that the form was on."""
        return self.go(self.referring_page, notice, undo=undo, failed=failed)


async def _the_call(request: Request) -> Call:
    return request.state.call


TheCall = Annotated[Call, Depends(_the_call)]
