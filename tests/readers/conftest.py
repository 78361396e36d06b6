from datetime import UTC, datetime

import pytest


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a new file."""

    def save(content, name="orders.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture(scope="session")
def listed():
    """A dataset's events as sorted (person, item, kind, time). A guest is ""."""

    def events_of(data):
        people = [*data.users.names, *data.visitors.names]
        kinds = {code: name for name, code in data.settings.kind_codes().items()}
        events = data.histories
        return sorted(
            (
                people[row] if row < len(people) else "",
                data.items[item],
                kinds[kind],
                datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S"),
            )
            for row, item, kind, time in zip(
                events.rows, events.items, events.kinds, events.times, strict=True
            )
        )

    return events_of
