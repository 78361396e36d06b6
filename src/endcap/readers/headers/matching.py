"""Which of a sheet's columns is which of endcap's, by their headers and by what they hold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from endcap.data.tables import Subject
from endcap.errors import ConfigError, DataError, Remedy, did_you_mean
from endcap.readers.containers.sheet import Sheet
from endcap.readers.headers import contents
from endcap.readers.headers.vocabulary import (
    BARE_PRODUCT,
    COMMON,
    KnownHeader,
    Vocabulary,
    fold,
    spellings,
    tiers,
)
from endcap.readers.options import ReadOptions, flag_prefix, for_subject

PRODUCT_IDS = ("item_id", "sku", "variant_id")
MORE_STOCK = "stock at "  # and a position: where each store or warehouse has a column

# A wrong guess at one of these gives wrong recommendations; of two titles or prices, either will do.
_DECISIVE = ("user_id", "item_id", "order_id", "timestamp", "event", "rating")
_HEADERS_SHOWN = 30


@dataclass
class ColumnMatch:
    """Positions by endcap's names, and what stands in the way of reading them."""

    positions: dict[str, int] = field(default_factory=dict)
    doubts: dict[str, DataError] = field(default_factory=dict)  # where two readings remain
    absent: dict[str, str] = field(default_factory=dict)  # headers that the user named and the sheet lacks


def named_columns(sheet: Sheet, subject: Subject, options: ReadOptions) -> dict[str, str]:
    """What the user said of the columns: now, or of an earlier file if this one has the same headers."""
    earlier = {
        name: header
        for name, header in for_subject(options.remembered, subject).items()
        if name in COMMON[subject]
    }
    fits = all(sheet.position(header) is not None for header in earlier.values() if header)
    return (earlier if fits else {}) | for_subject(options.columns, subject)


def match_columns(
    sheet: Sheet, subject: Subject, vocabulary: Vocabulary, options: ReadOptions, given: Mapping[str, int]
) -> ColumnMatch:
    """Match a sheet's columns. What the user named stands first, then what is `given`, as by a join.

    A name that the user gave an empty header is left unmatched.
    """
    matcher = _Matcher(sheet, subject)
    found, named = matcher.match.positions, named_columns(sheet, subject, options)
    for name, header in named.items():
        if (at := sheet.position(header)) is not None:
            found[name] = at
        elif header:
            matcher.match.absent[name] = header
    found |= {name: at for name, at in given.items() if name not in named and at not in found.values()}
    settled = {*named, *found}
    for name, entry in vocabulary.items():
        if name == "title" and not set(PRODUCT_IDS) & {*found, *named}:
            matcher.choose("item_id", BARE_PRODUCT)
        if name not in settled:
            matcher.choose(name, entry)
        if name == "title" and "item_id" in found and found["item_id"] in matcher.candidates(BARE_PRODUCT):
            found.setdefault("title", found["item_id"])
    if subject == "events" and "item_id" in found and "item_id" not in settled:
        matcher.check_product(vocabulary)
    key = "user_id" if subject == "users" else "item_id"
    if subject != "events" and not {key, "sku", "email"} & {*found, *named}:
        # What was named as the events' id is the id here too, ahead of any title.
        header = (options.remembered | options.columns).get(key, "")
        if (at := sheet.position(header)) is not None:
            found[key] = at
    matcher.match.positions = {name: found[name] for name in {**vocabulary, **found} if name in found}
    return matcher.match


