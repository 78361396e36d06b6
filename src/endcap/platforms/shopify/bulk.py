"""Shopify's bulk operations: it runs a query in its own time, and leaves the result in a file of JSON Lines."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from time import monotonic
from typing import Any

import orjson

from endcap import progress
from endcap.errors import SyncError
from endcap.platforms.shopify.graphql import GraphQL, Node
from endcap.platforms.sync.api import LostPlaceError, Page, Place
from endcap.platforms.sync.connection import is_loopback
from endcap.platforms.sync.http import TransientError

CHILDREN = "children"  # of a node: those of all its connections, in the file's order
PAGE_SIZE = 1000

RUN = """mutation ($query: String!) {
  bulkOperationRunQuery(query: $query, groupObjects: false) { bulkOperation { id } userErrors { code message } }
}"""
STATUS = "query ($id: ID!) { bulkOperation(id: $id) { status errorCode objectCount url } }"

_BUSY = ("OPERATION_IN_PROGRESS", "LIMIT_REACHED")
_UNDER_WAY = ("CREATED", "RUNNING", "CANCELING")
_FIRST_POLL, _LONGEST_POLL = 0.25, 10.0
_STALLED_SECONDS = 1800
_RUNS = 3


def pages(
    graphql: GraphQL, query: str, place: Place, convert: Callable[[list[Node]], list[dict[str, Any]]]
) -> Iterator[Page]:
    """Run a query, or take up the operation in `place`, and give its top-level nodes as `convert` makes them."""
    operation, done = place.get("operation"), place.get("done", 0)
    for _ in range(_RUNS):
        if operation is None:
            operation = graphql.http.retried(lambda: _started(graphql, query))
            yield Page([], {"operation": operation})
        if (result := _ended(graphql, operation))["status"] == "COMPLETED":
            break
        if done:
            raise LostPlaceError
        if result["errorCode"] == "ACCESS_DENIED" and operation != place.get("operation"):
            raise SyncError(
                "Shopify denies the app some of what sync reads. Check its scopes, and that it may read protected "
                "customer data, with e-mail addresses."
            )
        operation = None
    else:
        raise SyncError(
            f"Shopify could not finish a bulk operation ({result['errorCode'] or result['status']})."
        )
    if result["url"] is None:  # nothing matched
        return
    # Children lie anywhere in the file. A temporary database joins them on disk, and leaves nothing behind.
    with closing(sqlite3.connect("")) as nodes:
        graphql.http.retried(lambda: _download(graphql, result, nodes))
        roots = nodes.execute(
            "SELECT body FROM nodes WHERE parent IS NULL ORDER BY rowid LIMIT -1 OFFSET ?", [done]
        )
        while batch := roots.fetchmany(PAGE_SIZE):
            done += len(batch)
            whole = [_with_children(nodes, body) for (body,) in batch]
            yield Page(convert(whole), {"operation": operation, "done": done})


def _started(graphql: GraphQL, query: str) -> str:
    answer = graphql.attempt(RUN, {"query": query})["bulkOperationRunQuery"]
    for error in answer["userErrors"]:
        if error["code"] in _BUSY:
            raise TransientError("it is busy with another of the app's bulk operations")
        raise SyncError(f"Shopify refuses a bulk operation: {graphql.http.quoted(error['message'])}.")
    return answer["bulkOperation"]["id"]


def _ended(graphql: GraphQL, operation: str) -> Node:
    wait, count, moved_at = _FIRST_POLL, None, monotonic()
    while (found := graphql.query(STATUS, id=operation)["bulkOperation"]) and found["status"] in _UNDER_WAY:
        if found["objectCount"] != count:
            count, moved_at = found["objectCount"], monotonic()
            progress.report(f"Shopify is gathering records: {int(count):,}")
        elif monotonic() - moved_at > _STALLED_SECONDS:
            raise SyncError("Shopify's bulk operation is not moving. The next sync waits for it again.")
        graphql.http.pause(wait)
        wait = min(wait * 1.5, _LONGEST_POLL)
    return found or {"status": "EXPIRED", "errorCode": None}


def _download(graphql: GraphQL, result: Node, nodes: sqlite3.Connection) -> None:
    """The file is on another host, which gets no credentials: its address is signed."""
    url, http = result["url"], graphql.http
    if not (url.startswith("https://") or (is_loopback(url) and is_loopback(http.address))):
        raise SyncError("Shopify offers a bulk operation's result at an address that is not HTTPS.")
    nodes.executescript("DROP TABLE IF EXISTS nodes; CREATE TABLE nodes (parent TEXT, body BLOB)")
    with http.opened("GET", url) as response:
        if response.status_code != 200:
            raise TransientError(f"the file of its bulk operation answers {response.status_code}")
        rows = ((orjson.loads(line).get("__parentId"), line) for line in _lines(response.iter_bytes()))
        try:
            count = nodes.executemany("INSERT INTO nodes VALUES (?, ?)", rows).rowcount
        except orjson.JSONDecodeError:
            count = -1
    if count < int(result["objectCount"]):
        raise TransientError("the file of its bulk operation is cut short")
    nodes.execute("CREATE INDEX by_parent ON nodes (parent)")


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """httpx would also split at U+2028 and the like, which a product's description may hold."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)
    if rest:
        yield rest


def _with_children(nodes: sqlite3.Connection, body: bytes) -> Node:
    node = orjson.loads(body)
    children = nodes.execute(
        "SELECT body FROM nodes WHERE parent = ? ORDER BY rowid", [node["id"]]
    ).fetchall()
    node[CHILDREN] = [_with_children(nodes, child) for (child,) in children]
    return node


def children_of(node: Node, kind: str) -> list[Node]:
    return [each for each in node[CHILDREN] if each["id"].startswith(f"gid://shopify/{kind}/")]
