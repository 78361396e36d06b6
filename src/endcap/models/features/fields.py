"""Which columns describe a product, and how each becomes terms."""

import re
from typing import Annotated, Literal

import numpy as np
import polars as pl
import pydantic
from pydantic import AfterValidator, BaseModel, NonNegativeFloat
from Stemmer import algorithms

from endcap.errors import ConfigError, did_you_mean
from endcap.models.features.words import by_row, stemmed, words_by_row
from endcap.options import Options

Kind = Literal["text", "labels", "ordinal", "number"]

_STANDARD: dict[str, tuple[Kind, float]] = {
    "category": ("labels", 1.0),
    "title": ("text", 1.5),
    "brand": ("labels", 0.6),
    "tags": ("labels", 0.8),
    "description": ("text", 0.8),
    "price": ("number", 0.6),
}
_OTHER_WEIGHT = 0.5  # of a column that is not standard
_BANDS = 8  # quantiles that a number is cut into
_SIZES = ("xxs", "xs", "s", "m", "l", "xl", "xxl", "xxxl")
_BOOKKEEPING = re.compile(
    "ids?|uuid|guid|sku|barcode|ean|upc|gtin|isbn|mpn|handle|slug|urls?|link|src|images?|cost|margin|profit"
    "|stock|inventory|qty|quantity|available|availability|status|published|date|at"
    "|supplier|wholesale|warehouse|internal|private"
)


def _known_language(name: str) -> str:
    if name not in algorithms():
        raise ValueError(f"The languages are: {', '.join(algorithms())}")
    return name


Language = Annotated[str, AfterValidator(_known_language)]


class FeatureSettings(Options):
    weights: dict[str, NonNegativeFloat] = pydantic.Field(default={})  # by column; 0 leaves one out
    kinds: dict[str, Kind] = pydantic.Field(default={})  # by column, where the guess is wrong
    ordinal: dict[str, tuple[str, ...]] = pydantic.Field(default={})  # by column, lowest value first
    language: Language = "english"


class FeatureColumn(BaseModel):
    """One column as it was understood in training, so that a later row is read the same way."""

    column: str
    kind: Kind
    weight: float
    levels: tuple[str, ...] = ()  # of an ordinal
    knots: tuple[float, ...] = ()  # the middle of each band of a number

    def terms(self, values: pl.Series, language: str) -> pl.DataFrame:
        """`row`, `term` and `amount`. Words share one vocabulary; other terms carry their column's name."""
        if self.kind == "text":
            words = words_by_row(as_text(values))
            return words.select("row", term=stemmed(words["word"], language), amount=pl.lit(1.0))
        if self.kind == "labels":
            terms = labels_by_row(values).with_columns(amount=pl.lit(1.0))
        else:
            terms = self._bands(self.numbers(values))
        return terms.select("row", term=f"{self.column}=" + pl.col("label").cast(pl.String), amount="amount")

    def numbers(self, values: pl.Series) -> pl.Series:
        if self.kind == "number":
            return as_numbers(values)
        ranks = {level: float(rank) for rank, level in enumerate(self.levels)}
        return _tidy(as_text(values)).replace_strict(ranks, default=None, return_dtype=pl.Float64)

    def _bands(self, numbers: pl.Series) -> pl.DataFrame:
        """A number is shared among the bands near it, so similarity falls off with distance."""
        rows = numbers.is_not_null().arg_true()
        place = np.interp(numbers.drop_nulls().to_numpy(), self.knots, np.arange(len(self.knots)))
        bands = place.round().astype(np.int64)[:, None] + np.arange(-1, 2)
        amounts = 1.5 - np.abs(bands - place[:, None])
        terms = {"row": np.repeat(rows.to_numpy(), 3), "label": bands.ravel(), "amount": amounts.ravel()}
        return pl.DataFrame(terms).filter(pl.col("amount") > 0)


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.List:
        return values.cast(pl.List(pl.String)).list.join("|")
    return values.cast(pl.String)


def as_numbers(values: pl.Series) -> pl.Series:
    """Null where blank or no finite number."""
    numbers = (values if values.dtype.is_numeric() else as_text(values)).cast(pl.Float64, strict=False)
    return pl.select(pl.when(numbers.is_finite()).then(numbers)).to_series()


