"""The record of how an engine was trained. It is saved with the models, and later steps act on it."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, JsonValue

from endcap.metrics.intervals import Estimate

Phase = Literal["content", "popularity", "collaborative"]
Verdict = Literal["better", "level", "worse"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class PlacementScore(_Record):
    """How one placement did in the backtest, on all its cases or on one segment of them."""

    placement: str
    who: str | None = None  # the segment
    model: str
    cases: int
    metric: str
    simulated: bool = False  # the requests were made up, since the shop has logged none of this kind
    score: Estimate
    baselines: dict[str, Estimate]
    verdict: Verdict | None = None  # against the `rival`, case by case; format 1 has none
    advice: str | None = None  # why the list is weak and what would help, if it is

    @property
    def rival(self) -> str:
        """The baseline that scored highest."""
        return max(self.baselines, key=lambda name: self.baselines[name].mean)


class RankerReport(_Record):
    """What became of one placement's ranker in training."""

    lift: float | None  # over the best single model
    recall: dict[str, float]  # by candidate source, the share of later choices that it proposed
    dropped: list[str]  # sources that found next to nothing that the others missed


class IndexReport(_Record):
    """How an approximate search index measured up."""

    model: str
    vectors: str
    used: bool
    recall: float  # of the exact top 10
    read: int  # vectors, for the usual query


class ApproximateSearchReport(_Record):
    indexes: list[IndexReport] = []
    notes: list[str] = []


class TrainRequest(_Record):
    """What `train` was asked for, so that a folder can train the same way again."""

    model: str | dict[str, JsonValue]
    train: dict[str, JsonValue]  # the fields of `TrainSettings` that were given


class Manifest(_Record):
    """Empty for an engine that was put together by hand."""

    asked: TrainRequest | None = None
    trained_at: float | None = None  # set when it is first saved, in seconds since 1970
    updated_at: float | None = None
    updates: int = 0
    added_events: int = 0  # by increments, since the whole history was last counted
    base: str | None = None  # the version that this adds live events to, while the history index lacks them
    follows: str | None = None  # for the service's own update: the last version that somebody asked for
    lag: float = 0.0  # the seconds by which its latest live events were moved back, to close a gap
    imports: list[int] = []  # the ids of those that it learned from
    events: int | None = None  # how many, with the live ones
    unsold_arrivals: list[str] = []  # products that no export has listed, and that nobody has bought

    phase: Phase | None = None
    held_out: str | None = None  # what the backtest hid, in words
    backtest: list[PlacementScore] = []
    ranker: dict[str, RankerReport] = {}
    search: ApproximateSearchReport = ApproximateSearchReport()
    notes: list[str] = []
    promoted: dict[str, str] = {}  # by placement, the experiment whose model has replaced the trained one

    @property
    def is_automatic(self) -> bool:
        """Whether `auto` chose the model of every placement that does not name its own."""
        return self.asked is not None and self.asked.model == "auto"

    def replace(self, **changes: object) -> Self:
        """Return a copy with these fields changed."""
        return self.model_validate(dict(self) | changes)

    def with_promoted(self, promoted: dict[str, str]) -> Self:
        """Return a copy that credits these placements' new models with no figure of their former ones."""
        notes = [
            f"{placement} has the model of the experiment {name!r}, which the next training will backtest."
            for placement, name in promoted.items()
        ]
        return self.replace(
            promoted=self.promoted | promoted,
            backtest=[row for row in self.backtest if row.placement not in promoted],
            ranker={name: report for name, report in self.ranker.items() if name not in promoted},
            notes=[*self.notes, *notes],
        )

    def to_dict(self) -> dict[str, JsonValue]:
        """Return it as plain data, as `engine.summary` shows it and as it is saved."""
        return self.model_dump(mode="json")
