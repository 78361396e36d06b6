"""On a real scheduler, two worker processes and an S3 server."""

import copy
import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager
from importlib import util
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

import endcap
from endcap import compute, progress
from endcap.data.ragged import Ragged
from endcap.data.splits import by_time
from endcap.engine.engine import Engine
from endcap.engine.requests import Request
from endcap.errors import ClusterError, DataError
from endcap.models.registry import create
from endcap.readers.cluster import read_anywhere
from endcap.readers.options import ReadOptions
from endcap.simulation.synthetic import SyntheticShop
from endcap.training.backtest import Backtest
from endcap.training.tuning import _trial_scores

pytestmark = pytest.mark.slow

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
DaskClient = pytest.importorskip("endcap.compute.dask_client").DaskClient
pytest.importorskip("moto")

_spec = util.spec_from_file_location("nodes", Path(__file__).parents[2] / "benchmarks" / "local_cluster.py")
_spec.loader.exec_module(_nodes := util.module_from_spec(_spec))
# Workers cannot import this file, so the tasks below travel as code.
pytest.importorskip("cloudpickle").register_pickle_by_value(sys.modules[__name__])


@pytest.fixture(autouse=True)
def impatient():
    with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
        yield


@pytest.fixture(autouse=True)
def several_slabs(monkeypatch):
    """Or one worker would get all of a small shop's ALS."""
    monkeypatch.setattr("endcap.models.als._SLAB_COST", 2**11)


@pytest.fixture(scope="module")
def bucket():
    with closing(_nodes.LocalObjectStore("shop")) as store, pytest.MonkeyPatch.context() as patch:
        for name, value in store.environment.items():
            patch.setenv(name, value)
        yield store.client


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, bucket):
    with closing(_nodes.LocalCluster(tmp_path_factory.mktemp("dask"))) as cluster:
        cluster.add_worker()
        cluster.add_worker(threads=2)
        with distributed.Client(cluster.address, set_as_default=False) as cluster.client:
            yield cluster


@pytest.fixture
def address(nodes):
    nodes.client.wait_for_workers(2, timeout=60)
    return nodes.address


@contextmanager
def counting_tasks(nodes):
    """How often each task ran, by the scheduler's own record; filled in on leaving."""

    def totals(dask_scheduler):
        return {name: each.state_counts["memory"] for name, each in dask_scheduler.task_prefixes.items()}

    ran, before = Counter(), nodes.client.run_on_scheduler(totals)
    yield ran
    ran.update(Counter(nodes.client.run_on_scheduler(totals)) - Counter(before))


@contextmanager
def killing_a_worker(nodes, at):
    """One of our own, when the job reports `at`. Its nanny starts another."""
    victims = [max(nodes.client.run(os.getpid).values())]
    assert victims[0] in [each.pid for each in nodes.processes()]

    def listen(activity):
        if at in activity and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with progress.listening(listen):
        yield
    assert not victims


@pytest.fixture(scope="module")
def export(tmp_path_factory, synthetic):
    """Overlapping partitions with a column of no use, and a file that is no export."""
    folder = tmp_path_factory.mktemp("export")
    (folder / "orders").mkdir()
    for part in range(4):
        rows = synthetic.events.slice(part * 2000, 2100).with_columns(browser=pl.lit("Mozilla"))
        rows.write_parquet(folder / "orders" / f"part-{part}.parquet")
    pl.DataFrame({"weather": ["rain"]}).write_parquet(folder / "orders" / "other.parquet")
    synthetic.items.write_parquet(folder / "products.parquet")
    return folder / "orders", folder / "products.parquet"


def test_every_port_is_on_loopback(nodes, address):
    sockets = [each for process in nodes.processes() for each in process.net_connections()]
    listening = [each.laddr.ip for each in sockets if each.status == "LISTEN"]
    assert len(listening) >= 6
    assert set(listening) == {"127.0.0.1"}


def _where(number, table):
    time.sleep(0.05)  # long enough for Dask to prefer an idle worker
    return number + table.sum(), os.getpid(), compute.thread_count()


