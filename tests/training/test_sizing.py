import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import endcap
from endcap.compute import memory
from endcap.compute.scratch import mapping_of
from endcap.data import build, histories, long_arrays, long_tables, partitions, ragged
from endcap.data.ragged import Weighted
from endcap.kernels.rows import row_positions
from endcap.kernels.sparse import product_work
from endcap.models.factors import weighted_sums
from endcap.models.registry import create
from endcap.ranking.features.history import Exposure
from endcap.ranking.features.items import item_statistics
from endcap.training import sizing


def test_a_job_that_cannot_fit_is_refused_before_any_work(data, monkeypatch):
    monkeypatch.setattr(sizing, "_PER_EVENT_IN_MEMORY", 10 * memory.GB / data.n_events)
    monkeypatch.setenv(memory.OVERRIDE, "4")
    with pytest.raises(endcap.ConfigError, match=r"needs about 1\d\.\d GB .* can have 4\.0 GB.*window_days"):
        endcap.train(data)
    monkeypatch.setenv(memory.OVERRIDE, "plenty")
    with pytest.raises(endcap.ConfigError, match="number of gigabytes"):
        endcap.train(data)


def test_only_a_ranker_is_charged_for_examples(data, monkeypatch):
    monkeypatch.setattr(sizing, "_EXAMPLES_PER_EVENT", memory.GB)
    monkeypatch.setenv(memory.OVERRIDE, "2")
    with pytest.raises(endcap.ConfigError, match=r"needs about 2\.9 GB"):
        endcap.train(data)
    assert endcap.train(data, "popular", backtest=False).models["home"].name == "popular"


def test_events_that_cannot_go_to_disk_are_charged_in_full(monkeypatch):
    on_disk = sizing.memory_needed(100_000_000, 5_000_000, 1_000_000)
    monkeypatch.setattr(long_tables, "can_spill", lambda: False)
    assert on_disk < 6 * memory.GB < 15 * memory.GB < sizing.memory_needed(100_000_000, 5_000_000, 1_000_000)


