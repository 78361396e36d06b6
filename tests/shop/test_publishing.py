"""What a reader in another language finds in Redis."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack

import numpy as np
import pytest

from endcap import Shop, progress
from endcap.errors import ConfigError, StoreError
from endcap.shop.lifecycle.retraining import retrain
from endcap.shop.privacy.erasure import erase, finish_pending
from endcap.shop.redis.publishing import finish_withdrawals, publish

pytestmark = pytest.mark.slow

MODES = {"placements.home.mode": "precomputed", "placements.similar.mode": "hybrid"}


@pytest.fixture(scope="module")
def trained(synthetic, tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("publishing"), {"backtest": False, "factors": 8, **MODES}
    Shop.train(folder, synthetic.events, synthetic.items, model="als", settings=settings).close()
    return folder


@pytest.fixture
def shop(trained, tmp_path):
    with Shop(shutil.copytree(trained, tmp_path / "shop")) as shop:
        yield shop


@pytest.fixture
def user(shop):
    return shop.engine.data.users[0]


@pytest.fixture
def redis(redis_server, monkeypatch):
    import redis

    monkeypatch.setenv("ENDCAP_REDIS_URL", redis_server.url)
    with redis.Redis.from_url(redis_server.url) as client:
        yield client


def read(redis, name, field):
    return redis.hget(f"endcap:{redis.get('endcap:current').decode()}:{name}", field)


def holders(redis, user):
    return [key for key in redis.scan_iter("*:lists:*") if redis.hexists(key, f"user:{user}")]


def test_the_layout_holds_what_the_shop_would_answer(shop, redis, user):
    item, sold_out = shop.recommend(user).item_ids[:2]
    shop.update_items([{"item_id": sold_out, "stock": 0}])
    shop.set_controls(private := shop.engine.data.users[1], opted_out=True)
    meta = publish(shop.folder.path, n=5)

    assert json.loads(redis.get(f"endcap:{meta['version']}:meta")) == meta
    assert json.loads(read(redis, "lists:home", f"user:{user}")) == shop.recommend(user, n=5).item_ids
    assert sold_out not in json.loads(read(redis, "lists:home", f"user:{user}"))
    assert json.loads(read(redis, "lists:home", "default")) == shop.recommend(n=5).item_ids
    assert read(redis, "lists:home", f"user:{private}") is None
    pool = json.loads(read(redis, "pools:similar", f"item:{item}"))
    assert [name for name, _ in pool] == shop.recommend(item=item, n=50).item_ids
    factors = shop.engine.models["home"].state["item_factors"][shop.engine.data.items.find(item)]
    assert np.frombuffer(read(redis, "vectors", item), "<f4").tolist() == factors.tolist()
    assert meta["dimensions"] == 8


def test_readers_see_the_old_version_until_the_new_one_is_whole(shop, redis):
    old, seen = publish(shop.folder.path)["version"], set()
    with progress.listening(lambda _: seen.add(redis.get("endcap:current").decode())):
        retrain(shop.folder.path)
    new = redis.get("endcap:current").decode()

    assert seen == {old}
    assert new.startswith("v000002")
    assert {redis.ttl(key) for key in redis.scan_iter(f"endcap:{new}:*")} == {-1}
    assert all(0 < redis.ttl(key) <= 600 for key in redis.scan_iter(f"endcap:{old}:*"))


def test_erasure_reaches_retired_versions_and_one_being_written(shop, redis, user):
    path = shop.folder.path
    publish(path)
    publish(path)
    assert len(holders(redis, user)) == 2
    with progress.listening(lambda step: step.startswith("Publishing home") and erase(path, user)):
        publish(path)

    assert holders(redis, user) == []


def test_with_redis_down_lists_are_served_and_an_erasure_waits_its_turn(shop, redis, redis_server, user):
    path, other = shop.folder.path, shop.engine.data.users[1]
    key = f"endcap:{publish(path)['version']}:lists:home"
    redis_server.stop()

    with pytest.raises(StoreError, match="Redis"):
        erase(path, user)
    assert not shop.recommend(other).fallback
    assert "Redis" in retrain(path).reasons[0]
    redis_server.start()
    redis.hset(key, f"user:{user}", "[]")  # as from its own disk
    assert finish_pending(path)
    assert holders(redis, user) == []


def test_publishing_needs_an_address(tmp_path):
    with pytest.raises(ConfigError, match="ENDCAP_REDIS_URL is not set"):
        publish(tmp_path)


def test_an_opt_out_that_redis_missed_reaches_it_later(shop, user, redis, monkeypatch):
    publish(shop.folder.path, ["home"], n=5)
    with monkeypatch.context() as patch:
        patch.delenv("ENDCAP_REDIS_URL")
        assert shop.set_controls(user, opted_out=True).opted_out
        with pytest.raises(ConfigError):
            finish_withdrawals(shop.folder, shop.live)
    assert read(redis, "lists:home", f"user:{user}")

    finish_withdrawals(shop.folder, shop.live)
    assert read(redis, "lists:home", f"user:{user}") is None


@pytest.mark.parametrize("evicted", ["endcap:current", "endcap:*:meta"])
def test_withdrawal_rests_on_no_other_key(shop, redis, user, evicted):
    path, other = shop.folder.path, shop.engine.data.users[1]
    old = publish(path, ["home"], n=5)["version"]
    redis.delete(*redis.keys(evicted))
    shop.set_controls(other, opted_out=True)
    erase(path, user)

    assert holders(redis, user) == holders(redis, other) == []
    publish(path, ["home"], n=5)
    assert redis.ttl(f"endcap:{old}:lists:home") > 0


def test_a_shop_leaves_the_keys_of_one_with_a_longer_prefix_alone(shop, redis, user):
    theirs = "endcap:vienna:v000001-0a1b2c3d:lists:home"
    redis.hset(theirs, f"user:{user}", "[]")
    publish(shop.folder.path, ["home"], n=5)
    erase(shop.folder.path, user)

    assert holders(redis, user) == [theirs.encode()]
    assert redis.ttl(theirs) == -1


@pytest.fixture
def cluster(redis_server, tmp_path, monkeypatch):
    """Two nodes, with half of the slots each."""
    import redis

    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    with ExitStack() as stack:
        nodes = []
        for half in range(2):
            port, bus = free_port(), free_port()
            options = f"--port {port} --cluster-port {bus} --bind 127.0.0.1 --cluster-enabled yes"
            command = [
                "redis-server",
                *options.split(),
                "--cluster-config-file",
                f"{half}.conf",
                "--save",
                "",
            ]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            assert any(b"Ready to accept" in line for line in process.stdout)
            node = stack.enter_context(redis.Redis("127.0.0.1", port))
            node.execute_command("CLUSTER", "ADDSLOTSRANGE", half * 8192, half * 8192 + 8191)
            nodes.append(node)
        nodes[0].execute_command("CLUSTER", "MEET", "127.0.0.1", port, bus)
        deadline = time.monotonic() + 30
        while not all(b"cluster_state:ok" in node.execute_command("CLUSTER", "INFO") for node in nodes):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        with redis.RedisCluster("127.0.0.1", port) as client:
            yield client


def test_a_cluster_is_published_to_and_erased_from_through_any_node(shop, cluster, user, monkeypatch):
    for node, person in zip(cluster.get_nodes(), shop.engine.data.users.names[1:], strict=False):
        monkeypatch.setenv("ENDCAP_REDIS_URL", f"redis://127.0.0.1:{node.port}")
        meta = publish(shop.folder.path, ["home"], n=5)
        key = f"{{endcap}}:{cluster.get('{endcap}:current').decode()}:lists:home"

        assert meta["prefix"] == "{endcap}"
        assert json.loads(cluster.hget(key, f"user:{user}")) == shop.recommend(user, n=5).item_ids
        assert cluster.hexists(key, f"user:{person}")
        erase(shop.folder.path, person)
        assert not cluster.hexists(key, f"user:{person}")
