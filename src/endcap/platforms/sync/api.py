"""What a sync needs of a platform."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from endcap.data.tables import Tables
from endcap.history.events import Receipt
from endcap.platforms.messages import Message
from endcap.platforms.sync.connection import Connection
from endcap.platforms.sync.http import StoreHttp
from endcap.readers import read_records
from endcap.shop.shop import Shop

Kind = Literal["products", "orders"]
Place = Mapping[str, Any]  # how far a listing has come, as plain data; empty at its start


class Page(NamedTuple):
    """Products or orders in the shape of the platform's webhooks, so that one reader reads both."""

    records: list[dict[str, Any]]
    place: Place  # after them
    skipped: int = 0  # that could not be read whole


class LostPlaceError(Exception):
    """A listing cannot be continued, and has to start again."""


class StoreApi(ABC):
    """Times are seconds since 1970, by the store's clock."""

    modified_field: str  # of an order

    def __init__(self, connection: Connection) -> None:
        self.connection, self.credentials = connection, connection.credentials
        self.http = StoreHttp(connection.address, list(self.credentials.values()))
        self.notes: list[str] = []  # for the shop's owner
        self.is_doubted = False  # it shows too little to be believed
        self.readable_days: int | None = None  # of orders, if the store hides older ones

    def close(self) -> None:
        self.http.close()

    @abstractmethod
    def check(self) -> None:
        """Find what the credentials may read. Call it first.

        Raises:
            SyncError: They are refused, or may not read products and orders.
        """

    @abstractmethod
    def products(self, since: float | None, place: Place) -> Iterator[Page]:
        """List the products that have changed, or all, once each and with all their variants."""

    @abstractmethod
    def orders(self, since: float | None, place: Place) -> Iterator[Page]:
        """List the orders that have changed, or all, once each and with their refunds."""

    @abstractmethod
    def product_count(self) -> int: ...

    @abstractmethod
    def existing(self, kind: Kind, numbers: Sequence[str]) -> set[str]:
        """Return those of these numbers that the store still has."""

    @abstractmethod
    def mend_webhooks(self, target: str | None, secret: str | None) -> int:
        """Have every topic sent to `target`, and return how many webhooks that changed. With none, only look."""

    @abstractmethod
    def take_order(self, shop: Shop, order: Message) -> Receipt: ...

    @abstractmethod
    def take_order_deletion(self, shop: Shop, number: str) -> Receipt: ...

    def read_products(self, products: Sequence[Message]) -> Tables:
        return read_records(products, self.connection.name)

    def read_orders(self, file: Path) -> Tables:
        """Read a file with an order on each line."""
        return read_records(file, self.connection.name)
