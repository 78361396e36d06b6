"""The time that a change's values carry, which decides what they may overwrite."""

from dataclasses import replace

from endcap.catalogue.changes import Change, Origin, Stamp
from endcap.catalogue.edit import Edit

_CLOCK_SKEW = 60.0  # seconds by which machines may disagree; a longer step back means that a clock was wrong
_TICK = 1e-6


def stamp_of(edit: Edit, change: Change) -> Stamp:
    if edit.chronology.latest > change.received + _CLOCK_SKEW:
        _set_clock_back(edit, change.received)
    known = edit.chronology
    if change.digest and change.digest in known.imports and not change.is_redated:
        as_of = known.imports[change.digest]
    elif change.as_of is None:
        as_of = max(change.received, known.latest + _TICK)
    else:
        as_of = min(change.as_of, change.received)
    imports = {**known.imports, change.digest: as_of} if change.digest else known.imports
    edit.chronology = replace(
        known,
        latest=max(known.latest, as_of),
        imports=imports,
        has_imports=known.has_imports or change.origin == Origin.IMPORT,
    )
    return Stamp(as_of, change.source, change.origin, change.import_id)


def _set_clock_back(edit: Edit, now: float) -> None:
    """Times in the future came from a wrong clock. They move to just after the last sound one, in order."""
    known, tables = edit.chronology, (edit.draft.products, edit.draft.variants)
    stamps = {stamp for table in tables for each in table.fields.values() for stamp in each.stamps()}
    stamps.update(known.unmatched.values(), filter(None, [known.whole_range]))
    times = {stamp.as_of for stamp in stamps} | set(known.imports.values())
    sound = max((moment for moment in times if moment <= now), default=0.0)
    wrong = sorted(moment for moment in times if moment > now)
    moved = {moment: sound + _TICK * place for place, moment in enumerate(wrong, 1)}
    new: dict[Stamp | None, Stamp | None] = {
        stamp: stamp._replace(as_of=moved[stamp.as_of]) for stamp in stamps if stamp.as_of in moved
    }
    for table in tables:
        table.fields = {key: each.restamped(new) for key, each in table.fields.items()}
    edit.chronology = replace(
        known,
        latest=sound + _TICK * len(wrong),
        imports={digest: moved.get(moment, moment) for digest, moment in known.imports.items()},
        whole_range=new.get(known.whole_range, known.whole_range),
        unmatched={name: new.get(stamp) or stamp for name, stamp in known.unmatched.items()},
    )
