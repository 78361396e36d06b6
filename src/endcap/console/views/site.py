"""What the widget needs to know of the shop's own site, and the product list may not say."""

import re
from html import escape
from typing import NamedTuple

from endcap.errors import ConfigError
from endcap.shop.shop import Shop

_DOCUMENT = "site", "site"  # its kind and name in the store
_ADDRESS = re.compile(r"https?://[^\s/?#\\]+([/?#][^\s\\]*)?", re.IGNORECASE)
_LONGEST_ADDRESS = 2000

# Takes the page's calls until the deferred script has run.
_EARLY_CALLS = """<script>window.endcap ??= { early: [],
  consent(given) { this.early.push(["consent", given]); },
  track(event, fields) { this.early.push(["track", event, fields]); } };</script>"""


class Site(NamedTuple):
    currency: str = ""  # an ISO 4217 code
    link: str = ""  # of a product's page, with {id} for its id
    pictures: str = ""  # what relative picture addresses start from

    @staticmethod
    def of(shop: Shop) -> "Site":
        stored = shop.store.documents.get(*_DOCUMENT)
        return Site(**stored.body) if stored else Site()

    def save(self, shop: Shop, author: str) -> None:
        """Store these, or raise `ConfigError` in the owner's words."""
        if self.currency and not re.fullmatch("[A-Za-z]{3}", self.currency):
            raise ConfigError("A currency is a code of three letters, such as USD, EUR or GBP.")
        for address in filter(None, (self.link, self.pictures)):
            if len(address) > _LONGEST_ADDRESS or not _ADDRESS.fullmatch(address):
                raise ConfigError("An address starts with https://, and has no spaces.")
        if self.link and "{id}" not in self.link:
            raise ConfigError("Write {id} where a product's id goes in the address of its page.")
        body = self._replace(currency=self.currency.upper())._asdict()
        shop.store.documents.put(*_DOCUMENT, body, author=author)

    @property
    def attributes(self) -> dict[str, str]:
        """For the widget's script tag."""
        return {f"data-{name}": value for name, value in self._asdict().items() if value}

    def snippet(self, origin: str, key: str, item: str) -> str:
        """Return the HTML to paste into the page of the product `item`."""
        given = {"src": f"{origin}/widget.js", "data-key": key} | self.attributes
        attributes = " ".join(f'{name}="{escape(value)}"' for name, value in given.items())
        return (
            f"{_EARLY_CALLS}\n<script {attributes} defer></script>\n"
            f'<endcap-row placement="similar" item="{escape(item)}" heading="You may also like"></endcap-row>\n'
            f'<endcap-event type="view" item="{escape(item)}"></endcap-event>'
        )
