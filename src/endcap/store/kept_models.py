"""Which model versions a folder keeps to go back to."""

from collections.abc import Sequence

from endcap.errors import ModelError
from endcap.store.files import MANIFEST, read_versioned
from endcap.store.folder import Folder


def worth_keeping(folder: Folder, earlier: Sequence[str], new: str, trainings: int) -> tuple[str, ...]:
    """Return those of the `earlier` versions, which are in the order that they served, to keep beside a new one.

    An update, an experiment and a promotion each make a version of the same training, and must not push the
    earlier trainings out. So the last version of each training counts, and so does the one that served until now.
    Others stay while there are fewer than `trainings` in all.
    """
    last_of_each: dict[float | str, str] = {}
    for version in reversed([*earlier, new]):
        last_of_each.setdefault(_training_of(folder, version), version)
    kept = {*list(last_of_each.values())[:trainings], *earlier[-1:]}
    room = max(trainings - len(kept), 0)
    kept.update([version for version in reversed(earlier) if version not in kept][:room])
    return tuple(version for version in earlier if version in kept)


def _training_of(folder: Folder, version: str) -> float | str:
    """A version that cannot be read counts as a training of its own."""
    try:
        return read_versioned(folder.models / version / MANIFEST)["summary"]["trained_at"] or version
    except (OSError, ValueError, LookupError, ModelError):
        return version
