"""What a shop may set about its lists."""

from typing import Any

from endcap.data.placements import PLACEMENTS, PlacementKind
from endcap.errors import ConfigError, did_you_mean
from endcap.options import Options


class Placement(Options):
    """One of the seven placements, or a shop's own that is built on one."""

    kind: PlacementKind | None = None  # what it is built on; one of the seven is its own
    model: str | dict[str, Any] | None = None  # trained for it, in place of the engine's choice


class EngineSettings(Options):
    placements: dict[str, Placement] = {}  # noqa: RUF012

    def kind_of(self, placement: str) -> str:
        if placement in PLACEMENTS:
            return placement
        if placement not in self.placements:
            known = [*PLACEMENTS, *self.placements]
            hint = did_you_mean(placement, known) or f" The placements are: {', '.join(known)}."
            raise ConfigError(f"There is no placement {placement!r}.{hint}")
        kind = self.placements[placement].kind
        if kind is None:
            raise ConfigError(f"The placement {placement!r} needs a `kind`: one of {', '.join(PLACEMENTS)}.")
        return kind