def _tidy(text: pl.Series) -> pl.Series:
    return text.str.replace_all(r"[\s\x00]+", " ").str.strip_chars().str.to_lowercase().replace("", None)


def labels_by_row(values: pl.Series) -> pl.DataFrame:
    """`row` and `label`. "a|b" is two labels, and the path "a > b" also counts as "a"."""
    labels = by_row(as_text(values).str.split("|").alias("label"))
    found = [labels.with_columns(_tidy(labels["label"])).drop_nulls()]
    while (paths := found[-1].filter(pl.col("label").str.contains(" > ", literal=True))).height:
        found.append(paths.with_columns(pl.col("label").str.replace(r"^(.*) > .*$", "${1}")))
    return pl.concat(found).unique(maintain_order=True)


def named_like(column: str, words: re.Pattern[str]) -> bool:
    """Whether any word of a name such as "imageUrl", "image_url" or "Image URL" matches."""
    return any(words.fullmatch(word.lower()) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column))


def is_vector(values: pl.Series) -> bool:
    return isinstance(values.dtype, pl.List | pl.Array) and values.dtype.inner.is_float()


def require_columns(frame: pl.DataFrame, named: list[str], table: str) -> None:
    for column in named:
        if column not in frame.columns:
            hint = did_you_mean(column, frame.columns) or f" Its columns are: {', '.join(frame.columns)}."
            raise ConfigError(f"The settings name a column {column!r} that the {table} does not have.{hint}")


def guess_kind(values: pl.Series) -> Kind | None:
    """None for a column that tells nothing of what a product is like."""
    dtype = values.dtype
    if dtype.is_temporal() or dtype in (pl.Struct, pl.Array, pl.Binary, pl.Object) or is_vector(values):
        return None
    if dtype == pl.List:
        return None if dtype.inner.is_nested() else "labels"  # type: ignore[attr-defined]
    text = _tidy(as_text(values)).drop_nulls()

    def mostly(marked: pl.Series) -> bool:
        return marked.sum() > 0.9 * len(text)

    if text.is_empty() or mostly(text.str.contains(r"^(https?://|\[-?\d|\d{4}-\d\d-\d\d)")):
        return None
    if mostly(as_numbers(text).is_not_null()):
        return "number" if text.n_unique() > 2 else "labels"
    if mostly(text.is_in(_SIZES)):
        return "ordinal"
    repeated = text.n_unique() <= len(text) / 2
    if repeated or text.str.contains("|", literal=True).sum() > len(text) / 10:
        return "labels"
    return "text" if text.str.count_matches(" ").sum() >= len(text) else "labels"


def fields_of(frame: pl.DataFrame, settings: FeatureSettings) -> list[FeatureColumn]:
    """Ids, links, cost, stock and the shop's private columns are left out."""
    named = [*settings.weights, *settings.kinds, *settings.ordinal]
    # A backtest hides today's prices, so a standard column may be named and yet be absent.
    require_columns(frame, [column for column in named if column not in _STANDARD], "catalogue")
    fields = []
    for column in [
        *(c for c in _STANDARD if c in frame.columns),
        *sorted(set(frame.columns) - set(_STANDARD)),
    ]:
        if column not in named and named_like(column, _BOOKKEEPING):
            continue
        values = frame[column]
        kind, weight = _STANDARD.get(column) or (guess_kind(values), _OTHER_WEIGHT)
        kind = "ordinal" if column in settings.ordinal else settings.kinds.get(column, kind)
        weight = settings.weights.get(column, weight)
        if kind is None or not weight or values.null_count() == len(values):
            continue
        field = FeatureColumn(column=column, kind=kind, weight=weight)
        if kind == "ordinal":
            field.levels = tuple(level.strip().lower() for level in settings.ordinal.get(column, _SIZES))
            field.knots = tuple(range(len(field.levels)))
        elif kind == "number":
            numbers = as_numbers(values).drop_nulls().to_numpy()
            middles = np.quantile(numbers, (np.arange(_BANDS) + 0.5) / _BANDS) if len(numbers) else []
            field.knots = tuple(np.unique(middles).tolist())
        if field.knots or kind in ("text", "labels"):
            fields.append(field)
    return fields