def test_with_no_cluster_blocks_run_here_on_demand():
    blocks = iter([(1,), (2,)])
    results = compute.spread(_where, blocks, np.ones(3))
    assert next(results)[:2] == (4, os.getpid())
    assert list(blocks) == [(2,)]


def test_blocks_run_on_both_workers_with_their_threads(nodes, address):
    with endcap.on_cluster(address):
        sums, pids, threads = zip(*compute.spread(_where, [(n,) for n in range(9)], np.ones(3)), strict=True)
    assert sums == tuple(range(3, 12))
    assert set(pids) == set(nodes.client.run(os.getpid).values())
    assert set(threads) == {1, 2}


def test_a_kept_argument_stays_as_it_was_sent(nodes, address):
    table = np.zeros(100_000)
    with endcap.on_cluster(nodes.client):
        kept = compute.keep(table)
        table[0] += 1
        assert [total for total, _, _ in compute.spread(_where, [(0, kept), (0, table)])] == [0, 1]
    assert nodes.client.status == "running"


def test_each_worker_opens_a_shared_argument_once(address):
    class Shared:
        def __init__(self):
            self.ballast = np.zeros(100_000)

        def __setstate__(self, state):
            self.opened = os.getpid(), time.time()

    with endcap.on_cluster(address):
        openings = set(compute.spread(lambda shared: shared.opened, [()] * 8, Shared()))
    assert len(openings) == len({pid for pid, _ in openings})


def _mapped_rows(path):
    np.save(path, np.arange(300_000, dtype=np.int32))
    items = np.load(path, "c").view(np.ndarray)
    return Ragged(np.array([0, 100_000, 300_000]), items).between(1, 2)


def _source_of(rows):
    """The first and last items, and the file that this process has them from."""
    whole = rows.items
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    return rows.items[[0, -1]].tolist(), isinstance(whole, np.memmap) and str(whole.filename)


def test_workers_map_their_part_of_a_shared_file(address, tmp_path):
    rows = _mapped_rows(tmp_path / "items.npy")
    with endcap.on_cluster(address):
        assert list(compute.spread(_source_of, [(rows,)])) == [
            ([100_000, 299_999], str(tmp_path / "items.npy"))
        ]
        assert_array_equal(copy.copy(rows).items, rows.items)


@pytest.mark.parametrize("why", ["not mounted", "deleted"])
def test_a_file_that_workers_lack_is_sent_to_them(address, tmp_path, monkeypatch, why):
    rows = _mapped_rows(tmp_path / "items.npy")
    if why == "deleted":
        (tmp_path / "items.npy").unlink()
    else:
        monkeypatch.setattr(DaskClient, "_workers_see", lambda *_: False)
    with endcap.on_cluster(address):
        assert list(compute.spread(_source_of, [(rows,)])) == [([100_000, 299_999], False)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_shared", [True, False])
def test_a_large_argument_passes_the_scheduler_only_if_it_must(nodes, address, monkeypatch, is_shared):
    def largest_task(dask_scheduler):
        return max(len(pickle.dumps(task.run_spec)) for task in dask_scheduler.tasks.values())

    if not is_shared:
        monkeypatch.setattr(DaskClient, "_workers_see", lambda *_: False)
    with endcap.on_cluster(address):
        kept = compute.keep(np.ones(2_000_000))
        (found,) = compute.spread(lambda table: (table.sum(), table.flags.behaved), [(kept,)])
        assert found == (2_000_000, True)
        assert (nodes.client.run_on_scheduler(largest_task) < 10_000) == is_shared


def _staged(bucket):
    return [each["Size"] for each in bucket.list_objects_v2(Bucket="shop", Prefix="tmp/").get("Contents", ())]


def test_a_staged_part_is_copied_once_and_deleted_even_after_a_failure(address, bucket, tmp_path):
    rows = _mapped_rows(tmp_path / "items.npy")
    with pytest.raises(ZeroDivisionError), endcap.on_cluster(address, staging="s3://shop/tmp/"):
        for ends, file in compute.spread(_source_of, [(rows,), (rows,)]):
            assert ends == [100_000, 299_999]
            assert file != str(tmp_path / "items.npy")
        assert _staged(bucket) == [800_000]
        list(compute.spread(divmod, [(1, 0)]))
    assert _staged(bucket) == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--staging", "s3://shop/tmp"], "Staging is for a cluster"),
        (["--cluster", None, "--staging", "/no/such/folder"], "s3://BUCKET/FOLDER"),
        (["--cluster", None, "--staging", "s3://missing/tmp"], "NoSuchBucket"),
    ],
)
def test_wrong_staging_is_refused_before_any_work(address, export, cli, tmp_path, flags, message):
    code, _, err = cli("train", export[0], "--out", tmp_path / "shop", *(flag or address for flag in flags))
    assert code == 2
    assert message in err
    assert not (tmp_path / "shop").exists()


