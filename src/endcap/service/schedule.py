"""When the nightly retraining is due."""

from datetime import datetime, time, timedelta


class Nightly:
    """A night that passed while the service was stopped is not made up, so a restart never starts a training."""

    def __init__(self, at: time, now: float) -> None:
        self._at = at
        self.next = self._after(now)

    def due(self, now: float) -> float | None:
        """The moment that has come, once."""
        if now < self.next:
            return None
        due, self.next = self.next, self._after(now)
        return due

    def _after(self, now: float) -> float:
        today = datetime.fromtimestamp(now, self._at.tzinfo).date()
        moments = (datetime.combine(today + timedelta(days), self._at).timestamp() for days in range(3))
        return next(moment for moment in moments if moment > now)
