"""A large shop's people are read from shared files, and are the same people."""

import pickle
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

import endcap
from endcap.data.attributes import MappedAttributes, as_cells
from endcap.data.ids import MappedIds
from endcap.data.text_arrays import TextIndex
from endcap.kernels.fingerprints import find_text
from endcap.merchandising.conditions.evaluation import scalar
from endcap.shop.privacy.erasure import erase

_MEMBERS_ONLY = {"name": "gold", "action": "block", "where": "price > 30", "audience": "user.tier = 'gold'"}


def test_text_is_found_whatever_it_holds():
    texts = ["a", None, "żółć 🛒", "a ", "nul\0", *map(str, range(1000))]
    index = TextIndex.of(pl.Series(texts))
    assert list(index) == [index[row] for row in range(len(texts))] == texts
    assert [index.find(text) for text in texts if text] == [0, *range(2, len(texts))]
    assert [index.find(text) for text in ("", "b", "nul", "\ud800")] == [-1] * 4
    assert TextIndex.of(pl.Series([], dtype=pl.String)).find("a") == -1


def test_texts_that_share_a_hash_are_told_apart():
    index = TextIndex.of(pl.Series(["ab", "abc", "ac"]))
    (wanted,) = index.hashes[index.rows == 2]
    assert find_text(b"ac", np.full(3, wanted), np.arange(3, dtype=np.int32), index.offsets, index.text) == 2


@pytest.mark.parametrize(
    "values",
    [
        pl.Series(['say "hi"', "", None]),
        pl.Series(["a", None], dtype=pl.Categorical),
        pl.Series([2**60 + 1, 0, None]),
        pl.Series([0.1, float("nan"), None], dtype=pl.Float32),
        pl.Series([True, False, None]),
        pl.Series([date(2026, 3, 1), None]),
        pl.Series([datetime(2026, 3, 1, 12, 30, tzinfo=UTC), None]),
        pl.Series([["VIP", "b2b"], [], None]),
    ],
    ids=lambda values: str(values.dtype),
)
def test_a_mapped_attribute_compares_as_it_does_in_a_frame(values, tmp_path):
    values.to_frame("x").write_parquet(tmp_path / "x")
    mapped = MappedAttributes(np.fromfile(tmp_path / "x", np.uint8), {"x": as_cells(values)})
    assert [scalar(mapped.value("x", row)) for row in range(len(mapped))] == list(
        map(scalar, values.to_list())
    )


@pytest.mark.slow
def test_a_mapped_shop_answers_alike_and_forgets(synthetic, tmp_path, monkeypatch):
    users = synthetic.users.with_columns(
        email=pl.format("{}@example.com", "user_id"),
        tier=pl.when(pl.int_range(pl.len()) % 2 == 0).then(pl.lit("gold")),
    )
    names = users["user_id"].head(20).to_list()
    settings = {"train.backtest": False, "rules": [_MEMBERS_ONLY]}

    def trained(name):
        tables = synthetic.events, synthetic.items, users
        return endcap.Shop.train(tmp_path / name, *tables, model="item-knn", settings=settings)

    def lists(shop):
        asked = [*names, *(f"{name.upper()}@example.com" for name in names), "nobody"]
        return [
            [each.item_id for each in shop.recommend(user, attributes={"age": 30}).items] for user in asked
        ]

    with trained("small") as shop:
        expected = lists(shop)
    assert expected[:20] == expected[20:40]
    for module in ("data.ids", "history.index"):
        monkeypatch.setattr(f"endcap.{module}.MOST_IN_A_DICT", 10)
    with trained("large") as shop:
        data = shop.engine.data
        assert isinstance(data.users, MappedIds)
        with monkeypatch.context() as patch:
            for module in ("ids", "attributes", "packed"):
                patch.setattr(f"endcap.data.{module}.unpacked", None)  # a request unpacks nobody
            assert lists(shop) == expected
        assert pickle.loads(pickle.dumps(data)).users.find(names[3]) == data.users.find(names[3]) >= 0
    erase(tmp_path / "large", f"{names[0]}@example.com")
    with endcap.Shop(tmp_path / "large") as shop:
        assert shop.engine.data.n_customers == data.n_customers - 1
        assert lists(shop)[1:20] == expected[1:20]
    arrays = b"".join(file.read_bytes() for file in (tmp_path / "large").rglob("people/user*.npy"))
    assert names[1].encode() in arrays
    assert names[0].encode() not in arrays