def test_a_file_that_cannot_fit_is_refused_unread(tmp_path, monkeypatch):
    (tmp_path / "orders.csv").write_text("user_id,item_id\n" + "1,2\n" * 15_000_000)
    monkeypatch.setenv(memory.OVERRIDE, "2")
    monkeypatch.setattr(long_tables, "can_spill", lambda: False)
    with pytest.raises(endcap.ConfigError, match=r"orders\.csv needs about 2\.\d GB.*shorter period"):
        endcap.read(tmp_path / "orders.csv")


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/shop/job", {"shop/job/memory.max": "max", "shop/memory.max": "1000"}),
        ("0::/not/mounted", {"memory.max": "1000"}),
        ("5:cpu:/other\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "1000"}),
    ],
)
def test_a_containers_limit_is_found(tmp_path, listing, files):
    for name, text in {
        "proc/self/cgroup": listing,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(memory.container_limits(tmp_path)) == [1000]


def test_a_large_shop_decides_on_whole_people_and_serves_everyone(data, monkeypatch):
    assert sizing.sample_of(data, 0) is data
    monkeypatch.setattr(sizing, "_SAMPLE_EVENTS", data.n_events // 2)
    monkeypatch.setattr(sizing, "_EVENTS_PER_ITEM", 0)
    sample = sizing.sample_of(data, 0)
    assert 0.3 < sample.n_events / data.n_events < 0.7
    assert 0.3 < sample.n_people / data.n_people < 0.7
    drawn = data.users.encode(sample.users)
    assert sample.user_attributes.frame.equals(data.user_attributes.frame[drawn])
    drawn = np.append(drawn, len(data.users) + data.visitors.encode(sample.visitors)).astype(np.int32)
    assert_array_equal(sample.histories.between(0, len(drawn)).times, data.histories.take(drawn).times)
    assert_array_equal(sample.histories.lengths[: len(drawn)], data.histories.lengths[drawn])
    engine, whole = endcap.train(data, "item-knn"), endcap.models.ItemKNN().fit(data)
    assert_array_equal(engine.models["home"].table.items, whole.table.items)
    assert any("sample" in note for note in engine.summary["notes"])


@pytest.mark.slow
def test_events_held_on_disk_give_the_same_shop(synthetic, tmp_path, monkeypatch):
    (tmp_path / "orders").mkdir()
    for start in range(0, synthetic.events.height, 2000):  # they overlap
        synthetic.events.slice(start, 2500).write_parquet(tmp_path / "orders" / f"{start:06}.parquet")
    held = endcap.read(tmp_path / "orders")
    monkeypatch.setattr(long_arrays, "LARGE_ROWS", 1000)
    monkeypatch.setattr(build, "_MANY_ROWS", 1000)
    streamed = endcap.read(tmp_path / "orders")
    assert streamed.tables.events.equals(held.tables.events)
    assert streamed.contexts.cast(pl.String).equals(held.contexts)
    keep = np.arange(held.n_events) % 3 > 0
    for ours, theirs in ((streamed, held), (streamed.select(keep), held.select(keep))):
        for pair in zip(ours.histories.arrays, theirs.histories.arrays, strict=True):
            assert_array_equal(*pair)
    endcap.Shop.train(tmp_path / "shop", tmp_path / "orders", model="popular").close()
    with endcap.Shop.train(tmp_path / "shop") as shop:
        assert shop.engine.data.n_events == held.n_events


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "cooccurrence"},
        {"name": "transitions"},
        {"name": "item-knn"},
        {"name": "forecast", "factors": 8},
        {"name": "forecast", "factors": 8, "by": "order"},
    ],
    ids=str,
)
def test_a_fit_in_partitions_gives_the_same_model_in_mapped_files(data, spec, monkeypatch):
    whole = create(spec).fit(data)
    monkeypatch.setattr(partitions, "PARTITION_EVENTS", data.n_events // 5)
    monkeypatch.setattr(partitions, "_LARGE_BYTES", 1000)
    monkeypatch.setattr(long_arrays, "LARGE_ROWS", 1000)
    monkeypatch.setattr(ragged, "_ENTRIES_A_RUN", data.n_events // 7)
    state = create(spec).fit(replace(data)).state
    for name, values in whole.state.items():
        assert_allclose(state[name], values, rtol=1e-5, atol=1e-6, err_msg=name)
        assert (mapping_of(state[name]) is not None) == (values.nbytes >= 1000)


def test_item_statistics_do_not_depend_on_the_blocks(data, monkeypatch):
    whole = item_statistics(data, 1.0) | Exposure().fit(data).state
    monkeypatch.setattr(histories, "_EVENTS_AT_ONCE", 1000)
    data = replace(data)  # which has counted nothing yet
    for name, values in (item_statistics(data, 1.0) | Exposure().fit(data).state).items():
        assert_allclose(values, whole[name], rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files")
def test_offsets_past_two_to_the_31_are_safe(tmp_path):
    far = 2**31 + 5
    items, weights = (
        np.memmap(tmp_path / kind.__name__, kind, "w+", shape=far + 2).view(np.ndarray)
        for kind in (np.int32, np.float32)
    )
    items[far:], weights[far:] = [1, 2], [0.5, 2]
    rows = Weighted(np.array([far, far, far + 2]), items, weights)
    assert row_positions(rows.offsets, np.array([1], np.int32))[1].tolist() == [far, far + 1]
    assert rows.take(np.array([0, 1], np.int32)).items.tolist() == [1, 2]
    assert weighted_sums(rows, np.eye(3, dtype=np.float32))[1].tolist() == [0, 0.5, 2]
    assert product_work(rows.offsets, items, np.array([0, 0, far, 2 * far]))[-1] == 2 * far
