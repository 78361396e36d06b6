import pytest

from endcap.store.folder import Folder
from endcap.store.store import Store


@pytest.fixture
def open_store(database_url, tmp_path):
    """Opens the same store again at each call, as another worker would."""
    opened = []

    def open_it():
        opened.append(Store.of(Folder(tmp_path), database_url))
        return opened[-1]

    yield open_it
    for store in opened:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr("endcap.store.logs.SEALED_ROWS", 4)