def test_held_results_pass_between_workers_and_are_freed(nodes, address):
    with endcap.on_cluster(nodes.client):
        held = compute.hold(np.full, [(100_000, 1), (100_000, 2)])
        assert not any(isinstance(each, np.ndarray) for each in held)
        assert [each[0] for each in compute.spread(np.add, [(), ()], *held)] == [3, 3]
    del held
    deadline = time.monotonic() + 30
    while nodes.client.who_has():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("error", [DataError, PermissionError])
def test_an_error_of_the_task_comes_back_as_itself(address, error):
    def fail():
        raise error("the cause")

    with endcap.on_cluster(address), pytest.raises(error, match="the cause"):
        list(compute.spread(fail, [()]))


@pytest.mark.parametrize(
    ("name", "task"), [("als", "solved"), ("item-knn", "top_of_rows"), ("cooccurrence", "top_of_rows")]
)
def test_models_equal_local_ones(nodes, address, data, name, task):
    with counting_tasks(nodes) as ran, endcap.on_cluster(address):
        distant = create(name).fit(data)
    assert ran[task] >= 2
    for key, array in create(name).fit(data).state.items():
        assert_allclose(distant.state[key], array, rtol=1e-5, atol=1e-7)


def test_partitions_read_as_they_do_here(nodes, address, export):
    with counting_tasks(nodes) as ran, endcap.on_cluster(address):
        distant = endcap.read(*export)
    local = endcap.read(*export)
    assert ran["read_partition"] == 5
    assert_frame_equal(distant.tables.events, local.tables.events)
    assert distant.tables.readings == local.tables.readings
    assert distant.tables.events.height < 8100


@pytest.fixture(scope="module")
def stored_export(bucket, export):
    """The same files, beside a folder's marker, Spark's litter and a folder whose name starts alike."""
    for file in (*export[0].iterdir(), export[1]):
        bucket.upload_file(str(file), "shop", file.relative_to(export[1].parent).as_posix())
    for key in (
        "orders/",
        "orders/_SUCCESS",
        "orders/_temporary/part-9.parquet",
        "orders-old/part-0.parquet",
    ):
        bucket.put_object(Bucket="shop", Key=key, Body=b"")
    return "s3://shop/orders", "s3://shop/products.parquet"


def test_an_export_in_an_object_store_reads_as_its_files_do(nodes, address, export, stored_export):
    with counting_tasks(nodes) as ran, endcap.on_cluster(address):
        distant = endcap.read(*stored_export)
    assert ran["read_partition"] == 5
    local = endcap.read(*export)
    for data in (distant, endcap.read(*stored_export)):
        assert_frame_equal(data.tables.events, local.tables.events)
        assert_frame_equal(data.catalogue.frame, local.catalogue.frame)


def test_an_import_from_an_object_store_is_as_of_its_objects(bucket, stored_export, tmp_path):
    written = bucket.head_object(Bucket="shop", Key="orders/part-0.parquet")["LastModified"].timestamp()
    options = {"model": "popular", "settings": {"train.backtest": False}}
    with endcap.Shop.train(tmp_path, "s3://shop/orders/part-0.parquet", **options) as shop:
        assert shop.history.imports()[0].as_of == written


