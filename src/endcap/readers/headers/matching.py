"""Which of a sheet's columns is which of endcap's."""

from collections.abc import Mapping
from itertools import product

from endcap.data.tables import Subject
from endcap.errors import ConfigError, DataError, did_you_mean
from endcap.readers.containers.sheet import Sheet
from endcap.readers.headers.vocabulary import BARE_PRODUCT, COMMON, Vocabulary, fold, tiers, without_unit
from endcap.readers.options import ReadOptions, flag_prefix, for_subject

# A wrong guess at one of these gives wrong recommendations; of two titles or prices, either will do.
_DECISIVE = ("user_id", "item_id", "order_id", "timestamp", "event", "rating")
_HEADERS_SHOWN = 30


def named_columns(sheet: Sheet, subject: Subject, options: ReadOptions) -> dict[str, str]:
    """What the user said of the columns: now, or of an earlier file if this one has the same headers."""
    earlier = {
        name: header
        for name, header in for_subject(options.remembered, subject).items()
        if name in COMMON[subject]
    }
    fits = all(_position(sheet, header) is not None for header in earlier.values() if header)
    return (earlier if fits else {}) | for_subject(options.columns, subject)


def match_columns(
    sheet: Sheet, subject: Subject, vocabulary: Vocabulary, options: ReadOptions, *, strict: bool = True
) -> dict[str, int]:
    """Positions by endcap's names. A name given an empty header is left unmatched."""
    named = named_columns(sheet, subject, options)
    found: dict[str, int] = {}
    for name, header in named.items():
        if (at := _position(sheet, header)) is not None:
            found[name] = at
        elif header and strict:
            hint = did_you_mean(header, sheet.headers) or f" {listing(sheet)}"
            raise DataError(f"{sheet.name} has no column {header!r}, which was named as {name}.{hint}")
    spellings = [
        [fold(header) for header in sheet.headers],
        [fold(without_unit(header)) for header in sheet.headers],
    ]

    def match(name: str, entry: str) -> None:
        for tier, folded in product(tiers(entry), spellings):
            places = [at for known in tier for at, each in enumerate(folded) if each == known]
            places = [at for at in dict.fromkeys(places) if at not in found.values()]
            if len(places) > 1 and name in _DECISIVE and strict:
                raise _ambiguous(sheet, subject, name, places)
            if places:
                found[name] = places[0]
                return

    for name, entry in vocabulary.items():
        if name == "title" and not {"item_id", "sku", "variant_id"} & {*found, *named}:
            match("item_id", BARE_PRODUCT)
            bare = found.get("item_id")
            if name not in named:
                match(name, entry)
            if bare is not None:
                found.setdefault(name, bare)
        elif name not in named:
            match(name, entry)
    key = "user_id" if subject == "users" else "item_id"
    if subject != "events" and not {key, "sku", "email"} & {*found, *named}:
        # What was named as the events' id is the id here too, ahead of any title.
        header = (options.remembered | options.columns).get(key, "")
        if (at := _position(sheet, header)) is not None:
            found[key] = at
    return {name: found[name] for name in {**vocabulary, **found} if name in found}


def check_names(columns: Mapping[str, str]) -> None:
    known = [flag_prefix(subject) + name for subject, vocabulary in COMMON.items() for name in vocabulary]
    for name in columns:
        if name not in known:
            hint = did_you_mean(name, known) or f" They are: {', '.join(known)}."
            raise ConfigError(f"{name!r} is not one of endcap's columns, so --column cannot name it.{hint}")


def missing(sheet: Sheet, subject: Subject, what: str, name: str) -> DataError:
    return DataError(
        f"{sheet.name} has no column for {what}. {listing(sheet)} "
        f"Name the right one with {naming(flag_prefix(subject) + name)}."
    )


def naming(name: str) -> str:
    return f'--column {name}=HEADER (in Python, columns={{"{name}": HEADER}})'


def listing(sheet: Sheet) -> str:
    headers = [repr(header[:40]) for header in sheet.headers if header]
    return f"Its columns are {', '.join(headers[:_HEADERS_SHOWN])}{' and more' * (len(headers) > _HEADERS_SHOWN)}."


def _position(sheet: Sheet, header: str) -> int | None:
    if not header:
        return None
    if header in sheet.headers:
        return sheet.headers.index(header)
    return next((at for at, each in enumerate(sheet.headers) if each and fold(each) == fold(header)), None)


def _ambiguous(sheet: Sheet, subject: Subject, name: str, places: list[int]) -> DataError:
    first, second = (sheet.headers[at] for at in places[:2])
    if first == second:
        return DataError(f"{sheet.name} has two columns named {first!r}. Rename or remove one of them.")
    return DataError(
        f"In {sheet.name}, either {first!r} or {second!r} could be {name}. "
        f"Choose with --column '{flag_prefix(subject)}{name}={first}'."
    )
