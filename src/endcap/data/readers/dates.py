"""Moments in time, however they are spelled."""

import re

import polars as pl

from endcap.data.readers.cells import BLANK, Cells, of_distinct
from endcap.data.readers.options import for_subject

UTC = pl.Datetime("us", "UTC")

_MONTHS = (
    "jan|ene|jän", "feb|f[eé]v", "mar|m[äa]r|mrz|mrt", "apr|avr|abr", "may|mai|mei", "jun|juin", "jul|juil",
    "aug|ao[uû]|ago", "sep", "oct|okt", "nov", "dec|dez|déc|dic",
)  # fmt: skip
_ZONES = {
    "z": 0, "utc": 0, "gmt": 0, "wet": 0, "bst": 60, "cet": 60, "cest": 120, "eet": 120, "eest": 180, "jst": 540,
    "aest": 600, "aedt": 660, "est": -300, "edt": -240, "cst": -360, "cdt": -300, "mst": -420, "mdt": -360,
    "pst": -480, "pdt": -420,
}  # fmt: skip
_CLOCK = (
    r"(?:^|[t\s,_]+)(?:at )?(?P<hour>\d{1,2})[:h](?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    rf"\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?P<zone>{'|'.join(sorted(_ZONES, key=len, reverse=True))})?"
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


def shortcut(name: str, preview: pl.Series) -> pl.Expr | None:
    """A quick parser for a column that starts in ISO 8601 or in whole numbers. It fails on anything else."""
    first = next(iter(preview.drop_nulls()), "")
    if first.isascii() and first.isdigit():
        return pl.col(name).cast(pl.Int64)
    found = re.fullmatch(
        r"[12]\d{3}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d(\.\d+)?(Z| UTC| ?[-+]\d\d:?\d\d)?)?", first
    )
    if found is None:
        return None
    between, fraction, zone = found.groups("")
    pattern = "%Y-%m-%d" + (f"{between}%H:%M:%S" if between else "") + ("%.f" if fraction else "")
    pattern += re.sub(r"[-+].*", "%#z", zone)
    return pl.col(name).str.to_datetime(
        pattern, time_unit="us", time_zone="UTC" if zone else None, cache=False
    )


def misread(times: pl.Series) -> bool:
    """Whether a year is out of all reason, as when a shortcut takes 15-03-24 for a date in the year 15."""
    if times.dtype != pl.Datetime or not times.count():
        return False
    first, last = pl.select(first=pl.lit(times).min().dt.year(), last=pl.lit(times).max().dt.year()).row(0)
    return first is None or last is None or first < _YEARS[0] or last > _YEARS[1]


def read_times(cells: Cells, rows: pl.DataFrame, name: str) -> pl.Series:
    values = rows[name]
    if getattr(values.dtype, "time_zone", None):
        times = values.dt.convert_time_zone("UTC").cast(UTC)
    elif values.dtype in (pl.Date, pl.Datetime):
        times = pl.select(_localised(pl.lit(values).cast(pl.Datetime("us")), cells)).to_series()
    elif values.dtype.is_numeric():
        times = _from_numbers(cells, values)
    else:
        rows = rows.with_columns(cells.text(rows, name))
        times = of_distinct(rows[name], lambda distinct: _from_text(cells, rows, distinct)).cast(UTC)
    if misread(times):
        times = pl.select(pl.when(times.dt.year().is_between(*_YEARS)).then(times)).to_series()
    if times.null_count() > rows[name].null_count():
        as_text = pl.col(name).cast(pl.String, strict=False).fill_null("?")
        rows = rows.filter(times.is_null(), pl.col(name).is_not_null()).with_columns(as_text)
        text = rows[name].str.to_lowercase()
        if len(bad := rows[name].filter(~text.is_in(BLANK) & ~text.str.contains(_NO_DATE))):
            cells.refuse(rows, name, bad[0], "which is no date. Write it as in 2024-03-31 14:05.")
    return times.alias(name)


def _localised(times: pl.Expr, cells: Cells) -> pl.Expr:
    zone = cells.options.timezone
    if zone == "UTC":
        return times.dt.replace_time_zone(zone)
    here, earlier = (
        moment.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for moment in (times, times - pl.duration(hours=1))
    )
    # An hour that the clocks skipped is read as if they had not.
    return here.fill_null(earlier + pl.duration(hours=1)).dt.convert_time_zone("UTC")


