"""Rule previews, which share one refit for as long as somebody is trying rules."""

import time
from collections.abc import Mapping, Sequence
from threading import Lock
from typing import TYPE_CHECKING, Any

from endcap.engine.engine import Engine

if TYPE_CHECKING:
    from endcap.evaluation.preview import RulePreview
    from endcap.training.replay import Replay

_KEPT_SECONDS = 600


class Previews:
    def __init__(self) -> None:
        self._lock = Lock()  # a refit takes as much memory as a model, so one at a time
        self._replay: Replay | None = None
        self._used_at = 0.0

    def of(
        self, engine: Engine, rule: Mapping[str, Any] | str, placements: Sequence[str], n: int
    ) -> "RulePreview":
        from endcap.evaluation.preview import preview
        from endcap.training.replay import Replay

        with self._lock:
            replay = self._replay
            if replay is None or not _alike(replay.present, engine):
                replay = Replay(engine)
            replay.present = engine
            try:
                return preview(replay, rule, placements=placements, k=n)
            finally:
                self._replay, self._used_at = replay, time.monotonic()

    def forget_if_stale(self, engine: Engine) -> None:
        """Also once the model is replaced, as after an erasure, since the refit holds a copy of the history."""
        replay = self._replay
        if replay and (
            replay.present.data is not engine.data or time.monotonic() > self._used_at + _KEPT_SECONDS
        ):
            self._replay = None


def _alike(one: Engine, other: Engine) -> bool:
    """A preview sets the rules itself, so a change to them alone needs no refit."""
    settings = [each.settings.model_copy(update={"rules": ()}).model_dump() for each in (one, other)]
    return one.data is other.data and settings[0] == settings[1]
