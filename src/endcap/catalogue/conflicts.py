"""What an import's report says of the live changes on which its product lists disagreed."""

from collections.abc import Sequence

from endcap.catalogue.changes import Conflict
from endcap.catalogue.snapshot import Catalogue

_NAMED = 10


def import_notes(conflicts: Sequence[Conflict], catalogue: Catalogue) -> list[str]:
    """Return a sentence each for the live changes that were overridden, those that stood, and waiting deletions."""
    notes = []
    if overridden := [_described(each) for each in conflicts if not each.stood]:
        notes.append(f"it is newer than {_counted(overridden)}, which it overrode: {_some(overridden)}")
    if stood := [_described(each) for each in conflicts if each.stood]:
        notes.append(f"it is older than {_counted(stood)}, which stood: {_some(stood)}")
    if waiting := list(catalogue.unmatched_deletions()):
        notes.append(
            f"the platform has deleted products by numbers that none is known by yet: {_some(waiting)}"
        )
    return notes


def _described(conflict: Conflict) -> str:
    value = (
        f"{conflict.live_value:g}"
        if isinstance(conflict.live_value, float)
        else str(conflict.live_value)[:40]
    )
    variant = f" ({conflict.variant_id})" if conflict.variant_id else ""
    market = f" in {conflict.market}" if conflict.market else ""
    return f"{conflict.item_id}{variant} {conflict.field.removeprefix('@')} = {value}{market}"


def _counted(changes: Sequence[str]) -> str:
    return f"{len(changes):,} live change{'s' * (len(changes) > 1)}"


def _some(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + rest