@pytest.mark.parametrize(
    ("source", "message"), [("s3://shop/nothing", "no export at"), ("s3://missing/orders", "NoSuchBucket")]
)
def test_a_wrong_address_in_an_object_store_is_named(bucket, source, message):
    with pytest.raises(DataError, match=message):
        endcap.read(source)


def test_a_lost_object_store_leaves_the_folder_as_it_was(export, tmp_path, monkeypatch):
    endcap.Shop.train(tmp_path, export[0], model="popular", settings={"train.backtest": False}).close()
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    with closing(_nodes.LocalObjectStore("doomed")) as store:
        for name, value in store.environment.items():
            monkeypatch.setenv(name, value)
        for file in export[0].iterdir():
            store.client.upload_file(str(file), "doomed", file.name)
        with (
            progress.listening(lambda activity: "part-1" in activity and store.close()),
            pytest.raises(DataError, match=r"part-2\.parquet cannot be reached"),
        ):
            endcap.Shop.train(tmp_path, "s3://doomed")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.json")} == before


def test_partitions_of_a_large_export_arrive_on_disk(address, export, monkeypatch, tmp_path):
    monkeypatch.setattr("endcap.data.long_arrays.LARGE_ROWS", 5000)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with endcap.on_cluster(address):
        parts = list(read_anywhere(export[0], "events", ReadOptions(), set()))
    mapped = [each for each in psutil.Process().memory_maps() if each.path.startswith(str(tmp_path))]
    assert len(mapped) == sum(part.events.height > 0 for part in parts) == 4


def test_partitions_of_products_and_an_empty_one(address, synthetic, tmp_path):
    for name, frame in (("orders", synthetic.events), ("products", synthetic.items)):
        (tmp_path / name).mkdir()
        for at, part in enumerate((frame.head(100), frame.clear(), frame.slice(100))):
            part.write_parquet(tmp_path / name / f"{at}.parquet")
    local = endcap.read(tmp_path / "orders", tmp_path / "products")
    with endcap.on_cluster(address):
        distant = endcap.read(tmp_path / "orders", tmp_path / "products")
    assert_frame_equal(distant.tables.events, local.tables.events)
    assert_frame_equal(distant.catalogue.frame, local.catalogue.frame)


def test_a_damaged_partition_is_named(address, export, tmp_path):
    shutil.copytree(export[0], tmp_path / "orders")
    (tmp_path / "orders" / "part-2.parquet").write_bytes(b"PAR1 and no more")
    with endcap.on_cluster(address), pytest.raises(DataError, match=r"part-2\.parquet is damaged"):
        endcap.read(tmp_path / "orders")


def test_the_commands_give_what_they_give_here_though_each_loses_a_worker(
    nodes, address, export, cli, tmp_path, monkeypatch
):
    fetched, struck = DaskClient.result, []

    def fetched_after_a_kill(cluster, future):
        if cluster not in struck:
            struck.append(cluster)
            nodes.client.wait_for_workers(2, timeout=120)
            os.kill(min(nodes.client.run(os.getpid).values()), signal.SIGKILL)
        return fetched(cluster, future)

    monkeypatch.setattr(DaskClient, "result", fetched_after_a_kill)
    orders, products = export
    outputs = []
    for flags in ([], ["--cluster", address]):
        shop, lists = tmp_path / f"shop{len(flags)}", tmp_path / "lists.parquet"
        with counting_tasks(nodes) as trained:
            assert cli("train", orders, "--items", products, "--model", "als", "--out", shop, *flags)[0] == 0
        with counting_tasks(nodes) as listed:
            assert cli("batch", shop, "--out", lists, *flags)[0] == 0
        with counting_tasks(nodes) as tested:
            code, out, _ = cli("evaluate", orders, "--model", "item-knn", "--json", *flags)
        assert code == 0
        ran = trained["solved"], listed["packed_lists"], tested["top_of_rows"]
        assert [count > 0 for count in ran] == [bool(flags)] * 3
        outputs.append((pl.read_parquet(lists), _without_times(json.loads(out))))
    assert_frame_equal(outputs[0][0], outputs[1][0])
    assert outputs[0][1] == outputs[1][1]
    assert len(struck) == 3


