"""Tuning search: synonyms, and the report of what shoppers searched for."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import RootModel

from endcap.merchandising.synonyms import Synonym
from endcap.service.access import TheShop, secret_router
from endcap.service.routes.merchandising import Author, SettingResponse, add_setting_routes
from endcap.service.schemas import AS_GIVEN
from endcap.shop.searches import MOST_DAYS, MOST_ROWS, SearchReport

router = secret_router("Search")


class SynonymFields(Synonym):
    """`words` mean the same. With `finds`, they find those phrases instead, and not the reverse."""

    model_config = {"json_schema_extra": {"examples": [{"words": ["sofa", "couch"]}]}}  # noqa: RUF012


class SynonymBody(RootModel[Any]):
    root: Annotated[SynonymFields, *AS_GIVEN]


@router.get("/searches")
def report_searches(
    shop: TheShop,
    days: Annotated[int, Query(ge=1, le=MOST_DAYS, description="Counted back from the latest search.")] = 30,
    n: Annotated[int, Query(ge=1, le=MOST_ROWS, description="The most rows in each list.")] = 50,
) -> SearchReport:
    """The commonest searches, those with no result or no click, and suggested synonyms."""
    return shop.searches(days=days, n=n)


@router.post("/synonyms", status_code=201)
def create_synonym(body: SynonymBody, shop: TheShop, author: Author = None) -> SettingResponse:
    """Add a synonym, named after its words. It holds from the next request."""
    given: Any = body.root
    saved = shop.synonyms.save(Synonym.parse(given, "the synonym").default_name, given, author=author)
    return SettingResponse.model_validate(saved, from_attributes=True)


add_setting_routes(router, "synonym", SynonymBody)