def _from_numbers(cells: Cells, numbers: pl.Series) -> pl.Series:
    """Epochs in any unit, 20240331, or a spreadsheet's count of days."""
    if not numbers.dtype.is_integer():
        numbers = numbers.cast(pl.Float64)
    low, high = pl.select(
        low=pl.lit(numbers).min().cast(pl.Float64), high=pl.lit(numbers).max().cast(pl.Float64)
    ).row(0)
    value = pl.lit(numbers)
    if low is None:
        return numbers.cast(pl.Int64, strict=False).cast(UTC)
    if _SPREADSHEET_DAYS[0] <= low and high <= _SPREADSHEET_DAYS[1]:
        seconds = ((value - _SPREADSHEET_1970) * 86_400.0).round().cast(pl.Int64, strict=False)
        return pl.select(_localised(pl.from_epoch(seconds).cast(pl.Datetime("us")), cells)).to_series()
    for scale, pattern in ((1, "%Y%m%d"), (10**6, "%Y%m%d%H%M%S")):
        if 19_700_101 * scale <= low and high < 21_000_000 * scale:
            digits = value.cast(pl.Int64, strict=False).cast(pl.String)
            times = pl.select(
                _localised(digits.str.to_datetime(pattern, time_unit="us", strict=False), cells)
            )
            if 2 * times.to_series().count() > numbers.count():
                return times.to_series()
    size = value.abs()
    if numbers.dtype.is_integer():
        value = value.cast(pl.Int64, strict=False)
    micros = (
        pl.when(size < 1e11).then(value * 10**6).when(size < 1e14).then(value * 1000)
        .when(size < 1e17).then(value).otherwise(value // 1000)
    )  # fmt: skip
    return pl.select(micros.round().cast(pl.Int64, strict=False).cast(UTC)).to_series()


def _from_text(cells: Cells, rows: pl.DataFrame, written: pl.Series) -> pl.Series:
    """Null where a value cannot be read."""
    text = written.str.normalize("NFKC").str.to_lowercase().str.strip_prefix("'")
    text = text.str.replace_all(r"[\u2010-\u2015\u2212]", "-").str.replace(
        r"^(\d{8})t(\d\d)(\d\d)(\d\d)", "$1 $2:$3:$4"
    )
    whole = text.cast(pl.Int64, strict=False)
    fractional = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    counted = _from_numbers(cells, whole if whole.count() == fractional.count() else fractional)
    date = (
        text.str.replace(_CLOCK, " ").str.replace(_WEEKDAY, "").str.replace_all(r"\s+", " ").str.strip_chars()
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
    offset += pl.col("zone").replace_strict(_ZONES, default=0)
    micros = pl.col("part").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    since_midnight = pl.duration(
        hours=hour, minutes=part("minute"), seconds=part("second"), microseconds=micros
    )
    local = pl.when(part("hour") <= 24, part("minute") < 60, part("second") <= 60).then(
        _days(cells, rows, written, date) + since_midnight
    )
    zoned = pl.col("zone").is_not_null() | pl.col("sign").is_not_null()
    times = pl.when(zoned).then((local - pl.duration(minutes=offset)).dt.replace_time_zone("UTC"))
    return clock.select(times.otherwise(_localised(local, cells)).fill_null(counted)).to_series()


def _days(cells: Cells, rows: pl.DataFrame, written: pl.Series, date: pl.Series) -> pl.Series:
    """Midnight of each date."""
    numeric = date.str.extract_groups(_YEAR_LAST).struct.unnest()
    day, month = ("a", "b") if _date_order(cells, rows, written, numeric) == "dmy" else ("b", "a")
    parts = numeric.select("year", month=month, day=day)
    for spelling in _OTHER_SPELLINGS:
        if parts["day"].has_nulls():
            other = date.str.extract_groups(spelling).struct.unnest()
            parts = parts.select(pl.col(name).fill_null(other[name]) for name in parts.columns)
    named = (
        pl.when(pl.col("month").str.contains(f"^(?:{names})")).then(at) for at, names in enumerate(_MONTHS, 1)
    )
    year = pl.col("year").cast(pl.Int32, strict=False)
    year = pl.when(year < 70).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    iso = pl.format(
        "{}-{}-{}", year, pl.coalesce(pl.col("month").cast(pl.Int32, strict=False), *named), "day"
    )
    return parts.select(iso.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)).to_series()


def _date_order(cells: Cells, rows: pl.DataFrame, written: pl.Series, numeric: pl.DataFrame) -> str | None:
    first, second = (numeric[name].cast(pl.Int32, strict=False) for name in "ab")
    if not (first != second).any():
        return None
    order: str | None = cells.options.date_order
    if order is None and ((first > 12).any() or (second > 12).any()):
        order = "dmy" if (first > 12).sum() >= (second > 12).sum() else "mdy"
    remembered = for_subject(cells.options.remembered, cells.reading.subject or "events").get("date_order")
    # Nobody writes the month first with dots.
    order = order or ("dmy" if (numeric["mark"] == ".").all() else remembered)
    if order is None:
        problem = (
            "where every date could be day-first or month-first. Say which with --date-order dmy or mdy."
        )
        cells.refuse(rows, written.name, written.filter(first != second)[0], problem)
    cells.reading.date_order = order
    return order
