import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from endcap.data.build import build_dataset
from endcap.data.queries import Visit
from endcap.data.tables import Tables
from endcap.errors import ConfigError, DataError, ModelError
from endcap.models import Content, Search
from endcap.models.factors import unit
from endcap.models.features import similarity

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
Image = pytest.importorskip("PIL.Image")

MEANINGS = {"[PAD]": 3, "[UNK]": 3, "sofa": 0, "couch": 0, "settee": 0, "mug": 1, "cup": 1, "saw": 2}


def shop(**columns):
    ids = list("ABCDE"[: len(next(iter(columns.values())))])
    events = pl.DataFrame({"user_id": ["u"], "item_id": ["A"]})
    return build_dataset(Tables(events, pl.DataFrame({"item_id": ids, **columns})))


def closest(model, data, item):
    top = model.retrieve(data.queries([Visit(viewed=[item])]), 3).items[0]
    return [data.items[other] for other in top if other >= 0 and data.items[other] != item]


def save_model(folder, node, inputs, constants=()):
    helper = onnx.helper
    output = helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(
        [node], "tiny", [helper.make_tensor_value_info(*i) for i in inputs], [output], constants
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx")
    return str(folder)


@pytest.fixture(scope="module")
def text_model(tmp_path_factory):
    """Gives synonyms the same vector."""
    folder = tmp_path_factory.mktemp("text")
    words = {
        "type": "WordLevel",
        "vocab": {word: at for at, word in enumerate(MEANINGS)},
        "unk_token": "[UNK]",
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": words,
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    table = onnx.numpy_helper.from_array(np.eye(4, dtype=np.float32)[list(MEANINGS.values())], "table")
    node = onnx.helper.make_node("Gather", ["table", "input_ids"], ["out"])
    return save_model(folder, node, [("input_ids", onnx.TensorProto.INT64, ["batch", "tokens"])], [table])


@pytest.fixture(scope="module")
def image_model(tmp_path_factory):
    """Gives a picture's mean colour."""
    node = onnx.helper.make_node("GlobalAveragePool", ["pixel_values"], ["out"])
    inputs = [("pixel_values", onnx.TensorProto.FLOAT, ["batch", 3, 8, 8])]
    return save_model(tmp_path_factory.mktemp("image"), node, inputs)


def test_a_text_model_links_products_that_share_no_word(text_model):
    data = shop(title=["sofa", "mug", "couch couch couch", "cup", None])
    assert closest(Content().fit(data), data, "A") == []
    model = Content(text_model=text_model).fit(data)
    assert closest(model, data, "A") == ["C"]
    assert_allclose(model.state["vectors"][0], model.state["vectors"][2], atol=1e-6)  # padding is not read
    assert closest(model, data, "E") == []
    assert set(model.nearest(pl.DataFrame({"title": ["settee"]}), 2).items[0]) == {0, 2}


def test_pictures_are_found_by_id_or_by_the_end_of_their_url(image_model, tmp_path):
    Image.new("RGB", (30, 20), "red").save(tmp_path / "A.JPG")
    Image.new("RGB", (30, 20), "blue").convert("P").save(tmp_path / "B.png")
    Image.new("RGBA", (30, 20), (240, 20, 0, 255)).save(tmp_path / "red one.png")
    data = shop(image_url=[None, None, "https://cdn.example/x/red%20one.png?v=2", "../A.png"])
    options = {"image_model": image_model, "image_folder": tmp_path}
    model = Content(**options).fit(data)
    assert closest(model, data, "A") == ["C"]
    assert closest(model, data, "D") == []

    (tmp_path / "D.png").write_text("not a picture")
    with pytest.raises(DataError, match=r"D\.png cannot be read"):
        Content(**options).fit(data)


@pytest.mark.parametrize(
    "vectors",
    [
        [[1.0, 0.0], [-0.1, 1.0], [0.9, 0.1], None],
        pl.Series([[1, 0], [-1, 10], [9, 1], None], dtype=pl.Array(pl.Int64, 2)),
        ["[1, 0]", "-1e-1 1", "0.9;0.1", ""],
    ],
)
def test_a_column_of_vectors_in_any_usual_form(vectors):
    data = shop(v=vectors)
    model = Content(vector_column="v").fit(data)
    assert closest(model, data, "A") == ["C"]
    new = pl.DataFrame({"v": [[-0.2, 2.0], None]})
    assert model.nearest(new, 1).items.tolist() == [[1], [-1]]
    assert model.nearest(pl.DataFrame({"title": ["no vector"]}), 1).items.tolist() == [[-1]]


@pytest.mark.parametrize("bad", ["1", "1,nan", "1,two", "1,2,3"])
def test_a_bad_vector_names_its_product(bad):
    with pytest.raises(DataError, match="product 'B' is not 2 finite numbers"):
        Content(vector_column="v").fit(shop(v=["1,0", bad, "0,1"]))


def test_mistakes_in_settings_are_explained(text_model, image_model, tmp_path):
    data = shop(title=["sofa", "mug"])
    with pytest.raises(ModelError, match=r"no onnx/model\.onnx"):
        Content(text_model=tmp_path / "absent").fit(data)
    with pytest.raises(ConfigError, match="both image_model and image_folder"):
        Content(image_model=image_model)
    with pytest.raises(DataError, match="No product has a picture"):
        Content(image_model=image_model, image_folder=tmp_path).fit(data)
    with pytest.raises(ConfigError, match="column 'v'"):
        Content(vector_column="v").fit(data)
    Image.new("RGB", (8, 8)).save(tmp_path / "A.png")
    with pytest.raises(ModelError, match="cannot be run"):
        Content(image_model=text_model, image_folder=tmp_path).fit(data)


def test_a_catalogue_cut_into_cells_keeps_nearly_all_neighbours(monkeypatch):
    random = np.random.default_rng(0)
    vectors = unit(random.normal(size=(40, 16)).repeat(50, axis=0) + random.normal(0, 0.6, (2000, 16)))
    exact = similarity._near_vectors(vectors, 10)
    monkeypatch.setattr(similarity, "_CELL", 50)
    found = similarity._near_vectors(vectors, 10)
    assert (exact[:, :, None] == found[:, None]).any(axis=2).mean() > 0.95


@pytest.mark.slow
def test_a_name_is_looked_for_on_the_hub(tmp_path):
    """In a fresh process, since the hub's client loads its parts on first use."""
    program = "from endcap.models.features.pretrained import text_vectors; text_vectors(['mug'], 'any/model')"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}

    ended = subprocess.run([sys.executable, "-c", program], env=offline, capture_output=True, text=True)

    assert "ModelError: There is no onnx/model.onnx in 'any/model'" in ended.stderr


def test_meaning_fills_in_only_where_the_words_of_a_search_fail(text_model):
    data = shop(title=["sofa", "mug", "couch", "setter"])
    model = Search(text_model=text_model).fit(data)

    def found(text):
        return set(model.matches(data.queries([Visit(text=text)])).items.tolist())

    assert found("settee") == {0, 2, 3}  # and not only the word that it might be a typo of
    assert found("sofa") == {0}