def _without_times(value):
    if isinstance(value, dict):
        return {key: _without_times(each) for key, each in value.items() if "seconds" not in key}
    return [_without_times(each) for each in value] if isinstance(value, list) else value


def test_the_default_engine_equals_the_local_one(nodes, address):
    data = SyntheticShop(300, 1500, 30_000).dataset()
    options = {"placements": ("home", "cart"), "backtest": False}
    with counting_tasks(nodes) as ran, endcap.on_cluster(address):
        distant = endcap.train(data, **options)
    local = endcap.train(data, **options)
    assert ran["window_examples"] >= 2
    assert distant.summary["ranker"] == local.summary["ranker"] != {}
    requests = [Request(user=user) for user in data.users.names[:100]]
    with endcap.on_cluster(address):
        (lists,) = compute.spread(Engine.lists, [(distant, requests)])
    for (items, scores), expected in zip(lists, local.lists(requests), strict=True):
        assert_array_equal(items, expected[0])
        assert_allclose(scores, expected[1], rtol=1e-4)


def test_a_tuning_trial_scores_as_it_does_here(address, data):
    backtest, spec = Backtest(data, by_time(data, 28)), {"name": "cooccurrence"}
    expected = _trial_scores("cart", spec, backtest)
    with endcap.on_cluster(address):
        (scores,) = compute.spread(_trial_scores, [("cart", spec)], compute.keep(backtest))
    assert expected.any()
    assert_allclose(scores, expected)


@pytest.fixture
def small_partitions(monkeypatch):
    """As if the shop were large. Workers keep the usual sizes, and must still come to the same."""
    monkeypatch.setattr("endcap.data.partitions.PARTITION_EVENTS", 3000)
    monkeypatch.setattr("endcap.data.long_arrays.LARGE_ROWS", 3000)
    monkeypatch.setattr("endcap.compute.mapped._FEWEST_BYTES", 1000)


_COUNTING_MODELS = "item-knn", "cooccurrence", "transitions", "rp3beta", "together", "forecast", "trending"


@pytest.mark.parametrize(
    ("in_bucket", "names", "fits"),
    [(False, _COUNTING_MODELS, (8, 2)), (True, ("item-knn", "trending"), (2, 0))],
    ids=["shared folder", "object store"],
)
def test_workers_fit_a_large_history_from_its_files(
    nodes, address, bucket, export, small_partitions, tmp_path, in_bucket, names, fits
):
    with (
        counting_tasks(nodes) as ran,
        endcap.on_cluster(address, staging="s3://shop/tmp" if in_bucket else str(tmp_path)),
    ):
        data = endcap.read(*export)
        distant = [create(name).fit(data) for name in names]
        ((_, file),) = compute.spread(_source_of, [(data.histories,)])
        assert _staged(bucket) if in_bucket else tmp_path in Path(file).parents
    assert (ran["fit_rows"], ran["fit"], ran["top_of_rows"]) == (*fits, 0)
    assert ran["counted"] > ran["merged"] >= 2
    assert not [*_staged(bucket), *tmp_path.iterdir()]
    data = endcap.read(*export)
    for model in distant:
        local = model.unfitted().fit(data).state
        assert model.state.keys() == local.keys()
        for key, array in local.items():
            assert_allclose(model.state[key], array, rtol=1e-4, atol=1e-5, err_msg=f"{model.name}: {key}")


