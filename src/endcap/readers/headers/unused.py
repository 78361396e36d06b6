"""Columns that were not used, but look as if they change what a row means."""

from collections.abc import Collection, Iterator

from endcap.data.tables import Doubt, Subject
from endcap.readers.containers.sheet import Sheet
from endcap.readers.headers import contents
from endcap.readers.headers.matching import naming
from endcap.readers.headers.words import words_of
from endcap.readers.values import codes

# endcap's column, the words that suggest it, and what is assumed without it.
_SUSPECTS: dict[Subject, tuple[tuple[str, str, str], ...]] = {
    "events": (
        ("voided", "void voided voids deleted cancel cancelled cancellation", "its rows count as they are"),
        ("refunded", "refund refunds refunded chargeback", "nothing counts as refunded by it"),
        ("returned", "return returns returned rma", "nothing counts as returned by it"),
        ("status", "status", "every row counts, whatever it says"),
        ("rating", "rating ratings stars score", "a low rating counts as much as a high one"),
        ("sku", "sku", "products are told apart by their names"),
        ("time_zone", "timezone tz", "times that name no zone are not read in it"),
        ("user_agent", "useragent bot crawler", "crawlers count as shoppers"),
    ),
    "items": (
        (
            "published",
            "status active inactive enabled disabled published unpublished online offline visible visibility hidden "
            "discontinued archived deleted draft available availability sellable salable blocked live",
            "products are on sale whatever it says",
        ),
    ),
    "users": (),
}
_OF_SOMETHING_ELSE = {
    "tax",
    "marital",
    "reason",
    "policy",
    "address",
    "employment",
    "loyalty",
    "member",
    "http",
}
_STATE_WORDS = {"state", "order", "current", "id", "payment"}  # a bare "state" is part of an address
_ZERO = r"^\D{0,4}0+([.,]0+)?\D{0,4}$"
_EXAMPLES = 3
_STATUSES = ("voided", "status", "payment_status", "line_status", "cancelled_at")


def doubts_about(
    sheet: Sheet, subject: Subject, used: Collection[int], left_out: Collection[str]
) -> Iterator[Doubt]:
    """`left_out` are the names to which the user gave no header, and so wants no word of."""
    for at, header in enumerate(sheet.headers):
        words = words_of(header)
        if at in used or words & _OF_SOMETHING_ELSE:
            continue
        for name, signs, assumed in _SUSPECTS[subject]:
            is_suspect = words & set(signs.split()) or (
                name == "status" and {"state"} < words <= _STATE_WORDS
            )
            if is_suspect and name not in left_out and (examples := _telling_values(sheet, at, subject)):
                text = f"The column {header!r} ({', '.join(examples)}) is not used, so {assumed}."
                yield Doubt(text, naming("If it should be used, name it", name, subject, header))
                break


def doubts_about_lacking(sheet: Sheet, used: Collection[int], names: Collection[str]) -> Iterator[Doubt]:
    """Where events have no date, customer, price or status among `names`, an unused column that may be it."""
    lacking = {
        "timestamp": ("timestamp" not in names, "row order stands in for time"),
        "user_id": ({"user_id", "email"}.isdisjoint(names), "no row has a customer"),
        "price": ({"price", "line_total"}.isdisjoint(names), "no row has a price"),
        "cancelled_at": (set(_STATUSES).isdisjoint(names), "no row counts as cancelled"),
    }
    for name, (is_lacking, assumed) in lacking.items():
        places = (at for at in range(len(sheet.headers)) if is_lacking and at not in used)
        if (at := next((at for at in places if _could_be(name, sheet, at)), None)) is not None:
            header, example = sheet.headers[at], sheet.sample(at).drop_nulls()[0][:30]
            text = f"The column {header!r} ({example!r}) is not used, so {assumed}."
            yield Doubt(text, naming("If it should be used, name it", name, "events", header))


def _could_be(name: str, sheet: Sheet, at: int) -> bool:
    words, values = words_of(sheet.headers[at]), sheet.sample(at).drop_nulls()
    if values.is_empty():
        return False
    if name == "timestamp":
        return contents.share_matching(values, contents.DATE) == 1 and not words & {
            "birth",
            "dob",
            "birthday",
        }
    if name == "user_id":
        return bool(words & {"customer", "buyer"}) and contents.share_matching(values, r"\d{3}|@") == 1
    if name == "price":
        return "price" in words and contents.share_matching(values, r"\d") == 1
    return "reason" in words and bool(words & {"cancel", "cancellation", "void"})


def _telling_values(sheet: Sheet, at: int, subject: Subject) -> list[str]:
    """A few of a column's values, unless they all say that there is nothing to heed."""
    values = sheet.sample(at).drop_nulls().unique(maintain_order=True)
    if subject == "events":
        values = values.filter(~values.str.contains(_ZERO))
        is_harmless = all(codes.meaning_of(each, codes.FLAGS) == "no" for each in values.head(_EXAMPLES))
    else:
        is_harmless = len(values) == 1 and codes.meaning_of(values[0], codes.PRODUCT_STATUSES) == "active"
    return [] if is_harmless else [repr(each[:30]) for each in values.head(_EXAMPLES)]
