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


@pytest.fixture
def folder(tmp_path):
    """Writes each table as a CSV file of its name, in a new folder."""

    def write(**tables):
        path = tmp_path / f"export{len(list(tmp_path.iterdir()))}"
        path.mkdir()
        for name, text in tables.items():
            (path / f"{name}.csv").write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture(scope="session")
def bought(listed):
    """A dataset's events as sorted "person item", with the kind if it is no purchase. A guest is "-"."""

    def events_of(data):
        return [
            f"{who or '-'} {item} {kind}".removesuffix(" purchase") for who, item, kind, _ in listed(data)
        ]

    return events_of


@pytest.fixture(scope="session")
def on_sale():
    return lambda data: data.items.ids.filter(data.offered).to_list()
