"""When a person's own products fall due, and the rest that each takes after a purchase, whatever the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from endcap.arrays import Indices, Times
from endcap.data.events import DAY, PURCHASE
from endcap.data.placements import Rest
from endcap.data.queries import Queries, TopK
from endcap.kernels.resting import move_down
from endcap.merchandising.controls import BaseRequest
from endcap.merchandising.shelf import Shelf
from endcap.models.rhythms import Rhythms

_HOUR = 3600  # time passes in whole hours, so that one request asked twice gets the same scores


@dataclass(frozen=True, eq=False)
class Repurchases:
    """One placement's use of the shop's purchase rhythms."""

    shelf: Shelf
    rhythms: Rhythms
    rest: Rest

    def move_down(self, top: TopK, queries: Queries, visits: Sequence[BaseRequest] | None) -> None:
        """Move what each person bought too lately to need again down their ranking, in place."""
        if not len(queries.history.items):
            return
        rhythm = self.rhythms(queries, top.items)
        if not self.shelf.data.has_time:
            rhythm.days_since[:] = np.nan
        # A model's present is the end of its data, and it sees live purchases there too. A rest ends by the calendar.
        end, gap = self.shelf.data.end, self.shelf.gap
        for row, visit in enumerate(visits or ()):
            days_since, now = rhythm.days_since[row], visit.moment()
            if gap.seconds:
                was_moved = days_since < (end - gap.start) / DAY
                days_since += np.where(was_moved, _days_from(end + gap.seconds, now), _days_from(end, now))
            else:
                days_since += _days_from(end, now)
            if bought := self._bought_live(visit):
                for place, item in enumerate(top.items[row].tolist()):
                    if item in bought:
                        days_since[place] = np.fmin(days_since[place], max(now - bought[item], 0) / DAY)
        move_down(*top, rhythm.days_since, rhythm.gap_days, rhythm.irregularity, *self.rest)

    def due_times(self, items: Indices, queries: Queries, visit: BaseRequest | None) -> Times:
        """Return when each product falls due for one query's person, in seconds since 1970; NaN where unknown."""
        if not self.shelf.data.has_time:
            return np.full(len(items), np.nan)
        history = queries.history
        stands = (history.kinds == PURCHASE) & (history.weights > 0)
        times = self.shelf.gap.on_calendar(history.times[stands])
        last = dict(zip(history.items[stands].tolist(), times.tolist(), strict=True))
        for item, moment in (self._bought_live(visit) if visit else {}).items():
            last[item] = max(last.get(item, moment), moment)
        gaps = self.rhythms(queries, items[None]).gap_days[0].astype(np.float64)
        return np.array([last.get(item, np.nan) for item in items.tolist()]) + gaps * DAY

    def _bought_live(self, visit: BaseRequest) -> dict[int, float]:
        """When, by the calendar, each product was last bought among the request's events."""
        return {
            self.shelf.find(event.item): visit.moment() if event.time is None else event.time
            for event in visit.events
            if event.kind == "purchase"
        }


def _days_from(start: float, now: float) -> float:
    return max(now - start, 0) // _HOUR * _HOUR / DAY
