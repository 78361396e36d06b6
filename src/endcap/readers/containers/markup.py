"""XML: product feeds (RSS, Atom or a plain list), and lists of orders."""

import re
from xml.etree.ElementTree import Element, ParseError, XMLParser, iterparse

import polars as pl

from endcap.errors import DataError, Detail
from endcap.readers.containers.limits import check_document, check_nesting
from endcap.readers.containers.records import NestedRecords
from endcap.readers.containers.sheet import Sheet
from endcap.readers.containers.text import TextFile

_PRODUCTS = ("item", "entry", "product")
_ORDERS = ("order", "receipt", "transaction")
_LINES = r"(order|line)?[_-]?(item|line|product|row|position|detail)"
_GOOGLE = "{http://base.google.com/ns/1.0}"


def read_markup(text: TextFile) -> Sheet | NestedRecords:
    check_document(text.name, text.path, "Export the feed as TSV.")
    if "<!ENTITY" in text.head:
        raise DataError(
            f"{text.name} defines its own XML entities, which no product feed needs. Remove them."
        )
    products: list[dict[str, str]] = []
    orders: list[dict[str, object]] = []
    depth = record_depth = 0
    try:
        with text.path.open("rb") as file:
            for event, element in iterparse(file, ("start", "end"), XMLParser(encoding="utf-8")):
                if event == "start":
                    depth += 1
                    check_nesting(text.name, depth)
                    if not record_depth and _local(element.tag) in (*_PRODUCTS, *_ORDERS):
                        record_depth = depth
                    continue
                if depth == record_depth:
                    if _local(element.tag) in _ORDERS:
                        orders.append(_nested(element))
                    else:
                        products.append(_product(element))
                    element.clear()
                    record_depth = 0
                depth -= 1
    except ParseError as error:
        raise DataError(
            f"{text.name} is not well-formed XML. Export the feed again.", Detail(error)
        ) from None
    if orders:
        return NestedRecords.of(text.name, orders)
    if not any(products):
        raise DataError(
            f"{text.name} is XML with no <item>, <entry>, <product> or <order>. Give a product feed, such as Google "
            "Merchant's, or export the data as CSV."
        )
    return Sheet.of(text.name, pl.DataFrame(products, infer_schema_length=None))


def _product(element: Element) -> dict[str, str]:
    """Of two fields with one name, Google's stands, and then the first. A plain title outranks a structured one."""
    record: dict[str, str] = {}
    fields = sorted(element, key=lambda child: (len(child) > 0, not child.tag.startswith(_GOOGLE)))
    for child in fields:
        name = _local(child.tag)
        if not len(child):
            record.setdefault(name, child.text or child.get("href", ""))
        elif name.startswith("structured_") and not record.get(name := name.removeprefix("structured_")):
            record[name] = child.findtext("{*}content", "")
    return {**element.attrib, **record}


def _nested(element: Element) -> dict[str, object]:
    """An order as its JSON would be, with its lines under "lines"."""
    record: dict[str, object] = dict(element.attrib)
    lines = []
    for child in element:
        name = _local(child.tag)
        if re.fullmatch(_LINES, name) and _local(element.tag) in _ORDERS:
            lines.append(child)
        elif re.fullmatch(f"{_LINES}s", name):
            lines += child
        elif len(child):
            record[name] = _nested(child)
        else:
            record |= {f"{name} {key}": value for key, value in child.attrib.items()}
            record |= {name: child.text} if child.text else {}
    return record | ({"lines": [_nested(line) or {"product": line.text} for line in lines]} if lines else {})


def _local(tag: str) -> str:
    return tag.rpartition("}")[2].lower()
