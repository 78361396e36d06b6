"""What a notebook shows."""

import polars as pl
import pytest

import endcap
from endcap.data.profile import profile
from endcap.models import Content

HOSTILE = "<script>[bold]\x1b[2J$5 & $6"


@pytest.fixture(scope="module")
def shown(synthetic, tmp_path_factory):
    items = synthetic.items.with_columns(pl.col("title") + HOSTILE, pl.col("brand").alias(HOSTILE))
    data = endcap.read(synthetic.events, items, synthetic.users.with_columns(pl.col("region") + HOSTILE))
    engine = endcap.train(data, "item-knn")
    found = endcap.evaluate(data, "item-knn", max_cases=50)
    engine.save(folder := tmp_path_factory.mktemp("shown"))
    with endcap.Shop(folder) as shop:
        yield {
            "dataset": data,
            "profile": profile(data),
            "model": Content(weights={HOSTILE: 1}),
            "engine": engine,
            "shop": shop,
            "list": engine.recommend(user=data.users[0]),
            "explanation": engine.explain(data.items[0], data.users[0]),
            "evaluation": found,
            "result": found.best,
            "audit": endcap.audit(engine, by="region"),
            "preview": endcap.preview(
                engine, {"action": "block", "where": "price > 20"}, placements=["home"]
            ),
        }


@pytest.mark.slow
def test_every_public_object_prints_and_a_shops_text_stays_text(shown, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")  # as ipykernel sets it
    for name, each in shown.items():
        text, html = repr(each), each._repr_html_()
        assert " at 0x" not in text, name
        assert "\x1b" not in text, name
        assert "<script" not in html, name
    for name in ("dataset", "model", "list", "explanation", "audit", "preview"):
        assert "&lt;script&gt;[bold]" in shown[name]._repr_html_(), name


@pytest.mark.parametrize("dated", [True, False])
def test_a_dataset_gives_its_events_back_as_a_frame(dated):
    events = pl.DataFrame(
        {"user_id": [42, 42, None], "order_id": [1, 2, 3], "item_id": ["007", "7", "7"], "event": "purchase"}
    )
    if dated:
        events = events.with_columns(timestamp=pl.Series([1700000001, 1700000002, 1700000003]))
    data = endcap.read(events)
    frame = data.to_pandas()
    assert frame["user_id"].fillna("guest").tolist() == ["42", "42", "guest"]
    assert frame["item_id"].tolist() == [data.items[at] for at in frame["item"]] == ["007", "7", "7"]
    assert set(frame["event"]) == {"purchase"}
    if dated:
        assert str(frame["timestamp"][0]) == "2023-11-14 22:13:21+00:00"
    assert ("timestamp" in frame) == dated
