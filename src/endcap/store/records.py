"""What goes into the store and comes out of it, as plain data. Times are seconds since 1970."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

USER, VISITOR = "u:", "v:"  # a person's key is one of these and their id

# Kinds of fact. The first four are the customer's own controls.
ITEM, BRAND, CATEGORY, OPTED_OUT = "item", "brand", "category", "opted_out"
SIGNED_IN = "signed_in"  # of a visitor: the customer who took over its visit
ALIAS_OF, ALSO_CALLED = "alias_of", "also_called"  # of an e-mail address, and of its customer
VARIANT = "variant"  # of an experiment, which the person first met
ATTRIBUTE = "attribute"  # of a customer
REQUEST = "request"  # about a customer's data, which the shop's owner has yet to answer
DISMISSALS = (ITEM, BRAND, CATEGORY)
CONTROLS = (*DISMISSALS, OPTED_OUT)
MOST_DISMISSALS = 500  # that browsers may give one person, since each of their requests reads them all

RULES_APART = "\n"  # between the names of rules that acted on one slot

# Records about an order, which are stored as events.
CANCEL = "cancel"  # the order, or its lines of one product, are void for good
VOID = "void"  # a version of the order that holds nothing for now: a draft, or a failed payment
ORDER_KINDS = ("purchase", "return", CANCEL, VOID)

# A record's `origin`. One that was sent to the API has none.
EXPORT, WEBHOOK = "export", "webhook"


def person_key(user: str | None, visitor: str | None) -> str | None:
    return USER + user if user else VISITOR + visitor if visitor else None


def by_kind(keys: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the customers' ids and the visitors' among people's keys."""
    users, visitors = ([key[len(mark) :] for key in keys if key.startswith(mark)] for mark in (USER, VISITOR))
    return users, visitors


class RetentionClass(IntEnum):
    """How many such events a person's next list draws on. Views must not crowd out a purchase."""

    NONE = 0
    BROWSING = 1
    ACTION = 2


class Standing(IntEnum):
    WITHDRAWN = 0
    HOLDS = 1
    HANDED_OVER = 2  # a visitor's, which holds for the browser and for the one customer who signed in


class NewEvent(NamedTuple):
    """Checked, with e-mail addresses hashed."""

    event: str
    timestamp: float
    trusted: bool = True
    event_id: str | None = None
    user_id: str | None = None
    visitor_id: str | None = None
    session_id: str | None = None
    order_id: str | None = None
    order_ref: str | None = None
    item_id: str | None = None
    variant_id: str | None = None
    sku: str | None = None
    title: str | None = None
    quantity: float | None = None
    price: float | None = None
    rating: float | None = None
    dwell: float | None = None
    query: str | None = None
    device: str | None = None
    region: str | None = None
    recommendation_id: str | None = None
    simulated: bool = False
    source: str | None = None  # a keyed hash of a browser's network
    origin: str | None = None  # WEBHOOK, for a line of a whole order
    as_of: float | None = None  # when that order was last modified
    email: str | None = None  # another name of `user_id`; kept as a fact, not with the event


class OrderVersion(NamedTuple):
    """Says that a batch of events is all that a platform now holds of one order."""

    order_id: str | None  # none for a deletion that gives only the platform's other id
    modified_at: float | None  # by default, when it arrives


class LogMark(NamedTuple):
    """How much of the event log something was made from."""

    store: str  # its identity
    position: int


class Head(NamedTuple):
    position: int  # of the newest entry in the log
    changed: int  # of the newest that every worker has to apply: an item, a document, a control, an erasure


class Fact(NamedTuple):
    kind: str
    value: str
    standing: int = Standing.HOLDS


class StoredFact(NamedTuple):
    person: str  # their key
    kind: str
    value: str
    standing: int
    position: int


class RecentEvent(NamedTuple):
    """An event of the SQL tail, as a live request reads it."""

    position: int
    known: int  # the position at which it became this person's
    trusted: bool
    item_id: str | None
    event: str
    timestamp: float
    value: float | None  # the quantity, the rating or a view's dwell seconds
    order: str | None
    origin: str | None
    variant: str | None  # its id, or else its SKU
    query: str | None


class Handover(NamedTuple):
    """What a browser did before `position` belongs to the customer who signed in there."""

    browser: str
    customer: str
    position: int


class Document(NamedTuple):
    kind: str
    name: str
    version: int
    body: Any  # None once deleted
    time: float
    author: str | None
    restores: int | None  # the version that an undo brought back


class Tombstone(NamedTuple):
    time: float
    position: int


class ServedList(NamedTuple):
    recommendation_id: str
    time: float
    user_id: str | None
    visitor_id: str | None
    placement: str
    model: str
    fallback: bool
    items: Sequence[str]  # in position order
    placed_by: Sequence[str]  # for each item
    experiment: str | None = None
    variant: str | None = None
    strategy: str | None = None  # the name of the model that answered
    propensities: Sequence[float | None] | None = None  # for each item that a bandit chose
    rules: Sequence[str] | None = None  # for each item, the rules and stages that placed or moved it
    context: str | None = None  # JSON: what a bandit knew of the visit
    propensity: float | None = None  # the chance that it had of choosing `variant`
    simulated: bool = False
    mailing: str | None = None  # its name, for a list that was sent and not shown
