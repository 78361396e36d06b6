"""Moments in time, however they are spelled."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from endcap.data.long_tables import piecewise
from endcap.errors import Remedy
from endcap.readers.containers.sheet import ROW
from endcap.readers.options import for_subject
from endcap.readers.values.cells import CellParser
from endcap.readers.values.text import BLANK, of_distinct, tidy
from endcap.readers.values.zones import OFFSETS, find_zone

UTC = pl.Datetime("us", "UTC")

_MONTHS = (
    "jan|ene|jän|gen", "feb|f[eé]v", "mar|m[äa]r|mrz|mrt|maa", "apr|avr|abr", "may|mai|mei|mag", "jun|juin|giu",
    "jul|juil|lug", "aug|ao[uû]|ago", "sep|set", "oct|okt|out|ott", "nov", "dec|dez|déc|dic",
)  # fmt: skip
_CLOCK = (
    r"(?:^|[t\s,_]+)(?:at )?(?P<hour>\d{1,2})[:h](?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    rf"\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?P<zone>{'|'.join(sorted(OFFSETS, key=len, reverse=True))})?"
    r"\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?:\s*\(.*\)|\s*utc)?"
)
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+"
_YEAR_LAST = r"^(?P<a>\d{1,2})(?P<mark>[-/. ]) ?(?P<b>\d{1,2})[-/. ] ?(?P<year>\d{4}|\d\d)$"
_OTHER_SPELLINGS = (
    r"^(?P<year>\d{4})[-/. ](?P<month>\d{1,2}|\p{L}+)[-/. ](?P<day>\d{1,2})$",
    r"^(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)$",
    r"^(?P<day>\d{1,2})(?:st|nd|rd|th)?[-/. ]*(?P<month>\p{L}{3,})[-/., ]*(?P<year>\d{4}|\d\d)$",
    r"^(?P<month>\p{L}{3,})[-/. ]*(?P<day>\d{1,2})(?:st|nd|rd|th)?[-/., ]+(?P<year>\d{4}|\d\d)$",
)
_YEARS = (1800, 9999)
_NO_DATE = r"^(nat$|0000-00-00|0001-01-01)"  # what pandas and databases write for none
_SPREADSHEET_DAYS = (20_000, 80_000)  # since 1899: the years 1954 to 2119
_SPREADSHEET_1970 = 25_569
_SURVEYED_ROWS = 50_000
_PREVIEW_ROWS = 50


def quick_parser(name: str, preview: pl.Series) -> pl.Expr | None:
    """A parser for a column that starts in ISO 8601 or in whole numbers. It gives null for anything else."""
    first = next(iter(preview.drop_nulls()), "")
    if first.isascii() and first.isdigit():
        return pl.col(name).cast(pl.Int64, strict=False)
    found = re.fullmatch(
        r"[12]\d{3}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d(\.\d+)?(Z| UTC| ?[-+]\d\d:?\d\d)?)?", first
    )
    if found is None:
        return None
    between, fraction, zone = found.groups("")
    pattern = "%Y-%m-%d" + (f"{between}%H:%M:%S" if between else "") + ("%.f" if fraction else "")
    pattern += re.sub(r"[-+].*", "%#z", zone)
    return pl.col(name).str.to_datetime(
        pattern, time_unit="us", time_zone="UTC" if zone else None, cache=False, strict=False
    )


def misread(times: pl.Series) -> bool:
    """Whether a year is out of all reason, as when a quick parser takes 15-03-24 for a date in the year 15."""
    if times.dtype != pl.Datetime or not times.count():
        return False
    column = pl.col(times.name)
    years = times.to_frame().lazy().select(first=column.min().dt.year(), last=column.max().dt.year())
    first, last = years.collect().row(0)
    return first is None or last is None or first < _YEARS[0] or last > _YEARS[1]


def read_times(cells: CellParser, rows: pl.DataFrame, name: str, zones: str = "") -> pl.Series:
    """Read a column as UTC.

    A time that names no zone is in that of its row, in the column `zones`; else in that of its header, as in
    "Date (PST)"; else in the user's.
    """
    frame = pl.DataFrame([rows[each] for each in (name, ROW, zones) if each in rows.columns])
    noted = re.search(r"(?i)[(\[]([^()]*)[)\]]$|[ _](utc|gmt)$", cells.reading.columns.get(name, ""))
    zone = find_zone(noted[1] or noted[2] or "") if noted else None
    column = _DateColumn(cells, frame, name, cells.options.timezone if zone is None else zone)
    if zones not in rows.columns:
        return piecewise(frame, column.read)
    return piecewise(frame, lambda piece: column.read_in_zones(piece, zones))


@dataclass
class _DateColumn:
    """What only the whole of a column can show is worked out once, when a piece of it first asks."""

    cells: CellParser
    rows: pl.DataFrame
    name: str
    zone: str | int  # of times that name none: a name, or minutes east of UTC

    def read_in_zones(self, piece: pl.DataFrame, zones: str) -> pl.Series:
        usual, parts = self.zone, []
        numbered = piece.with_columns(self.cells.text(piece, zones)).with_row_index("position")
        for (written,), rows in numbered.group_by(zones, maintain_order=True):
            zone = usual if written is None or written.lower() in BLANK else find_zone(written)
            if zone is None:
                remedy = Remedy(
                    "Give its usual name, such as Europe/Paris,", "codes", ("ZONE",), f"{zones}:{written}"
                )
                self.cells.refuse(rows, zones, written, "which is no time zone that endcap knows.", remedy)
            self.zone = zone
            parts.append(rows.select("position", self.read(rows)))
        self.zone = usual
        return pl.concat(parts).sort("position")[self.name] if parts else self.read(piece)

    def read(self, piece: pl.DataFrame) -> pl.Series:
        values = piece[self.name]
        if (
            values.dtype == pl.String
            and (parser := quick_parser(self.name, values.head(_PREVIEW_ROWS))) is not None
        ):
            typed = piece.lazy().select(parser).collect().to_series()
            if typed.count() == values.count() and not misread(typed):
                values = typed
        if getattr(values.dtype, "time_zone", None):
            times = values.dt.convert_time_zone("UTC").cast(UTC)
        elif values.dtype in (pl.Date, pl.Datetime):
            times = pl.select(self._localised(pl.lit(values).cast(pl.Datetime("us")))).to_series()
        elif values.dtype.is_numeric():
            times = self._from_numbers(values)
        else:
            values = self.cells.text(piece, self.name)
            times = of_distinct(values, self._from_text).cast(UTC)
        if misread(times):
            times = pl.select(pl.when(times.dt.year().is_between(*_YEARS)).then(times)).to_series()
        if times.null_count() > values.null_count():
            as_text = pl.col(self.name).cast(pl.String, strict=False).fill_null("?")
            unread = piece.with_columns(values).filter(times.is_null() & values.is_not_null())
            written = (unread := unread.with_columns(as_text))[self.name]
            text = written.str.to_lowercase()
            if len(bad := written.filter(~text.is_in(BLANK) & ~text.str.contains(_NO_DATE))):
                self.cells.refuse(
                    unread, self.name, bad[0], "which is no date. Write it as in 2024-03-31 14:05."
                )
        return times.alias(self.name)

    def _localised(self, times: pl.Expr) -> pl.Expr:
        zone = self.zone
        if isinstance(zone, int):
            return (times - pl.duration(minutes=zone)).dt.replace_time_zone("UTC")
        if zone == "UTC":
            return times.dt.replace_time_zone(zone)
        here, earlier = (
            moment.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
            for moment in (times, times - pl.duration(hours=1))
        )
        # An hour that the clocks skipped is read as if they had not.
        return here.fill_null(earlier + pl.duration(hours=1)).dt.convert_time_zone("UTC")

    @cached_property
    def _counted_in(self) -> str:
        """What its numbers are: a spreadsheet's "days", an "epoch", or the pattern of digits such as 20240331."""
        value = pl.col(self.name)
        if not self.rows[self.name].dtype.is_numeric():
            value = value.cast(pl.String).str.strip_chars().str.strip_prefix("'").str.replace(",", ".")
        numbers = (
            self.rows.lazy().select(number=value.cast(pl.Float64, strict=False)).drop_nans().drop_nulls()
        )
        low, high = numbers.select(low=pl.min("number"), high=pl.max("number")).fill_null(0).collect().row(0)
        if _SPREADSHEET_DAYS[0] <= low and high <= _SPREADSHEET_DAYS[1]:
            return "days"
        for scale, pattern in ((1, "%Y%m%d"), (10**6, "%Y%m%d%H%M%S")):
            if 19_700_101 * scale <= low and high < 21_000_000 * scale:
                first = numbers.head(_SURVEYED_ROWS).select(_from_digits(pl.col("number"), pattern)).collect()
                if 2 * first.to_series().count() > first.height:
                    return pattern
        return "epoch"

    def _from_numbers(self, numbers: pl.Series) -> pl.Series:
        whole = numbers.dtype.is_integer()
        value = pl.lit(numbers).cast(pl.Int64 if whole else pl.Float64, strict=False)
        if not numbers.count():
            times = value.cast(pl.Int64).cast(UTC)
        elif self._counted_in == "days":
            seconds = ((value - _SPREADSHEET_1970) * 86_400.0).round().cast(pl.Int64, strict=False)
            times = self._localised(pl.from_epoch(seconds).cast(pl.Datetime("us")))
        elif self._counted_in == "epoch":  # in any unit
            size = value.abs()
            micros = (
                pl.when(size < 1e11).then(value * 10**6).when(size < 1e14).then(value * 1000)
                .when(size < 1e17).then(value).otherwise(value // 1000)
            )  # fmt: skip
            times = micros.round().cast(pl.Int64, strict=False).cast(UTC)
        else:
            times = self._localised(_from_digits(value, self._counted_in))
        return pl.select(times).to_series()

    def _from_text(self, written: pl.Series) -> pl.Series:
        """Null where a value cannot be read."""
        text = _plain(written)
        counted = self._from_numbers(text.cast(pl.Int64, strict=False)).fill_null(
            self._from_numbers(text.str.replace(",", ".").cast(pl.Float64, strict=False))
        )
        clock = text.str.extract_groups(_CLOCK).struct.unnest()

        def part(name: str) -> pl.Expr:
            return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

        hour = (
            pl.when(pl.col("half").is_null())
            .then(part("hour"))
            .otherwise(part("hour") % 12 + 12 * (pl.col("half") == "p"))
        )
        offset = (part("hours") * 60 + part("minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
        offset += pl.col("zone").replace_strict(OFFSETS, default=0)
        micros = pl.col("part").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
        since_midnight = pl.duration(
            hours=hour, minutes=part("minute"), seconds=part("second"), microseconds=micros
        )
        midnight = of_distinct(_without_clock(text), self._days)
        local = pl.when(part("hour") <= 24, part("minute") < 60, part("second") <= 60).then(
            midnight + since_midnight
        )
        zoned = pl.col("zone").is_not_null() | pl.col("sign").is_not_null()
        times = pl.when(zoned).then((local - pl.duration(minutes=offset)).dt.replace_time_zone("UTC"))
        return clock.select(times.otherwise(self._localised(local)).fill_null(counted)).to_series()

    def _days(self, dates: pl.Series) -> pl.Series:
        dates = _bare(dates)
        numeric = _year_last(dates)
        day, month = "ab" if (numeric["a"] != numeric["b"]).any() and self._order == "dmy" else "ba"
        parts = numeric.select("year", month=month, day=day).cast(pl.String)
        for spelling in _OTHER_SPELLINGS:
            if parts["day"].has_nulls():
                other = dates.str.extract_groups(spelling).struct.unnest()
                parts = parts.select(pl.col(name).fill_null(other[name]) for name in parts.columns)
        named = (
            pl.when(pl.col("month").str.contains(f"^(?:{names})")).then(at)
            for at, names in enumerate(_MONTHS, 1)
        )
        year = pl.col("year").cast(pl.Int32, strict=False)
        year = pl.when(year < 70).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
        iso = pl.format(
            "{}-{}-{}", year, pl.coalesce(pl.col("month").cast(pl.Int32, strict=False), *named), "day"
        )
        return parts.select(iso.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)).to_series()

    @cached_property
    def _order(self) -> str:
        """Whether the day or the month comes first."""
        reading = self.cells.reading
        reading.date_order = self.cells.options.date_order or self._shown_order()
        return reading.date_order

    def _shown_order(self) -> str:
        dotted = True
        either_way: tuple[pl.DataFrame, str] | None = None
        for piece in self.rows.iter_slices(_SURVEYED_ROWS):
            written = tidy(piece[self.name].unique(maintain_order=True))
            numeric = _year_last(_bare(_without_clock(_plain(written))))
            days_first, days_second = ((numeric[name] > 12).sum() for name in "ab")
            if days_first or days_second:
                return "dmy" if days_first >= days_second else "mdy"
            dotted &= (numeric["mark"] == ".").all()
            if not either_way and len(unclear := written.filter(numeric["a"] != numeric["b"])):
                either_way = piece.with_columns(tidy(piece[self.name])), unclear[0]
        reading = self.cells.reading
        remembered = for_subject(self.cells.options.remembered, reading.subject or "events").get("date_order")
        # Nobody writes the month first with dots.
        if not (order := "dmy" if dotted else reading.date_order or remembered or self.cells.date_order):
            assert either_way is not None
            problem = "where every date could be day-first or month-first."
            remedy = Remedy("Say which", "date_order", ("dmy", "mdy"))
            self.cells.refuse(either_way[0], self.name, either_way[1], problem, remedy)
        return order


def _from_digits(number: pl.Expr, pattern: str) -> pl.Expr:
    digits = number.cast(pl.Int64, strict=False).cast(pl.String)
    return digits.str.to_datetime(pattern, time_unit="us", strict=False)


def _plain(written: pl.Series) -> pl.Series:
    text = written.str.normalize("NFKC").str.to_lowercase().str.strip_prefix("'")
    text = text.str.replace_all(r"[\u2010-\u2015\u2212]", "-")
    return text.str.replace(r"^(\d{8})t(\d\d)(\d\d)(\d\d)", "$1 $2:$3:$4")


def _without_clock(text: pl.Series) -> pl.Series:
    return text.str.replace(_CLOCK, " ")


def _bare(dates: pl.Series) -> pl.Series:
    dates = dates.str.replace(_WEEKDAY, "").str.replace_all(
        r"\b(de|del|às|alle|um|om|à)\b", ""
    )  # "3 de mayo"
    return dates.str.replace_all(r"\s+", " ").str.strip_chars()


def _year_last(dates: pl.Series) -> pl.DataFrame:
    """The parts of dates such as 01/02/2024, where `a` and `b` may each be the day."""
    parts = dates.str.extract_groups(_YEAR_LAST).struct.unnest()
    return parts.with_columns(pl.col("a", "b").cast(pl.Int32, strict=False))
