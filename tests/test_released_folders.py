"""A shop folder written by a released version opens, whole, in every later one.

Never rewrite these folders. When the format changes, add the new version's beside them.
"""

import json
import shutil
from pathlib import Path

import pytest

import endcap

RELEASED = sorted((Path(__file__).parent / "released").glob("*.zip"))


@pytest.fixture(params=RELEASED, ids=lambda archive: archive.stem)
def folder(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_it_gives_the_lists_that_it_gave(folder):
    """They rest on the models, the live events, a stock change, a stored rule and a hashed address."""
    shop = endcap.Shop(folder / "shop")
    for asked, listed in json.loads((folder / "lists.json").read_text()):
        assert shop.recommend(**asked).item_ids == listed
    assert [rule.name for rule in shop.rules.list()] == ["nothing dear"]


def test_its_history_trains_again(folder):
    before = endcap.load(folder / "shop").data
    after = endcap.Shop.train(folder / "shop", model="popular").engine.data
    assert after.n_events == before.n_events + 1  # the live purchase
    assert after.users.find("ada@mail.example") >= 0
