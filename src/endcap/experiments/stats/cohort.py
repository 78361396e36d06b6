"""The people of a test as arrays, in cells of one stage and one variant, each cell in order of arrival."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.errors import ConfigError, DataError, did_you_mean
from endcap.experiments.assignment import normalised
from endcap.experiments.errors import TooEarlyError
from endcap.experiments.settings import Metric

Shares = Mapping[str, float]

MOST_VARIANTS = 50
_MOST_LOOKS = 90  # points of a chart


class Cohort:
    def __init__(
        self,
        people: pl.DataFrame,
        days: pl.DataFrame | None,
        split: Shares | Sequence[Shares] | None,
        control: str,
        last_day: int | None,
    ) -> None:
        plans = [split] if isinstance(split, Mapping) else list(split or ())
        self.names = _names(people, plans, control)
        arm = people["variant"].cast(pl.String).cast(pl.Enum(self.names)).to_physical().to_numpy()
        stages, stage = np.unique(_whole(people, "stage"), return_inverse=True)
        self.planned = _planned(plans, stages, self.names)
        cell, first_day = stage * len(self.names) + arm, _whole(people, "first_day")
        self._order = np.lexsort((first_day, cell))
        self.counts = np.bincount(cell, minlength=self.planned.size).reshape(self.planned.shape)
        self.starts = np.concatenate(([0], np.cumsum(self.counts)))
        self.first_day = first_day[self._order]
        self._people, self._days = people, days
        self._before = [_numbers(people, name)[self._order] for name in people.columns if is_before(name)]
        self.last_day = int(first_day.max()) if last_day is None else last_day
        if days is not None:
            self._index_days(days, last_day)

    def _index_days(self, days: pl.DataFrame, last_day: int | None) -> None:
        """What a person did before they were first exposed is no outcome."""
        if absent := {"person", "day"} - set(days.columns):
            raise DataError(f"The days have no column {absent.pop()!r}. Give each row a person and a day.")
        row, day = _whole(days, "person"), _whole(days, "day")
        if len(row) and not 0 <= row.min() <= row.max() < len(self._order):
            raise DataError("A day's `person` is not a row of the people. Number the people from 0.")
        place = np.empty_like(self._order)
        place[self._order] = np.arange(len(place))
        person = place[row]
        if last_day is None:
            self.last_day = int(day.max(initial=self.last_day))
        kept = np.flatnonzero((day >= self.first_day[person]) & (day <= self.last_day))
        keys = (day[kept] - self.first_day.min()) * len(place) + person[kept]
        _, first, self._person_day = np.unique(keys, return_index=True, return_inverse=True)
        self._kept, self.person, self.day = kept, person[kept][first], day[kept][first]

    def daily(self, column: str) -> Array:
        """A value for each pair of `person` and `day`."""
        assert self._days is not None
        return np.bincount(self._person_day, _numbers(self._days, column)[self._kept], len(self.person))

    def outcomes(self, metric: Metric) -> Array:
        """Rows: the numerator, the denominator, then behaviour before the test. A column a person."""
        return self._stacked(metric, [self._total(column) for column in _columns(metric)])

    def looks(self, metric: Metric) -> Iterator[tuple[int, Array, Array]]:
        """Each day, with the outcomes and the size of each cell as they stood that evening."""
        daily = [self.daily(column) for column in _columns(metric)]
        totals = [np.zeros(len(self._order)) for _ in daily]
        first, done = int(self.first_day.min()), 0
        looks = np.linspace(self.last_day, first, max(1, min(self.last_day - first + 1, _MOST_LOOKS)))
        for day in np.unique(looks.round().astype(int)).tolist():
            until = int(np.searchsorted(self.day, day, side="right"))
            for total, values in zip(totals, daily, strict=True):
                np.add.at(total, self.person[done:until], values[done:until])
            done = until
            arrived = [np.searchsorted(self.first_day[cell], day, side="right") for cell in self.cells()]
            yield day, self._stacked(metric, totals), np.reshape(arrived, self.counts.shape)

    def cells(self) -> list[slice]:
        return [slice(*ends) for ends in zip(self.starts[:-1], self.starts[1:], strict=True)]

    def _total(self, column: str) -> Array:
        if self._days is not None and (column in self._days.columns or column not in self._people.columns):
            return np.bincount(self.person, self.daily(column), len(self._order))
        return _numbers(self._people, column)[self._order]

    def follows(self, metric: Metric) -> bool:
        """Whether the metric is known day by day."""
        return self._days is not None and set(_columns(metric)) <= set(self._days.columns)

    def _stacked(self, metric: Metric, totals: list[Array]) -> Array:
        top = totals[0] > 0 if metric.once else totals[0]
        return np.array([top, totals[1] if metric.per else np.ones(len(top)), *self._before], np.float64)


def is_before(column: str) -> bool:
    return column.startswith("before")


def _columns(metric: Metric) -> list[str]:
    return [metric.column, metric.per] if metric.per else [metric.column]


def _numbers(frame: pl.DataFrame, column: str) -> Array:
    if column not in frame.columns:
        hint = did_you_mean(column, frame.columns) or f" The columns are: {', '.join(frame.columns)}."
        raise ConfigError(f"There is no column {column!r} to measure.{hint}")
    values = frame[column]
    if not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)):
        raise DataError(f"The column {column!r} holds {values.dtype}. Give it as numbers.")
    numbers = values.cast(pl.Float64).to_numpy()
    numbers = np.where(np.isnan(numbers), 0, numbers)
    if not (np.abs(numbers) < 1e30).all():
        raise DataError(f"The column {column!r} has a value that is no finite number. Correct or clear it.")
    return numbers


def _whole(frame: pl.DataFrame, column: str) -> Array:
    if column not in frame.columns:
        return np.zeros(frame.height, np.int64)
    values = frame[column]
    if values.null_count() or (len(values) and not values.dtype.is_integer() and values.dtype != pl.Date):
        raise DataError(f"The column {column!r} must hold a whole number in every row.")
    return values.cast(pl.Int64).to_numpy()


def _names(people: pl.DataFrame, plans: list[Shares], control: str) -> list[str]:
    """The control first."""
    if people.is_empty():
        raise TooEarlyError("There is no data: nobody has been in this test yet.")
    if "variant" not in people.columns or people["variant"].null_count():
        raise DataError("Every person needs a variant. Give it in a column named 'variant'.")
    seen = people["variant"].unique().cast(pl.String).sort().to_list()
    if len(seen) < 2:
        raise TooEarlyError(
            f"There is only one variant, {seen[0]!r}. A test needs people in {control!r} and in another."
        )
    if len(seen) > MOST_VARIANTS:
        raise DataError(
            f"There are {len(seen):,} variants, and the limit is {MOST_VARIANTS}. Check the column."
        )
    planned = list(dict.fromkeys(name for plan in plans for name in plan))
    if control not in seen:
        if control in planned:
            raise TooEarlyError(f"Nobody has been in {control!r} yet, so there is nothing to compare with.")
        raise DataError(
            f"No variant is named {control!r}: they are {', '.join(seen)}. Name the baseline with --control."
        )
    if planned and (unplanned := [name for name in seen if name not in planned]):
        raise ConfigError(
            f"The split gives no share to {unplanned[0]!r}. Give one to each of {', '.join(seen)}."
        )
    return [control, *(name for name in planned or seen if name != control)]


def _planned(plans: list[Shares], stages: Array, names: list[str]) -> Array:
    """The share of each variant in each stage."""
    if len(plans) <= 1:
        plans, stages = plans or [dict.fromkeys(names, 1.0)], np.zeros_like(stages)
    if not 0 <= stages[0] <= stages[-1] < len(plans):
        raise ConfigError(f"The split has {len(plans)} stages, numbered from 0, and people are in others.")
    return np.array([normalised(plans[stage].get(name, 0) for name in names) for stage in stages])