def test_an_update_and_an_audience_equal_local_ones(nodes, address, export, small_partitions, cli, tmp_path):
    *earlier, newest = sorted(export[0].glob("part-*"))
    options = {"model": "item-knn", "settings": {"train.backtest": False}}
    with endcap.Shop.train(tmp_path / "local", earlier, export[1], **options) as shop:
        item = shop.recommend().items[0].item_id
    shutil.copytree(tmp_path / "local", tmp_path / "distant")
    found = []
    for name, flags in (("local", []), ("distant", ["--cluster", address])):
        assert cli("update", tmp_path / name, newest, *flags)[0] == 0
        with endcap.Shop(tmp_path / name) as shop:
            shop.record([{"user_id": "newcomer", "item_id": item, "event": "view"}])
            lists = shop.batch()
        with counting_tasks(nodes) as ran:
            assert (
                cli("audience", tmp_path / name, "--item", item, "--out", tmp_path / "who.parquet", *flags)[0]
                == 0
            )
        found.append((lists, pl.read_parquet(tmp_path / "who.parquet")))
    assert ran["scores"] >= 3
    assert "newcomer" in found[1][1]["user_id"]
    for local, distant in zip(*found, strict=True):
        assert_frame_equal(local, distant)


def test_a_batch_obeys_live_state_and_opt_outs(nodes, address, export, tmp_path):
    def listed(lists, user):
        return lists.filter(user_id=user)["item_id"].to_list()

    with closing(endcap.Shop.train(tmp_path / "shop", *export, model="item-knn")) as shop:
        private, buyer, other = shop.engine.data.users.names[:3]
        requests = pl.DataFrame({"user_id": [private, buyer, other, "a stranger"]})
        with counting_tasks(nodes) as ran, endcap.on_cluster(address):
            before = shop.batch(requests, placement="discover")
            bought, sold_out = listed(before, buyer)[0], listed(before, other)[0]
            shop.set_controls(private, opted_out=True)
            shop.record([{"user_id": buyer, "item_id": bought, "event": "purchase"}])
            twin = shop.engine.data.catalogue.frame.filter(item_id=listed(before, other)[1])
            shop.update_items(
                [
                    {"item_id": sold_out, "stock": 0},
                    {**twin.select("title", "category", "brand").row(0, named=True), "item_id": "new"},
                ]
            )
            after = shop.batch(requests, placement="discover")
        assert_frame_equal(after, shop.batch(requests, placement="discover"))
    assert ran["packed_lists"] == 2
    assert listed(before, private) != listed(before, "a stranger")
    assert listed(after, private) == listed(after, "a stranger")
    assert bought not in listed(after, buyer)
    assert sold_out not in after["item_id"]
    assert "new" in listed(after, other)


def test_workers_get_no_copy_of_the_export(address, data):
    with endcap.on_cluster(address):
        (seen,) = compute.spread(lambda copy: (copy.n_events, copy.tables), [(data,)])
    assert data.tables is not None
    assert seen == (data.n_events, None)


def test_a_worker_killed_in_mid_fit_changes_nothing(nodes, address, data):
    with killing_a_worker(nodes, at="pass 4"), endcap.on_cluster(address):
        distant = create("als").fit(data)
    assert_array_equal(distant.state["item_factors"], create("als").fit(data).state["item_factors"])


def test_a_worker_killed_in_mid_batch_changes_nothing(nodes, address, export, tmp_path):
    with closing(
        endcap.Shop.train(tmp_path, *export, model="als", settings={"train.backtest": False})
    ) as shop:
        requests = pl.DataFrame({"user_id": shop.engine.data.users.names * 6})
        with killing_a_worker(nodes, at="Making lists:"), endcap.on_cluster(address):
            distant = shop.batch(requests)
        assert_frame_equal(distant, shop.batch(requests))


def test_a_worker_that_comes_back_is_used_again(nodes, address):
    with killing_a_worker(nodes, at="now"), endcap.on_cluster(address):
        before, deadline = set(nodes.client.nthreads()), time.monotonic() + 60
        progress.report("now")
        while set(nodes.client.nthreads()) <= before and time.monotonic() < deadline:
            time.sleep(0.1)
        pids = {pid for _, pid, _ in compute.spread(_where, [(n,) for n in range(9)], np.ones(1))}
    assert len(pids) == 2


def _die_once(number, flag):
    if number == 1 and not flag.exists():
        flag.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def test_a_task_whose_worker_dies_under_it_runs_again(address, tmp_path):
    with endcap.on_cluster(address):
        assert list(compute.spread(_die_once, [(n,) for n in range(6)], tmp_path / "flag")) == [*range(6)]
    assert (tmp_path / "flag").exists()


