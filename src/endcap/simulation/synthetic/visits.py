"""What the synthetic shop's people do, as numbers."""

import numpy as np
import polars as pl

from endcap.arrays import Array
from endcap.data.events import CART, DAY, PURCHASE, RETURN, VIEW
from endcap.simulation.synthetic.people import SyntheticPeople
from endcap.simulation.synthetic.products import END, START, YEAR, Products

_BUYING_VISITS = 0.65
_COMPLEMENTS, _ALTERNATIVES = 0.45, 0.2  # of the products that follow a visit's first
_REORDERED = 0.5  # of regulars' orders that began with something that runs out
_RETURNED = 0.04
_USUAL_EVENTS_A_VISIT = 7
_STEPS = np.array([VIEW, CART, PURCHASE, RETURN], np.uint8)


class Visits:
    """Draws visits, numbering them on from `earlier`."""

    def __init__(
        self, products: Products, people: SyntheticPeople, rng: np.random.Generator, earlier: int
    ) -> None:
        self._products, self._people, self._rng = products, people, rng
        self._count = earlier

    def events(self, members: Array, count: int) -> pl.DataFrame:
        """Exactly `count` events of these people. Everyone comes once before anyone returns."""
        regulars = members[~self._people.first_timer[members]]
        if not len(regulars):
            regulars = members
        activity = self._people.activity[regulars]
        planned = [regulars, members]
        rounds = []
        while count:
            if planned:
                visitors = self._rng.permutation(planned.pop())
            else:
                often = self._rng.multinomial(count // _USUAL_EVENTS_A_VISIT + 1, activity / activity.sum())
                visitors = np.repeat(regulars, often)
            rounds.append(self._round(visitors).head(count))
            count -= rounds[-1].height
        return pl.concat(rounds)

    def _round(self, people: Array) -> pl.DataFrame:
        """One visit for each entry, and the reorders that it leads to."""
        rng, products = self._rng, self._products
        # The shop grows through the year. The last day is left for visits to end in.
        times = START + rng.random(len(people)) ** 0.85 * (YEAR - DAY)
        first = self._people.choose_item(people, self._people.choose_kind(people, times, rng), times, rng)
        buying = rng.random(len(people)) < _BUYING_VISITS

        cycle = products.cycle[products.kind[first]]
        habit = (
            buying & (cycle > 0) & ~self._people.first_timer[people] & (rng.random(len(people)) < _REORDERED)
        )
        origin, turn = _spread(1 + habit * rng.geometric(0.3, len(people)))
        times = times[origin] + cycle[origin] * (turn + (turn > 0) * rng.uniform(-0.12, 0.12, len(turn)))
        in_time = times < END - DAY
        origin, times = origin[in_time], times[in_time]
        times = times // DAY * DAY + rng.triangular(6, 19, 23, len(times)) * 3600
        return self._browse(people[origin], times, first[origin], buying[origin])

    def _browse(self, people: Array, starts: Array, first: Array, buying: Array) -> pl.DataFrame:
        rng, products = self._rng, self._products
        visit, place = _spread(1 + rng.poisson(1.8, len(people)))
        items = first[visit]
        later = np.flatnonzero(place)
        who, when, began = people[visit[later]], starts[visit[later]], products.kind[items[later]]
        motive = rng.random(len(later))
        kinds = np.where(motive < _COMPLEMENTS, products.complement[began], began)
        free = motive >= _COMPLEMENTS + _ALTERNATIVES
        kinds[free] = self._people.choose_kind(who[free], when[free], rng)
        items[later] = self._people.choose_item(who, kinds, when, rng)

        bought = buying[visit]
        bought[later] &= rng.random(len(later)) < np.where(kinds == began, 0.15, 0.85)
        runs_out = products.cycle[products.kind[items]] > 0
        paid_at = starts[visit] + 90 * (np.bincount(visit)[visit] + 1)
        back_at = paid_at + rng.uniform(3, 20, len(visit)) * DAY
        luck = rng.random((3, len(visit)), np.float32)
        # Much is bought straight from a list, with no product page or cart event.
        taken = [
            ~bought | (luck[0] < 0.4),
            luck[1] < np.where(bought, 0.25, 0.1),
            bought,
            bought & ~runs_out & (luck[2] < _RETURNED) & (back_at < END),
        ]
        fresh = np.ones(len(visit), np.bool_)
        for back in range(1, place.max(initial=0) + 1):
            rows = np.flatnonzero(place >= back)
            fresh[rows] &= items[rows] != items[rows - back]
        line, step = np.nonzero(np.stack(taken, 1) & fresh[:, None])

        seen_at = starts[visit] + 90 * place + 40 * luck[0]
        times = np.stack([seen_at, seen_at + 30, paid_at, back_at], 1)[line, step]
        quantity = np.where(runs_out, rng.geometric(0.65, len(visit)), 1)
        device = np.where(rng.random(len(people)) < 0.8, self._people.device[people], 0)
        visit = visit[line]
        self._count += len(people)
        return pl.DataFrame(
            {
                "person": people[visit].astype(np.int32),
                "visit": visit + (self._count - len(people) + 1),
                "item": items[line],
                "time": times.astype(np.int64),
                "kind": _STEPS[step],
                "quantity": quantity[line].astype(np.int16),
                "device": device[visit].astype(np.uint8),
            }
        )


def _spread(counts: Array) -> tuple[Array, Array]:
    """For rows repeated `counts` times: each copy's row, and its place among the copies."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
