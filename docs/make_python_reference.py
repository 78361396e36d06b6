"""Write docs/python.md from the docstrings of the public calls: python docs/make_python_reference.py"""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from textwrap import dedent, fill

PAGE = Path(__file__).with_name("python.md")

INTRODUCTION = """\
<!-- Generated from the docstrings by docs/make_python_reference.py. Edit those, and run `make docs`. -->

# Python reference

```python
import endcap

data = endcap.read("orders.csv", items="products.csv")  # a Dataset
engine = endcap.train(data, "item-knn")  # an Engine: models in memory
print(engine.recommend("C0001", n=3))

with endcap.Shop("shop") as shop:  # a Shop: a shop folder, with its live events, stock and rules
    print(shop.recommend("C0001", n=3))
```

Use an `Engine` in a notebook, and a `Shop` in an application. [Models](models.md) lists the models;
`help(endcap.models.ALS)` shows one's settings.
"""

# By section: each function or class, and the members of a class that are public.
SECTIONS = {
    "Read, train and evaluate": {
        f"endcap:{name}": ""
        for name in ("read", "train", "update", "load", "evaluate", "preview", "audit", "on_cluster")
    },
    "Ask for lists": {
        "endcap.engine.recommender:Recommender": "recommend page explain predict",
        "endcap.engine.requests:Recommendations": (
            "placement items fallback notes next_cursor title recommendation_id experiment variant total facets "
            "dropped item_ids to_polars to_pandas to_dict"
        ),
        "endcap.engine.requests:Recommendation": (
            "item_id title score reason sponsored fallback placed_by moved_by due_at group fields variant_id"
        ),
        "endcap.engine.explanations:Explanation": "position verdict steps to_dict",
    },
    "Engines": {
        "endcap:Engine": (
            "data models settings summary onboarding answer with_rules with_settings doubts update_items save"
        ),
    },
    "Shops": {
        "endcap:Shop": (
            "engine version settings history sources experiments train start close flush refresh health respond "
            "respond_page serve batch write_batch audience record update_items item update_user controls "
            "set_controls metrics searches"
        ),
        "endcap.shop.live.stored_settings:StoredSettings": "list get save delete undo restore history",
        "endcap.shop.pairs:Pairs": "table replace undo",
        "endcap.shop.experiments:Experiments": (
            "size create start list get results people ramp withdraw stop promote delete estimate"
        ),
        "endcap.history.history:History": "events imports undo",
        "endcap.people.bursts:Sources": "report drop",
    },
    "Evaluation results": {
        "endcap.evaluation.results:Evaluation": (
            "best ranked to_polars to_pandas to_dict to_json to_html save_report"
        ),
        "endcap.evaluation.results:ModelResult": "name spec groups seconds scores lifts",
        "endcap.evaluation.fairness.results:Audit": "findings notes to_dict to_html",
        "endcap.training.replay:Replay": "",
    },
    "Write a model": {
        "endcap.models:Model": "obstacle fit score retrieve explain updated",
        "endcap:Dataset": "n_people n_items n_events to_polars to_pandas interests",
        "endcap:Queries": "users history viewed cart interests",
    },
    "Errors": {
        f"endcap:{name}Error": "" for name in ("Endcap", "Data", "Config", "Model", "Store", "Cluster")
    },
}

_WIDTH = 110
_REFUSED = ("misspelt", "unknown")  # catch-all keywords that only give a better error
_HEADING = re.compile(r"^(Args|Returns|Raises):\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+): ", re.MULTILINE)


def reference() -> str:
    links = ", ".join(
        f"[{title}](#{re.sub(r'[^a-z ]', '', title.lower()).replace(' ', '-')})" for title in SECTIONS
    )
    blocks = [INTRODUCTION.rstrip(), f"Contents: {links}."]
    for title, entries in SECTIONS.items():
        blocks.append(f"## {title}")
        for path, members in entries.items():
            blocks += _entry(resolve_name(path), members.split())
    return "\n\n".join(blocks) + "\n"


def _entry(target: type, members: list[str]) -> Iterator[str]:
    source = dedent(inspect.getsource(target))
    (node,) = ast.parse(source).body
    if isinstance(node, ast.FunctionDef):
        yield from _function(node, f"### endcap.{node.name}")
        return
    yield f"### {node.name}"
    yield from _described(node)
    defined = {_name_of(each): each for each in node.body}
    nodes = [defined[name] for name in members]
    if attributes := [each for each in nodes if _is_attribute(each)]:
        rows = [_attribute_row(each, source) for each in attributes]
        yield "\n".join(["| Attribute | Type | Notes |", "| --- | --- | --- |", *rows])
    for method in nodes:
        if not _is_attribute(method):
            yield from _function(method, f"#### {node.name}.{method.name}")


def _name_of(node: ast.stmt) -> str | None:
    return node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", None)


def _is_attribute(node: ast.stmt) -> bool:
    decorators = getattr(node, "decorator_list", [])
    return isinstance(node, ast.AnnAssign) or any("property" in ast.unparse(each) for each in decorators)


def _attribute_row(node: ast.stmt, source: str) -> str:
    """Describe a property by its docstring, and a field by its comment."""
    if isinstance(node, ast.FunctionDef):
        annotation, notes = node.returns, " ".join(_docstring(node).split()).removesuffix(".")
    else:
        annotation, notes = node.annotation, source.splitlines()[node.end_lineno - 1].partition("  # ")[2]
    cells = f"`{_name_of(node)}`", f"`{_type(annotation)}`", notes[:1].upper() + notes[1:]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _type(annotation: ast.expr) -> str:
    return ast.unparse(annotation).strip("'")


def _function(node: ast.FunctionDef, heading: str) -> Iterator[str]:
    arguments = node.args
    arguments.args = [each for each in arguments.args if each.arg not in ("self", "cls")]
    if arguments.kwarg and arguments.kwarg.arg in _REFUSED:
        arguments.kwarg = None
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = None
    signature = f"{node.name}({ast.unparse(arguments)}) -> {_type(node.returns)}"
    yield heading
    yield f"```py\n{fill(signature, _WIDTH, subsequent_indent='    ', break_on_hyphens=False)}\n```"
    yield from _described(node)


def _described(node: ast.FunctionDef | ast.ClassDef) -> Iterator[str]:
    """Turn a Google-style docstring into paragraphs and lists."""
    text, *sections = _HEADING.split(_docstring(node))
    yield text.strip()
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        indented, _, after = body.partition("\n\n")
        loose, *entries = _ENTRY.split(dedent(indented))
        if loose.strip():
            yield f"{heading}: {' '.join(loose.split())}"
        lead = "Raises " if heading == "Raises" else ""
        pairs = zip(entries[::2], entries[1::2], strict=True)
        if lines := [
            f"- {lead}`{name}`: {' '.join(about.split())}" for name, about in pairs if name not in _REFUSED
        ]:
            yield "\n".join(lines)
        if after.strip():
            yield after.strip()


def _docstring(node: ast.FunctionDef | ast.ClassDef) -> str:
    if not (text := ast.get_docstring(node)):
        raise SystemExit(f"{node.name} is public, and has no docstring.")
    return text


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
