"""The flags that describe a request for a list, which `recommend` and `explain` share."""

from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from endcap.cli.flags import Filter, Market, Placement, Visitor, flag_group
from endcap.cli.key_values import parse_facts

if TYPE_CHECKING:
    from endcap.engine.requests import RequestOptions
else:
    RequestOptions = dict  # typer reads the annotations, and `--help` must not load the engine

__all__ = ["RequestOptions", "asks_for_a_list"]


def _repeated(metavar: str, help: str) -> Any:
    return Annotated[list[str] | None, typer.Option(metavar=metavar, help=help)]


# Named as the keys of `RequestOptions`.
_FLAGS = {
    "placement": Placement,
    "visitor": Visitor,
    "cart": _repeated("ID", "A product in the cart; repeat it."),
    "viewed": _repeated("ID", "A product viewed in this visit; oldest first."),
    "query": Annotated[str | None, typer.Option(metavar="TEXT", help="What the shopper searched for.")],
    "items": _repeated("ID", "A product to put in the shopper's order; repeat it."),
    "exclude": _repeated("ID", "A product to leave out."),
    "filter": Filter,
    "n": Annotated[
        int | None, typer.Option("--n", "-n", metavar="N", help="How many products: 10, or all for rank.")
    ],
    "market": Market,
    "context": _repeated("KEY=VALUE", "A fact about the visit, such as device=mobile."),
    "attribute": _repeated("KEY=VALUE", "A fact about the shopper, such as region=North."),
}


def _request_options(given: dict[str, Any]) -> RequestOptions:
    context = parse_facts(given.pop("context", None), "--context", "device=mobile")
    attributes = parse_facts(given.pop("attribute", None), "--attribute", "region=North")
    return cast(RequestOptions, given | {"context": context, "attributes": attributes})


asks_for_a_list = flag_group("request", _FLAGS, _request_options)
