"""One file's columns as ids, text, numbers and flags."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NoReturn

import polars as pl

from endcap.data.long_tables import piecewise
from endcap.data.tables import Reading
from endcap.errors import DataError, Remedy
from endcap.readers.containers.sheet import ROW
from endcap.readers.options import ReadOptions
from endcap.readers.values.codes import Meanings, keywords_of, meaning_of
from endcap.readers.values.text import BLANK, NO_ID, as_labels, as_type, keywords, of_distinct, replaced, tidy

_ERROR_CELL = r"^#(ref!|value!|name\?|div/0!|null!|num!)$"  # a failed formula names nobody
_PLAIN_ID = (
    r"^(?:[A-Za-z#_/:-]*[0-9][0-9A-Za-z#_/:-]*|[0-9a-z._+-]+@[0-9a-z][0-9a-z.-]*|[0-9]{1,15}\.[0-9]{2,15})$"
)
_ROUNDED_ID = r"^\d([.,]\d+)?[eE]\+\d\d$"
_ROUNDED = (
    "an id whose last digits a spreadsheet has rounded away. Export again, without opening the file in one."
)
_EXACT_FLOATS = 1e15  # a spreadsheet keeps 15 digits
_EXACT_FLOAT32 = 2**24
_LARGEST_NUMBER = 1e30  # well within a float32, which the dataset stores
_SURVEYED_NUMBERS = 10_000
_UNKNOWN_SHOWN = 8

_YES = (
    "true|t|yes|y|x|ja|oui|si|wahr|vrai|on|active|enabled|publish|published|live|visible|available|in ?stock"
    "|(on ?)?back ?order(ed)?|pre ?order|low ?stock|limited( availability| stock)?|notify|continue"
)
_NO = (
    "false|f|no|n|nein|non|falsch|faux|off|inactive|disabled|draft|archived|private|pending|future|trash"
    "|unlisted|unpublished|hidden|deleted|discontinued|retired|unavailable|not available|out ?of ?stock"
    "|not in stock|sold ?out|deny"
)
_UNIT = r"(?:\p{Sc}|[\p{L}]{1,3}\.?\s?\p{Sc}|[A-Z]{3}|(?i:kr|fr|rs|zł|r)\.?)"
_BEFORE, _AFTER = rf"\(?[-+]?\s?{_UNIT}?\s?[-+]?", r"[\s\p{Sc}\p{L}.%]{0,8}[-)]?"
_NUMBER = rf"^{_BEFORE}(\d[\d.,'\u2019 ]*|[.,]\d+)((?:[eE][-+]?\d+)?){_AFTER}$"
_NEGATIVE = r"^\D*[-(\u2212]|[^,.]-$"
_POINT_DECIMAL = r"\.\d{1,2}$|\.\d{4,}$|^0?\.\d|^\d{4,}\.\d|,.*\.|,\d{3},"
_COMMA_DECIMAL = r",\d{1,2}$|,\d{4,}$|^0?,\d|^\d{4,},\d|\..*,|\.\d{3}\."


@dataclass
class CellParser:
    """Reads the columns of one file's rows. A column that the file lacks is blank."""

    reading: Reading
    options: ReadOptions
    separator: str | None = None
    decimal: str | None = None  # once a column has shown it
    codes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # its platform's, by column
    date_order: str | None = None  # its platform's

    def refuse(
        self, rows: pl.DataFrame, name: str, value: object, problem: str, *remedies: Remedy
    ) -> NoReturn:
        """Stop at the first row that holds `value`."""
        row = rows[ROW].filter(rows[name].is_in([value]))[0]
        header = self.reading.columns.get(name, name)
        raise DataError(
            f"Row {row:,} of {self.reading.name} has {str(value)[:60]!r} in the column {header!r}, {problem}",
            *remedies,
        )

    def text(self, rows: pl.DataFrame, name: str) -> pl.Series:
        if name not in rows.columns:
            return pl.repeat(None, rows.height, dtype=pl.String, eager=True).alias(name)
        return piecewise(rows[name], _as_text)

    def ids(self, rows: pl.DataFrame, name: str) -> pl.Series:
        if name not in rows.columns or rows[name].dtype.is_nested():
            return self.text(rows, name)
        return piecewise(rows[name], lambda piece: self._ids(rows, name, piece))

    def _ids(self, rows: pl.DataFrame, name: str, values: pl.Series) -> pl.Series:
        if values.dtype.is_float():
            values = values.fill_nan(None)
            if len(
                long := values.filter(
                    values.abs() >= (_EXACT_FLOATS if values.dtype == pl.Float64 else _EXACT_FLOAT32)
                )
            ):
                self.refuse(rows, name, long[0], _ROUNDED)
        text = values.bin.encode("hex") if values.dtype == pl.Binary else as_type(values, pl.String)
        if values.dtype.is_integer():
            return text
        if (odd := _odd_ids(text)).is_empty():
            return text
        # Spreadsheets are kept from reading 007 as a number by '007 or ="007".
        clean = tidy(tidy(odd).str.replace(r'^(?:\'|="(.*)"$)', "$1")).str.replace(r"^(\d+)[.,]0$", "$1")
        clean = clean.str.normalize("NFKC").zip_with(clean.str.contains(r"^\d+$").fill_null(False), clean)
        if len(destroyed := odd.filter(clean.str.contains(_ROUNDED_ID))):
            self.refuse(rows, name, destroyed[0], _ROUNDED)
        lower = clean.str.to_lowercase()
        if name in ("user_id", "email", "visitor_id"):
            clean = lower.zip_with(clean.str.contains("@", literal=True).fill_null(False), clean)
        blank = lower.is_in(NO_ID) | lower.str.contains(f"^[[:punct:]]*$|{_ERROR_CELL}")
        clean = clean.set(blank.fill_null(False), None)
        return replaced(text, odd, clean)

    def numbers(self, rows: pl.DataFrame, name: str) -> pl.Series:
        if name not in rows.columns:
            return self.text(rows, name).cast(pl.Float64)
        values = rows[name]
        if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
            numbers = as_type(values, pl.Float64)
        else:
            rows = rows.with_columns(self.text(rows, name))
            numbers = of_distinct(rows[name], lambda distinct: self._parsed(rows, name, distinct))
        if not (finite := (numbers < _LARGEST_NUMBER) & (numbers > -_LARGEST_NUMBER)).all():
            self.refuse(
                rows, name, rows[name].filter(~finite)[0], "which is no finite number. Correct or clear it."
            )
        return numbers

    def learn_decimal(self, rows: pl.DataFrame, *names: str) -> None:
        """A price of 4,90 settles what a quantity of 1.000 means."""
        for name in names:
            if self.decimal is None and rows.schema.get(name) == pl.String:
                first = rows.lazy().select(name).drop_nulls().head(_SURVEYED_NUMBERS).collect().to_series()
                self.decimal = _shown_decimal(_digits(first.str.strip_chars()))

    def _parsed(self, rows: pl.DataFrame, name: str, written: pl.Series) -> pl.Series:
        text = written.str.normalize("NFKC").str.replace("\u2212", "-").str.strip_prefix("'")
        digits = _digits(text)
        decimal = self.options.decimal or _shown_decimal(digits) or self.decimal
        either = written.filter(digits.str.contains(r"[.,]"))
        foreign = self.separator == ";" or (self.separator != "," and either.str.contains(",").any())
        if decimal is None and len(either) and foreign:
            remedy = Remedy("Name the decimal mark", "decimal", (",", "."))
            self.refuse(rows, name, either[0], "where the mark could part decimals or thousands.", remedy)
        mark, thousands = (",", r"\.") if decimal == "," else (r"\.", ",")
        well_formed = digits.str.contains(
            rf"^(\d*|\d{{1,3}}({thousands}\d{{2,3}})*{thousands}\d{{3}})({mark}\d*)?$"
        )
        plain = digits.str.replace_all(thousands, "").str.replace(",", ".") + text.str.extract(_NUMBER, 2)
        numbers = plain.cast(pl.Float64, strict=False).set(~well_formed.fill_null(False), None)
        if len(bad := written.filter(numbers.is_null() & ~text.str.to_lowercase().is_in(BLANK))):
            self.refuse(rows, name, bad[0], "which is no finite number. Correct or clear it.")
        return (-numbers).zip_with(text.str.contains(_NEGATIVE), numbers)

    def recoded(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with words in place of the codes that their platform or the user has explained."""
        codes = {name: dict(words) for name, words in self.codes.items()}
        for key, word in self.options.codes.items():
            name, _, code = key.partition(":")
            codes.setdefault(name, {})[keywords_of(code)] = word

        def decoded(name: str) -> pl.Series:
            def word(code: str) -> str:
                return codes[name].get(keywords_of(code.removesuffix(".0")), code)

            return of_distinct(
                self.text(rows, name), lambda each: pl.Series(map(word, each), dtype=pl.String)
            )

        return rows.with_columns(decoded(name) for name in codes if name in rows.columns)

    def meanings(self, rows: pl.DataFrame, name: str, meanings: Meanings) -> pl.Series:
        """What each value means by a table of `codes`; null where it is blank or unknown."""

        def read(written: pl.Series) -> pl.Series:
            return pl.Series([meaning_of(each, meanings) for each in written], dtype=pl.String)

        return of_distinct(self.text(rows, name), read)

    def unknown(self, rows: pl.DataFrame, name: str, meanings: pl.Series) -> list[str]:
        """The first few values that are not blank, and for which `meanings` has none."""
        written = pl.LazyFrame({"value": self.text(rows, name), "meaning": meanings})
        values = (
            written.filter(pl.col("meaning").is_null())
            .select("value")
            .drop_nulls()
            .unique(maintain_order=True)
        )
        values = values.filter(~pl.col("value").str.to_lowercase().is_in([*BLANK, "nan"]))
        return values.head(_UNKNOWN_SHOWN).collect().to_series().to_list()

    def flags(self, rows: pl.DataFrame, name: str, *, strict: bool = True) -> pl.Series:
        """Yes or no, in the words that shops use; a count is yes above zero. Unless `strict`, others are blank."""
        rows = rows.with_columns(self.text(rows, name))

        def read(written: pl.Series) -> pl.Series:
            words = keywords(written)
            counted = words.str.contains(r"^[\d ]+$")
            flags = (words.str.contains("[1-9]") & ~written.str.contains(_NEGATIVE)).set(
                ~counted.fill_null(False), None
            )
            flags = flags.set(words.str.contains(f"^({_YES})$").fill_null(False), True)
            flags = flags.set(words.str.contains(f"^({_NO})$").fill_null(False), False)
            if strict and len(
                bad := written.filter(flags.is_null() & ~written.str.to_lowercase().is_in(BLANK))
            ):
                self.refuse(rows, name, bad[0], "which says neither yes nor no. Write true or false.")
            return flags

        return of_distinct(rows[name], read).cast(pl.Boolean)


def _odd_ids(text: pl.Series) -> pl.Series:
    """The distinct ids that may need cleaning."""
    ids, column = text.to_frame().lazy(), pl.col(text.name)
    if text.head(100).cast(pl.UInt64, strict=False).count():  # a number is told far sooner than a pattern
        ids = (
            ids.filter(column.cast(pl.UInt64, strict=False).is_null(), column.is_not_null()).collect().lazy()
        )
    return ids.filter(~column.str.contains(_PLAIN_ID)).unique(maintain_order=True).collect().to_series()


def _as_text(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.List | pl.Array):
        values = as_labels(values).list.join(", ")
    return tidy(values)


def _digits(text: pl.Series) -> pl.Series:
    """The digits and marks of each number, without its sign, currency or unit."""
    return text.str.extract(_NUMBER, 1).str.replace_all("['\u2019 ]|[.,]$", "")


def _shown_decimal(digits: pl.Series) -> str | None:
    points, commas = digits.str.contains(_POINT_DECIMAL).sum(), digits.str.contains(_COMMA_DECIMAL).sum()
    return None if not points and not commas else "." if points >= commas else ","
