"""What a stand-in sells and has sold, in neither platform's terms, and an HTTP server that can be made to fail."""

import itertools
import sys
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import orjson

DAY = 86_400


@dataclass
class Variant:
    id: int
    size: str | None
    price: float
    stock: dict[str, int] | None  # by location; None if it is not tracked
    counted_at: float


@dataclass
class Product:
    id: int
    name: str
    variants: list[Variant]
    updated_at: float
    is_draft: bool = False
    description: str = "<p>Made to last.</p>"
    not_sold_in: tuple[str, ...] = ()
    german_title: str | None = None


class Line(NamedTuple):
    product: Product
    variant: Variant
    quantity: int


class Refund(NamedTuple):
    id: int
    at: float
    quantities: dict[int, int]  # by the line's place in its order


@dataclass
class Order:
    id: int
    customer: int | None
    lines: list[Line]
    created_at: float
    updated_at: float
    refunds: list[Refund] = field(default_factory=list)
    is_cancelled: bool = False
    is_trashed: bool = False

    @property
    def email(self):
        return f"buyer{self.customer or f'-{self.id}'}@mail.example"


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class Reply(NamedTuple):
    body: object
    status: int = 200
    headers: tuple = ()
    is_cut: bool = False  # the connection drops half way


class Server:
    """`interfere`, if set, sees each request first. It may answer in place of the server, or change the store."""

    def __init__(self, answer, now=time.time):
        self.requests, self.interfere, self.stopping = [], None, Event()
        server = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def respond(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(
                    self.command, url.path, dict(parse_qsl(url.query)), dict(self.headers), body
                )
                server.requests.append(request)
                reply = (server.interfere and server.interfere(request)) or answer(request)
                content = reply.body if isinstance(reply.body, bytes) else orjson.dumps(reply.body)
                self.send_response_only(reply.status)
                usual = ("Date", formatdate(now(), usegmt=True)), ("Content-Length", len(content))
                for name, value in (*usual, *reply.headers):
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content[: len(content) // 2] if reply.is_cut else content)
                self.close_connection = reply.is_cut

            do_GET = do_POST = do_PUT = respond

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = self._unless_hung_up(self._http.handle_error)
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    @staticmethod
    def _unless_hung_up(report):
        return lambda *call: isinstance(sys.exception(), ConnectionError) or report(*call)

    def close(self):
        self.stopping.set()
        self._http.shutdown()
        self._http.server_close()


class Store:
    """Each change takes a second of the store's own clock, which starts an hour behind the machine's."""

    def __init__(self):
        self.products, self.orders, self.webhooks = {}, {}, []
        self.refunded = {}  # orders, by the ids of their refunds
        self.ids, self.clock_offset = itertools.count(1001), -3600.0
        self.server = Server(self.answer, self.now)
        self.url = self.server.url

    def answer(self, request):
        raise NotImplementedError

    def close(self):
        self.server.close()

    def now(self):
        return time.time() + self.clock_offset

    def wait(self, seconds):
        self.clock_offset += seconds

    def touch(self, record):
        self.wait(1)
        record.updated_at = self.now()
        return record

    def add_product(self, name, sizes=(None,), price=10.0, stock=5, days_ago=0, **more):
        number, at = next(self.ids), self.now() - days_ago * DAY
        variants = [
            Variant(next(self.ids), size, price, None if stock is None else {"Depot": stock}, at)
            for size in sizes
        ]
        self.products[number] = Product(number, name, variants, at, **more)
        return self.products[number]

    def add_order(self, customer, *products, quantity=1, days_ago=0):
        number, at = next(self.ids), self.now() - days_ago * DAY
        lines = [Line(product, product.variants[-1], quantity) for product in products]
        self.orders[number] = Order(number, customer, lines, at, at)
        return self.orders[number]

    def refund(self, order, quantities):
        order.refunds.append(Refund(next(self.ids), self.touch(order).updated_at, quantities))
        self.refunded[order.refunds[-1].id] = order

    def expected_events(self):
        """Return (order, event, product, quantity) for all that should count."""
        rows = []
        for order in self.orders.values():
            if not (order.is_cancelled or order.is_trashed):
                lines = [("purchase", line, line.quantity) for line in order.lines]
                lines += [
                    ("return", order.lines[at], count)
                    for each in order.refunds
                    for at, count in each.quantities.items()
                ]
                rows += [
                    (str(order.id), kind, self.item_id(line.product), count) for kind, line, count in lines
                ]
        return sorted(rows)

    def item_id(self, product):
        return str(product.id)


def written(moment):
    """In UTC, to the second, with no zone."""
    return datetime.fromtimestamp(int(moment), UTC).isoformat()[:19]
