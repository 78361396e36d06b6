"""What people who share an attribute choose: an age band, a region, a kind of household."""

import re
from bisect import bisect_right
from contextlib import suppress
from math import isfinite
from typing import Annotated, Self
from unicodedata import normalize

import numpy as np
import polars as pl
from pydantic import BaseModel, Field, PositiveFloat

from endcap.arrays import Indices
from endcap.data.change import DataChange, rows_from
from endcap.data.dataset import Dataset
from endcap.data.queries import Queries
from endcap.data.ragged import Weighted
from endcap.data.sums import lengthened
from endcap.data.tables import with_blanks
from endcap.ids import id_text
from endcap.kernels.requests import group_rows
from endcap.models.base import Evidence, State, Why
from endcap.models.factors import damped
from endcap.models.features.fields import as_numbers, named_like, require_columns
from endcap.models.features.words import packed, unpacked
from endcap.models.sparse import top_products
from endcap.models.table import TableModel, state_of

_BANDS = 6
# A list of protected attributes would miss some language, so a column counts unasked only if its name is known to
# be harmless: one of these, with nothing beside it but more of them and `_QUALIFIERS`.
_HARMLESS = re.compile(
    "age|alter|altersgruppe|edad|eta|idade|leeftijd|wiek|alder"
    "|region|regione|regiao|regio|state|province|provincia|provincie|county|bundesland|departement|wojewodztwo"
    "|country|land|pays|pais|paese|kraj|market|city|town|stadt|ort|ville|ciudad|citta|cidade|stad|plaats|miasto"
    r"|zip|zipcode|postcode|postal|postale|plz|postleitzahl|postnummer|pocztowy"
    "|device|platform|browser|channel|store|branch|gerat|appareil|dispositivo|kanal|canal|canale|filiale"
    "|household|haushalt|haushaltsgrosse|foyer|hogar|income|einkommen|revenu|ingresos|occupation|beruf|profession"
    "|loyalty|tier|plan|membership|industry|branche"
)
_QUALIFIERS = re.compile(
    "band|group|range|bracket|code|name|type|category|size|level|sales|default|billing|shipping|address|customer"
    "|user|geo|d|de|di|du|del|tranche|taille|grupo|rango|codigo|codice|fascia|faixa|kod"
)
_PROTECTED_VALUES = re.compile(
    "f|w|(fe)?male|(wo)?m[ae]n|mrs?|ms|miss|herr|frau|christian|catholic|muslim|jewish|hindu|buddhist"
    "|caucasian|hispanic|asian"
)
_POSTCODE = re.compile(r"zip\w*|post(al)?(code)?|plz")
_ITEMS_PER_GROUP = 300
_SMALL_GROUP = 30  # a group of this many people has half the weight of a large one


class Grouping(BaseModel):
    column: str
    edges: list[float] = []  # between the bands of a number; none for labels
    groups: dict[str, int] = {}  # each group's row in the model's table, by its label

    def label(self, value: object) -> str | None:
        if not self.edges:
            return None if value is None else id_text(value).lower() or None
        with suppress(TypeError, ValueError, OverflowError):
            if isfinite(number := float(value)):  # type: ignore[arg-type]
                return str(bisect_right(self.edges, number))
        return None

    def labels(self, values: pl.Series) -> pl.Series:
        seen = values.drop_nulls().unique()
        named = pl.Series([self.label(value) for value in seen], dtype=pl.String)
        return values.replace_strict(seen, named, default=None, return_dtype=pl.String)


def attributes_of(data: Dataset) -> pl.DataFrame:
    """Text, one row a person: the customer list, and the device and region of their last event."""
    frame = data.user_attributes.frame
    plain = [name for name, kind in frame.schema.items() if not (kind.is_nested() or kind.is_temporal())]
    columns = {
        name: frame[name].cast(pl.String).extend_constant(None, data.n_people - frame.height)
        for name in plain
    }
    histories = data.histories
    last = pl.Series(histories.offsets[1:] - 1).set(pl.Series(histories.lengths == 0), None)
    for context in data.contexts:
        latest = context.gather(last).cast(pl.String)
        columns[context.name] = columns.get(context.name, latest).fill_null(latest)
    return pl.DataFrame(columns)


def groupings_of(people: pl.DataFrame, named: tuple[str, ...] | None, min_people: int) -> list[Grouping]:
    """The named attributes; or else those whose names are known to be harmless."""
    require_columns(people, list(named or ()), "customer list")
    groupings: list[Grouping] = []
    for column in people.columns if named is None else dict.fromkeys(named):
        values = people[column].drop_nulls()
        if values.is_empty() or (named is None and not _is_harmless(values)):
            continue
        grouping, numbers = Grouping(column=column), as_numbers(values).drop_nulls()
        if (
            len(numbers) > 0.9 * len(values)
            and numbers.n_unique() > 2 * _BANDS
            and not named_like(column, _POSTCODE)
        ):
            grouping.edges = np.unique(
                np.quantile(numbers.to_numpy(), np.arange(1, _BANDS) / _BANDS)
            ).tolist()
        sizes = grouping.labels(values).drop_nulls().alias("label").value_counts()
        large = sorted(sizes.filter(pl.col("count") >= min_people)["label"])
        # What everyone shares says nothing of anyone.
        if large and sizes.height > 1:
            first = sum(len(each.groups) for each in groupings)
            grouping.groups = {label: first + at for at, label in enumerate(large)}
            groupings.append(grouping)
    return groupings