@pytest.mark.parametrize(("lost", "message"), [("worker", "no workers"), ("scheduler", "stopped answering")])
def test_losing_the_cluster_leaves_the_folder_as_it_was(export, tmp_path, lost, message):
    folder = tmp_path / "shop"
    before = endcap.Shop.train(folder, export[0], model="popular", settings={"train.backtest": False}).version
    files = sorted(folder.rglob("*.npy"))
    with closing(_nodes.LocalCluster(tmp_path)) as cluster:
        victim = {"scheduler": cluster.scheduler, "worker": cluster.add_worker("--no-nanny")}[lost]
        with distributed.Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
        with (
            progress.listening(lambda activity: "pass 2" in activity and victim.kill()),
            pytest.raises(ClusterError, match=message),
            endcap.on_cluster(cluster.address),
        ):
            endcap.Shop.train(folder, model="als")
    assert endcap.Shop(folder).version == before
    assert sorted(folder.rglob("*.npy")) == files


def test_a_task_that_outlives_the_last_worker_does_not_wait_for_ever(tmp_path):
    with closing(_nodes.LocalCluster(tmp_path)) as cluster:
        cluster.add_worker("--no-nanny")
        with distributed.Client(cluster.address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
            with pytest.raises(ClusterError, match="no workers"), endcap.on_cluster(client):
                list(compute.spread(_die_once, [(1,)], tmp_path / "flag"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_tls_recipe_of_the_manual_admits_only_certificates(tmp_path, monkeypatch):
    manual = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    blocks = manual.split("```")[1::2]
    (commands,) = (block.removeprefix("sh") for block in blocks if "endcap-ca" in block)
    (settings,) = (block.removeprefix("yaml") for block in blocks if "require-encryption" in block)
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "tls.yaml").write_text(settings.replace("/etc/dask", str(tmp_path)))
    monkeypatch.setenv("DASK_CONFIG", str(tmp_path / "tls.yaml"))
    (config,) = dask.config.collect_yaml([tmp_path / "tls.yaml"])
    ours = {"distributed": dask.config.merge(dask.config.config, config)["distributed"]}
    with closing(_nodes.LocalCluster(tmp_path)) as cluster:
        cluster.add_worker("--no-nanny")
        assert cluster.address.startswith("tls://127.0.0.1")
        patient = {"distributed.comm.timeouts.connect": "60s"}
        with dask.config.set(ours | patient), endcap.on_cluster(cluster.address):
            assert list(compute.spread(np.sum, [(np.ones(100_000),)])) == [100_000]
        with (
            dask.config.set({"distributed.comm.tls.ca-file": str(tmp_path / "ca.pem")}),
            pytest.raises(ClusterError, match="certificates"),
            endcap.on_cluster(cluster.address),
        ):
            pass


def test_another_version_of_endcap_is_refused(address, monkeypatch):
    monkeypatch.setattr("endcap.compute.dask_client._our_version", lambda: "0.0.1")
    with pytest.raises(ClusterError, match=r"endcap is 0\.0\.1 here"), endcap.on_cluster(address):
        pass


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "tls://127.0.0.1:{}", "htp://127.0.0.1:{}", ""])
def test_an_unreachable_cluster_is_one_message(export, cli, tmp_path, form):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        closed.bind(("127.0.0.1", 0))
        address = form.format(closed.getsockname()[1])
        code, _, err = cli("train", export[0], "--out", tmp_path / "shop", "--cluster", address)
    assert code == 2
    assert "Error: The cluster" in err
    assert "HOST:8786" in err
    assert not (tmp_path / "shop").exists()


def test_a_missing_extra_is_named(export, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "endcap.compute.dask_client", raising=False)
    code, _, err = cli("evaluate", export[0], "--cluster", "tcp://127.0.0.1:1")
    assert code == 2
    assert "pip install 'endcap[dask]'" in err
