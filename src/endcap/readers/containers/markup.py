"""XML product feeds: RSS, Atom, or a plain list of products."""

from xml.etree.ElementTree import ParseError, XMLParser, iterparse

import polars as pl

from endcap.errors import DataError
from endcap.readers.containers.limits import check_document, check_nesting
from endcap.readers.containers.sheet import Sheet
from endcap.readers.containers.text import TextFile

_RECORDS = ("item", "entry", "product")
_GOOGLE = "{http://base.google.com/ns/1.0}"


def read_markup(text: TextFile) -> Sheet:
    check_document(text.name, text.path, "Export the feed as TSV.")
    if "<!ENTITY" in text.head:
        raise DataError(
            f"{text.name} defines its own XML entities, which no product feed needs. Remove them."
        )
    records: list[dict[str, str]] = []
    depth = record_depth = 0
    try:
        with text.path.open("rb") as file:
            for event, element in iterparse(file, ("start", "end"), XMLParser(encoding="utf-8")):
                if event == "start":
                    depth += 1
                    check_nesting(text.name, depth)
                    if not record_depth and _local(element.tag) in _RECORDS:
                        record_depth = depth
                    continue
                if depth == record_depth:
                    # Of two fields with one name, Google's stands, and then the first.
                    fields = sorted(element, key=lambda child: not child.tag.startswith(_GOOGLE))
                    record: dict[str, str] = {}
                    for child in fields:
                        if not len(child):
                            record.setdefault(_local(child.tag), child.text or child.get("href", ""))
                    records.append({**element.attrib, **record})
                    element.clear()
                    record_depth = 0
                depth -= 1
    except ParseError as error:
        raise DataError(f"{text.name} is not well-formed XML ({error}). Export the feed again.") from None
    if not any(records):
        raise DataError(
            f"{text.name} has no <item> or <entry>. Give a product feed, such as Google Merchant's."
        )
    return Sheet.of(text.name, pl.DataFrame(records, infer_schema_length=None))


def _local(tag: str) -> str:
    return tag.rpartition("}")[2].lower()