class _Matcher:
    def __init__(self, sheet: Sheet, subject: Subject) -> None:
        self.match = ColumnMatch()
        self._sheet, self._subject = sheet, subject
        # For each way of spelling a header, closest first: the positions of the headers that are spelt so.
        self._places: list[dict[str | frozenset[str], list[int]]] = []
        for spelt in zip(*map(spellings, sheet.headers), strict=True):
            self._places.append({})
            for at, spelling in enumerate(spelt):
                self._places[-1].setdefault(spelling, []).append(at)

    def candidates(self, entry: str) -> list[int]:
        return [at for rivals in self._by_rank(entry) for at in rivals]

    def _by_rank(self, entry: str) -> Iterator[list[int]]:
        """The positions whose headers an entry knows, in groups of equally likely ones."""
        seen: set[int] = set()
        for tier in tiers(entry):
            for places in self._places:
                found = (at for known in tier for at in _spelt_as(known, places))
                if rivals := [at for at in dict.fromkeys(found) if at not in seen]:
                    seen.update(rivals)
                    yield rivals

    def choose(self, name: str, entry: str) -> None:
        """The likeliest free column whose values fit. A blank one yields to any that holds something."""
        sheet, found = self._sheet, self.match.positions
        is_common = entry in (
            COMMON[self._subject].get(name),
            BARE_PRODUCT,
        )  # a platform's own header is sure
        ranks = [[at for at in rivals if at not in found.values()] for rivals in self._by_rank(entry)]
        ranks = [[at for at in rivals if not is_common or self._fits(name, at)] for rivals in ranks]
        if sum(map(len, ranks)) > 1:
            filled = [[at for at in rivals if not sheet.is_blank(at)] for rivals in ranks]
            ranks = filled if any(filled) else [rivals[:1] for rivals in ranks]
        if not (rivals := next(filter(None, ranks), None)):
            return
        first, *others = rivals
        found[name] = first
        if name == "stock":
            found |= {f"{MORE_STOCK}{at}": at for at in others if self._same_heading(first, at)}
        differing = [at for at in others if not sheet.sample(at).equals(sheet.sample(first))]
        if name == "item_id" and differing and sheet.headers[first] != sheet.headers[differing[0]]:
            self._choose_product(first, differing[0])
        elif name in _DECISIVE and differing:
            self._doubt(name, first, differing[0])

    def _fits(self, name: str, at: int) -> bool:
        header = self._sheet.headers[at]
        is_own_name = fold(header) == fold(name) and name in ("timestamp", "rating", "quantity", "price")
        return is_own_name or contents.fits(name, header, self._sheet.sample(at))

    def _same_heading(self, first: int, other: int) -> bool:
        """As "Current Quantity North" and "Current Quantity South", or "Stock [A]" and "Stock [B]"."""
        return len({self._sheet.headers[at].split()[0] for at in (first, other)}) == 1

    def _choose_product(self, first: int, second: int) -> None:
        """Of an item id beside a product id, the first may be a line's, a variant's or another name."""
        ours, theirs = self._sheet.sample(first), self._sheet.sample(second)
        in_orders = self._subject == "events" and "order_id" in self.match.positions
        if (in_orders and ours.is_unique().all()) or self._counts_lines(first, second):
            self.match.positions |= {"item_id": second, "line_id": self.match.positions.get("line_id", first)}
        elif not contents.determines(ours, theirs):
            self._doubt("item_id", first, second)

    def check_product(self, vocabulary: Vocabulary) -> None:
        """Set aside an "item id" that only numbers the lines, where another column names the product."""
        found = self.match.positions
        if fold(self._sheet.headers[found["item_id"]]) != "itemid":
            return
        others = [at for at in self.candidates(vocabulary.get("item_id", "")) if at != found["item_id"]]
        others += [found[name] for name in ("sku", "variant_id", "title") if name in found]
        if others and self._counts_lines(found["item_id"], others[0]):
            found.setdefault("line_id", found.pop("item_id"))
            if others[0] not in found.values():
                found["item_id"] = others[0]

    def _counts_lines(self, at: int, product: int) -> bool:
        sheet, order = self._sheet, self.match.positions.get("order_id")
        orders = None if order is None else sheet.sample(order)
        return contents.is_line_number(sheet.sample(at), orders, sheet.sample(product))

    def _doubt(self, name: str, *places: int) -> None:
        sheet = self._sheet
        first, second = (sheet.headers[at] for at in places)
        if first == second:
            doubt = DataError(f"{sheet.name} has two columns named {first!r}. Rename or remove one of them.")
        else:
            doubt = DataError(
                f"In {sheet.name}, either {first!r} or {second!r} could be {name}.",
                Remedy("Choose", "columns", (first, second), flag_prefix(self._subject) + name),
            )
        self.match.doubts[name] = doubt


def _spelt_as(known: KnownHeader, places: Mapping[str | frozenset[str], list[int]]) -> list[int]:
    if not known.is_open:
        return [*places.get(known.folded, ()), *places.get(known.words, ())]
    wider = (spelling for spelling in places if isinstance(spelling, frozenset) and known.words <= spelling)
    return [at for spelling in wider for at in places[spelling]]


def check_names(columns: Mapping[str, str]) -> None:
    known = [flag_prefix(subject) + name for subject, vocabulary in COMMON.items() for name in vocabulary]
    for name in columns:
        if name not in known:
            hint = did_you_mean(name, known) or f" They are: {', '.join(known)}."
            raise ConfigError(
                f"{name!r} is not one of endcap's columns, so no header can be named as it.{hint}"
            )


def naming(action: str, name: str, subject: Subject = "events", header: str = "HEADER") -> Remedy:
    return Remedy(action, "columns", (header,), flag_prefix(subject) + name)


def listing(sheet: Sheet) -> str:
    headers = [repr(header[:40]) for header in sheet.headers if header]
    return f"Its columns are {', '.join(headers[:_HEADERS_SHOWN])}{' and more' * (len(headers) > _HEADERS_SHOWN)}."
