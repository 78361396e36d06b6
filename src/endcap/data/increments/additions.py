"""What a history has gained and lost since a dataset was built from it."""

from dataclasses import dataclass, field

import polars as pl

from endcap.data.identities import Names
from endcap.data.tables import Tables


class RecountNeeded(Exception):
    """What has happened cannot be added, so the whole history has to be read again. The message says what."""


@dataclass(frozen=True)
class Additions:
    added: Tables  # the new events that count, with what their sources say of people
    removed: (
        pl.DataFrame
    )  # events of the dataset that a later record has since repeated, edited, cancelled or undone
    handovers: pl.DataFrame  # each `visitor_id` whose earlier visits have become those of a `user_id`
    unnamed: Names = field(default_factory=Names)  # ids and aliases that only an undone import had
    is_undoing: bool = False  # some of the removed events are an undone import's