def _is_harmless(values: pl.Series) -> bool:
    name = re.sub("[\u0300-\u036f]", "", normalize("NFKD", values.name))
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    telling = [word for word in words if not _QUALIFIERS.fullmatch(word)]
    if not telling or not all(map(_HARMLESS.fullmatch, telling)):
        return False
    # A harmless name may still head the wrong column.
    protected = values.str.strip_chars(" .").str.contains(f"(?i)^({_PROTECTED_VALUES.pattern})$")
    return protected.sum() <= len(values) / 5


class Demographic(TableModel, name="demographic"):
    """Bestsellers among people of the same age, place or other attribute; it needs no history.

    Gender, ethnicity, religion and other protected attributes count only where `attributes` names them.
    """

    personal = ("memberships",)

    class Config(TableModel.Config):
        attributes: tuple[str, ...] | None = None
        min_people: Annotated[int, Field(ge=2)] = 5  # in a group
        half_life_days: PositiveFloat = 45.0

    def obstacle(self, data: Dataset) -> str | None:
        if groupings_of(attributes_of(data), self.config.attributes, self.config.min_people):
            return None
        return (
            f"no {self.config.min_people} customers share an attribute such as age or region. "
            "Give a customer list with --users, or use 'popular'."
        )

    def _fit(self, data: Dataset) -> State:
        people = attributes_of(data)
        groupings = groupings_of(people, self.config.attributes, self.config.min_people)
        memberships = _memberships(people, groupings) + 1  # so that an erased row of zeros is in no group
        members = _as_rows(memberships).transposed(sum(len(each.groups) for each in groupings))
        votes = damped(data.interests(self.config.half_life_days if data.has_time else None), 50)
        # Two buyers at least, so that a list never shows one other customer's basket.
        table = top_products(
            members,
            votes,
            data.n_items,
            _ITEMS_PER_GROUP,
            row_norms=members.lengths,
            shrinkage=_SMALL_GROUP,
            min_support=2,
        )
        return state_of(table) | {
            "groupings": packed([each.model_dump_json() for each in groupings]),
            "memberships": memberships,
        }

    @property
    def is_incremental(self) -> bool:
        return True

    def updated(self, change: DataChange) -> Self:
        """An increment puts its new people in groups. What a group buys changes slowly, and stays."""
        data = change.data
        if data.increment is None:
            return self.refitted(data)
        state = self.state
        if data.users is not change.before.users:
            origins = lengthened(change.person_origins, data.n_people, -1)
            memberships, added = rows_from(state["memberships"], origins, 0), np.flatnonzero(origins < 0)
            people = with_blanks(
                attributes_of(data)[added], pl.String, *(each.column for each in self._groupings)
            )
            memberships[added] = _memberships(people, self._groupings) + 1
            state = state | {"memberships": memberships}
        return self.unfitted().restore(state, {}, data)

    def _prepare(self, data: Dataset) -> None:
        super()._prepare(data)
        self._groupings = [Grouping.model_validate_json(text) for text in unpacked(self.state["groupings"])]

    def _weigh(self, queries: Queries) -> Weighted:
        """Each row's groups. What a request says of the person outranks what training knew."""
        if not (any(queries.attributes) or any(queries.contexts)):
            return Weighted(*group_rows(self.state["memberships"], queries.users))
        groups = self.state["memberships"][queries.users]
        groups[queries.users < 0] = 0
        for row, (attributes, context) in enumerate(zip(queries.attributes, queries.contexts, strict=True)):
            if given := {**(context or {}), **(attributes or {})}:
                for at, grouping in enumerate(self._groupings):
                    if label := grouping.label(given.get(grouping.column)):
                        groups[row, at] = grouping.groups.get(label, -1) + 1
        return _as_rows(groups)

    def explain(self, queries: Queries, candidates: Indices) -> Evidence:
        return Evidence.of(Why.SAME_GROUP, candidates)


def _memberships(people: pl.DataFrame, groupings: list[Grouping]) -> Indices:
    """Each person's group under each grouping, or -1."""
    codes = [each.labels(people[each.column]).replace_strict(each.groups, default=-1) for each in groupings]
    return np.column_stack(codes).astype(np.int32)


def _as_rows(memberships: Indices) -> Weighted:
    return Weighted(*group_rows(memberships, np.arange(len(memberships), dtype=np.int32)))
