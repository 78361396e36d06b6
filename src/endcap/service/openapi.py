"""The OpenAPI document, made fit for client generators."""

from typing import Any

from fastapi import FastAPI

Schema = dict[str, Any]

_SUBSCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SUBSCHEMAS = ("items", "additionalProperties")


def give_unique_titles(app: FastAPI) -> None:
    """Have the app's document title each schema by its own name, and leave the schemas within it untitled.

    Generators name a class after a title, and drop the calls whose titles repeat. pydantic repeats one wherever
    it writes a model out in place, and titles every field after its name.
    """
    generate = app.openapi

    def document() -> Schema:
        generated = generate()
        for name, schema in generated["components"]["schemas"].items():
            _remove_titles(schema)
            schema["title"] = name
        return generated

    app.openapi = document  # type: ignore[method-assign]


def _remove_titles(schema: Schema) -> None:
    schema.pop("title", None)
    within = [*schema.get("properties", {}).values(), *(schema.get(name) for name in _SUBSCHEMAS)]
    within += [each for name in _SUBSCHEMA_LISTS for each in schema.get(name, ())]
    for each in within:
        if isinstance(each, dict):
            _remove_titles(each)
