"""One suite, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from time import time

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from polars.testing import assert_frame_equal

from endcap.errors import ConfigError, ConflictError, NotFoundError
from endcap.store import schema
from endcap.store.folder import Folder
from endcap.store.migrations import VERSION_TABLE
from endcap.store.partitions import IMPRESSIONS, SERVED
from endcap.store.records import NewEvent, ServedList
from endcap.store.store import Store


def event(item, kind="view", **fields):
    return NewEvent(kind, 1_700_000_000.25, item_id=item, **fields)


def served(name, user=None, visitor=None, at=1000.0, **more):
    return ServedList(name, at, user, visitor, "home", "v1", False, ["A", 'B"'], ["model", "rule:x"], **more)


def items_of(store, person, since=0):
    return [each.item_id for each in store.tail.recent(person, since)]


def seal(store):
    while store.seal_due():
        pass


def test_the_migrations_give_the_schema(store):
    with store._database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


def test_a_store_of_a_newer_endcap_is_refused(store, open_store):
    with store.transaction() as writing:
        writing.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '999'"))
    with pytest.raises(ConfigError, match="newer endcap"):
        open_store().head()


def test_an_event_id_counts_once_within_a_batch_and_across_workers(store, open_store):
    batch = [event("A", event_id="1"), event("B", event_id="1"), event("C"), event("C")]
    assert store.append(batch) == [1, None, 2, 3]
    assert open_store().append(batch) == [None, None, 4, 5]
    stored = store.events()
    assert stored["item_id"].to_list() == ["A", "C", "C", "C", "C"]
    assert stored["timestamp"].dt.epoch("ms")[0] == 1_700_000_000_250


def test_a_bulk_read_gives_back_exactly_what_was_stored(store, monkeypatch):
    monkeypatch.setattr("endcap.store.frames.ROWS_PER_FRAME", 3)
    prices = [0.1 + 0.2, 1 / 3, 1e12, 1e-7, None, 0.0, 1_700_000_000.123456]
    texts = ['"\\\n', "茶 🍵", "NULL", "[1]", None, "007", "null"]
    flags = [at % 2 == 0 for at in range(7)]
    sent = list(zip(prices, texts, flags, strict=True))
    store.append([event("A", price=price, query=text, trusted=flag) for price, text, flag in sent])

    assert store.events(columns=["price", "query", "trusted"]).rows() == sent
    assert store.events(through=6, columns=["price", "query", "trusted"]).rows() == sent[:6]


def test_a_follower_of_positions_misses_nothing_under_racing_writers(open_store):
    def write(worker):
        store = open_store()
        return sum(
            sum(map(bool, store.append([event("A", event_id=f"{worker}-{n}"), event("B", event_id=str(n))])))
            for n in range(15)
        )

    with ThreadPoolExecutor(4) as pool:
        writers, follower = [pool.submit(write, worker) for worker in range(4)], open_store()
        seen, done = [], False
        while not done:
            done = all(writer.done() for writer in writers)
            seen += follower.events(seen[-1] if seen else 0, columns=["position"])["position"].to_list()
    assert sum(writer.result() for writer in writers) == 75
    assert seen == list(range(1, 76))


def test_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.transaction():
        store.append([event("A", user_id="ada")])
        store.documents.put("rule", "r", {"a": 1 / 0})
    assert store.head() == (0, 0)
    assert store.events().is_empty()


def test_a_visit_goes_to_the_next_customer_named_on_the_browser(store):
    store.append([event("A", visitor_id="v"), event("X", "dismiss", visitor_id="v")])
    store.append(
        [
            event("B", user_id="ada", visitor_id="v"),
            event("C", visitor_id="v"),
            event("D", user_id="bob", visitor_id="v"),
            event("E", visitor_id="v"),
        ]
    )
    assert [items_of(store, each) for each in ("u:ada", "u:bob", "v:v")] == [["A", "B"], ["C", "D"], ["E"]]
    assert items_of(store, "u:ada", since=2) == ["A", "B"]  # a model trained before the sign-in lacks both
    assert [len(store.facts.of(each)) for each in ("u:ada", "u:bob")] == [1, 0]


def test_a_flood_of_views_does_not_crowd_out_a_purchase(store):
    store.append([event("bought", "purchase", user_id="ada"), *[event("seen", user_id="ada")] * 500])
    assert items_of(store, "u:ada") == ["bought", *["seen"] * 200]


@pytest.mark.slow
def test_changes_to_the_catalogue_are_kept_in_their_order_until_pruned(store):
    log = store.catalogue_log
    first, second, third = (log.append(*each).position for each in (("a",), ("b",), ("c", 50)))
    assert (store.head().changed, third) == (51, 51)
    assert log.after(first) == [(second, "b"), (third, "c")]
    assert log.after(0, through=second) == [(first, "a"), (second, "b")]
    log.prune(second)
    assert log.after(0) == [(third, "c")]


def test_documents_keep_their_history_and_undo_walks_back_through_it(store):
    documents = store.documents
    for n in (1, 2, 3):
        documents.put("rule", "r", {"n": n}, author="ada")
    documents.put("rule", "later", {})
    assert documents.undo("rule", "r").body == {"n": 2}
    documents.delete("rule", "r")
    assert [each.name for each in documents.all("rule")] == ["later"]
    assert [documents.undo("rule", "r").body for _ in range(2)] == [{"n": 2}, {"n": 1}]
    assert [each.name for each in documents.all("rule")] == ["r", "later"]
    assert documents.undo("rule", "r").body is None
    with pytest.raises(ConflictError, match="no earlier version"):
        documents.undo("rule", "r")
    with pytest.raises(NotFoundError):
        documents.delete("rule", "r")
    assert [each.version for each in documents.history("rule", "r")] == list(range(8, 0, -1))


def test_a_stale_version_overwrites_nothing(store):
    store.documents.put("rule", "r", 1, version=0)
    store.documents.put("rule", "r", 2, version=1)
    with pytest.raises(ConflictError, match="has changed"):
        store.documents.put("rule", "r", 3, version=1)
    assert store.documents.get("rule", "r").body == 2


def test_sealing_changes_no_read(store, short_runs):
    store.append([event(str(n), user_id="ada", price=n) for n in range(10)])
    store.log_served(
        [served(str(n), "ada", at=1000.0 + n, variant="b", propensities=[0.5, 1]) for n in range(10)]
    )

    def reads():
        return (
            store.events(),
            store.events(3, 9, columns=["item_id"]),
            store.served(),
            store.served(since=1003),
        )

    before = reads()
    seal(store)
    for was, now in zip(before, reads(), strict=True):
        assert_frame_equal(was, now)
    assert [len(each) for each in before] == [10, 6, 10, 7]
    assert before[2].select("items", "propensities").row(0) == (["A", 'B"'], [0.5, 1.0])
    store.seal()
    store.event_log.trim()
    store.event_log.merge("events")
    for was, now in zip(before, reads(), strict=True):
        assert_frame_equal(was, now)
    assert rows_in_sql(store) == [0, 0]


def rows_in_sql(store):
    with store._database.reading() as connection:
        return [
            connection.scalar(sa.select(sa.func.count()).select_from(each))
            for each in (schema.events, schema.served)
        ]


def test_only_impressions_and_lists_expire_and_no_position_is_used_again(store):
    store.append([event("A", "dismiss", user_id="ada"), event("B", "impression", user_id="ada"), event("C")])
    store.log_served([served(str(n), at=1000.0) for n in range(5)] + [served("new", at=time() + 99)])
    store.seal()
    store.event_log.trim()
    store.event_log.expire(IMPRESSIONS, time() + 1)
    store.served_log.expire(SERVED, time() + 1)
    store.append([event("D")])

    assert store.events(columns=["position", "item_id"]).rows() == [(1, "A"), (3, "C"), (4, "D")]
    assert store.served()["recommendation_id"].to_list() == ["new"]
    assert len(store.facts.of("u:ada")) == 1


def test_a_store_that_has_lost_most_of_its_rows_gives_back_their_room(tmp_path):
    def size_after(work):
        with closing(Store.of(Folder(tmp_path))) as store:
            work(store)
        return (tmp_path / "store" / "live.db").stat().st_size

    full = size_after(lambda store: (store.append([event("A" * 200)] * 5000), store.seal()))
    assert size_after(lambda store: store.event_log.trim()) >= full
    assert size_after(Store.shrink) < full / 10


def test_rows_that_are_not_sealed_are_never_trimmed(store):
    store.append([event("A")])
    store.seal()
    store.append([event("B")])
    store.event_log.trim()

    assert rows_in_sql(store) == [1, 0]
    assert store.events()["item_id"].to_list() == ["A", "B"]


def test_a_database_that_was_put_back_gives_out_no_sealed_position(store):
    store.append([event("A"), event("B")])
    store.seal()
    with store.transaction() as writing:
        writing.execute(sa.delete(schema.events))
        writing.position = 0
    store.append([event("C")])

    assert store.events()["item_id"].to_list() == ["A", "B", "C"]


def test_a_sealed_visit_goes_to_the_one_customer_who_signs_in_later(store):
    store.append([event("A", visitor_id="own"), event("B", visitor_id="shared")])
    store.seal()
    store.event_log.trim()
    store.append(
        [
            event("C", visitor_id=visitor, user_id=user)
            for visitor, user in (("own", "ada"), ("shared", "ada"), ("shared", "bob"))
        ]
    )

    owners = store.tail.with_owners(store.event_log.scan()).collect()["person"]
    assert owners.to_list() == ["u:ada", "v:shared", "u:ada", "u:ada", "u:bob"]


def test_erasure_takes_every_name_and_leaves_others_alone(store, short_runs, tmp_path):
    ada = {"user_id": "ada-secret", "email": "email:ada-secret"}
    store.append(
        [
            event("A", visitor_id="phone-secret"),
            event("B", "purchase", visitor_id="phone-secret", order_id="order-secret", **ada),
            event("C", user_id="email:ada-secret"),
            event("D", "dismiss", visitor_id="shared", **ada),
            event("E", visitor_id="shared", user_id="bob"),
            event("F", visitor_id="phone-secret"),
        ]
    )
    lists = [served("1", "ada-secret"), served("2", None, "phone-secret"), served("3", "bob", "shared")]
    store.log_served(lists * 2)
    seal(store)
    hers = store.subject(["ada-secret", "email:ada-secret"], ["phone-secret"])
    held = hers.export()
    assert [each["item_id"] for each in held["events"]] == ["A", "B", "C", "D", "F"]
    assert (len(held["lists"]), held["controls"]) == (4, [{"kind": "item", "value": "D"}])

    assert (hers.orders, hers.delete()) == ({"order-secret"}, (5, 4))
    store.scrub()
    assert store.events()["item_id"].to_list() == ["E"]
    assert store.served()["user_id"].to_list() == ["bob", "bob"]
    assert store.people() == (["bob"], ["shared"])
    store.backup(tmp_path / "copy.db")
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]


def test_a_backup_is_one_file_that_restores_into_either_database(store, short_runs, tmp_path):
    source = Store(tmp_path / "source" / "live.db", Folder(tmp_path))
    source.append([event(str(n), user_id="ada", event_id=str(n), trusted=n > 2) for n in range(6)])
    source.documents.put("rule", "r", {"a": 1})
    source.log_served([served("1")])
    seal(source)
    source.backup(tmp_path / "first.db")
    store.restore(tmp_path / "first.db")
    store.backup(tmp_path / "second.db")
    for copy in (store, Store(tmp_path / "second.db", Folder(tmp_path))):
        assert_frame_equal(copy.events(), source.events())
        assert_frame_equal(copy.served(), source.served())
        assert (copy.identity, copy.documents.all("rule")) == (source.identity, source.documents.all("rule"))
        assert copy.append([event("A", event_id="5"), event("A")]) == [None, 8]
    with pytest.raises(ConfigError, match="not empty"):
        store.restore(tmp_path / "first.db")


def test_one_holder_of_a_lock_at_a_time(store, open_store):
    other = open_store()
    with store.exclusive("retraining") as first, other.exclusive("retraining") as second:
        assert (first, second) == (True, False)
    with other.exclusive("other work") as third:
        assert third
