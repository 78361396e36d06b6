"""Conditions in SQL WHERE syntax: their limits, their parsing, and the names that they read."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from endcap.errors import ConfigError, did_you_mean

MAX_LENGTH = 5000
MAX_DEPTH = 10
MAX_OPERATORS = 100
MAX_PATTERNS = 10

ITEM, ANCHOR, CART, USER, CONTEXT = "", "anchor", "cart", "user", "context"

_OPERATORS = set("AND OR NOT IN IS LIKE ILIKE BETWEEN EQ NEQ LT LTE GT GTE PLUS DASH STAR SLASH".split())  # noqa: SIM905
_OPERANDS = {"STRING", "NUMBER", "IDENTIFIER", "NULL", "TRUE", "FALSE", "COMMA", "DOT", "L_PAREN", "R_PAREN"}
_FUNCTIONS = ("lower", "upper")
CONDITIONS = {"and", "or", "not", "in", "is", "like", "ilike", "between"} | {
    "eq",
    "neq",
    "lt",
    "lte",
    "gt",
    "gte",
}
_VALUES = {"column", "identifier", "literal", "boolean", "null", "paren", "neg", "add", "sub", "mul", "div"}


class Name(NamedTuple):
    scope: str
    attribute: str  # in lower case


QUERY = Name(ITEM, "query")
DAYS_SINCE_BOUGHT, DAYS_SINCE_MAILED = Name(ITEM, "days_since_bought"), Name(ITEM, "days_since_mailed")
BOUGHT, VIEWED = Name(USER, "bought"), Name(USER, "viewed")
CART_TOTAL, CART_COUNT = Name(CART, "total"), Name(CART, "count")
OF_THE_PAST = frozenset({DAYS_SINCE_BOUGHT, DAYS_SINCE_MAILED, BOUGHT, VIEWED})
# endcap works these out for each request, unless the shop has a column of the same name.
BUILT_IN = OF_THE_PAST | {QUERY, CART_TOTAL, CART_COUNT}


def spelling(attribute: str) -> str:
    return attribute.strip().lower().replace(" ", "_")


def name_of(node: Any) -> Name:
    """Of a column's node. It is noted on parsing, as sqlglot is slow to read it."""
    return node.meta["name"]


@dataclass(frozen=True, eq=False)
class Expression:
    text: str
    tree: Any  # of sqlglot nodes, all on the allow-list; it is interpreted, never run
    positions: dict[Name, int]  # where each name first stands
    optional: frozenset[Name]  # those that it tests with IS

    def fail(self, problem: str, at: Any) -> NoReturn:
        """`at` is a node or an offset."""
        if not isinstance(at, int):
            at = min((each.meta["start"] for each in at.walk() if "start" in each.meta), default=0)
        _fail(self.text, problem, at)

    def resolve(self, attributes: Iterable[str], of_users: Collection[str] | None) -> dict[Name, str]:
        """The column behind each name that has one, among those that the caller may see.

        `of_users` is None for a caller who may see no attribute of a customer.
        """
        of_items = {spelling(name): name for name in attributes}
        known = {ITEM: of_items, ANCHOR: of_items, USER: {spelling(name): name for name in of_users or ()}}
        known[CART] = {key: name for key, name in of_items.items() if Name(CART, key) not in BUILT_IN}
        columns = {}
        for name, at in self.positions.items():
            if name in BUILT_IN and name.attribute not in known[name.scope]:
                continue
            if name.scope == USER and of_users is None:
                self.fail("A customer's attributes need the secret key.", at)
            if name.scope != CONTEXT and name.attribute not in known[name.scope]:
                names = [
                    *known[name.scope],
                    *sorted(each.attribute for each in BUILT_IN if each.scope == name.scope),
                ]
                hint = did_you_mean(name.attribute, names) or f" There are: {', '.join(names[:30])}."
                whose = "customer" if name.scope == USER else "product"
                if name.scope == USER:
                    hint += f" A value that only the request knows is context.{name.attribute}."
                elif self.text[:at].rstrip().endswith(("=", "(", ",", ">")):
                    hint += " Text goes in straight single quotes, as in 'Mugs'."
                self.fail(f"There is no {whose} attribute {name.attribute!r}.{hint}", at)
            columns[name] = name.attribute if name.scope == CONTEXT else known[name.scope][name.attribute]
        return columns


def _fail(text: str, problem: str, at: int) -> NoReturn:
    shown = text if len(text) <= 80 else f"...{text[max(at - 30, 0) : at + 40]}..."
    raise ConfigError(f"At character {at + 1} of `{shown}`: {problem}") from None


@lru_cache(maxsize=512)
def parse(text: str) -> Expression:
    import sqlglot
    from sqlglot import exp

    if len(text) > MAX_LENGTH:
        raise ConfigError(
            f"A condition may have {MAX_LENGTH:,} characters, and this has {len(text):,}. Shorten it."
        )
    tokens = _tokens(text)
    try:
        tree: Any = sqlglot.Parser().parse_into(exp.Condition, tokens, text)[0]
    except sqlglot.ParseError as error:
        first = error.errors[0] if error.errors else {}
        word = first.get("highlight") or ""
        lines = text.split("\n")[: (first.get("line") or 1) - 1]
        at = sum(len(line) + 1 for line in lines) + max((first.get("col") or 0) - len(word), 0)
        _fail(
            text,
            f"Something is missing or out of place at {word!r}. Write it like price < 20 AND brand = 'A'.",
            at,
        )
    except RecursionError:
        _fail(text, f"A condition may be nested {MAX_DEPTH} deep. Simplify it.", 0)
    except ValueError:  # sqlglot's, on a few malformed type names such as DATE('')
        tree = None
    if tree is None:
        _fail(text, "This is no condition. Write one like price < 20.", 0)
    positions: dict[Name, int] = {}
    optional: set[Name] = set()
    expression = Expression(text, tree, positions, frozenset())
    for node in tree.dfs():
        if node.key not in CONDITIONS | _VALUES and node.key not in _FUNCTIONS:
            expression.fail("This is not part of the language of conditions.", node)
        if node.key == "column":
            name = node.meta["name"] = Name(node.table.lower(), spelling(node.name))
            if (
                node.db
                or node.this.key != "identifier"
                or name.scope not in (ITEM, ANCHOR, CART, USER, CONTEXT)
            ):
                expression.fail("A name with a dot starts with anchor., cart., user. or context.", node)
            positions.setdefault(name, min(part.meta.get("start", 0) for part in node.parts))
            if node.parent and node.parent.key == "is":
                optional.add(name)
    return Expression(text, tree, positions, frozenset(optional))


def _tokens(text: str) -> list[Any]:
    """Checked before parsing, which can take seconds on a short hostile text."""
    import sqlglot
    from sqlglot import TokenType

    try:
        tokens = sqlglot.tokenize(text)
    except sqlglot.TokenError:
        at = max(text.rfind("'"), text.rfind('"'), 0)
        _fail(text, "A quotation is not closed. An apostrophe within text is written twice: 'Men''s'.", at)
    if not tokens:
        raise ConfigError("The condition is empty. Write one like price < 20, or leave it out.")
    depth = operators = patterns = 0
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        kind = token.token_type.name
        called = following is not None and following.token_type == TokenType.L_PAREN
        depth += (kind == "L_PAREN") - (kind == "R_PAREN")
        operators += kind in _OPERATORS
        patterns += kind.endswith("LIKE")
        if depth > MAX_DEPTH:
            _fail(text, f"A condition may be nested {MAX_DEPTH} deep. Simplify it.", token.start)
        if operators > MAX_OPERATORS or patterns > MAX_PATTERNS:
            limits = f"{MAX_OPERATORS} operators, {MAX_PATTERNS} of them LIKE"
            _fail(text, f"A condition may have {limits}. Use IN (...) for a list of values.", token.start)
        if kind in _OPERATORS or (kind in _OPERANDS and not (called and kind == "IDENTIFIER")):
            continue
        if called and token.text.lower() in _FUNCTIONS:
            continue
        if called or not (kind == "VAR" or token.text.isidentifier()):
            allowed = "comparisons, IN, BETWEEN, LIKE, IS NULL, + - * /, AND, OR and NOT"
            _fail(text, f"{token.text!r} cannot be used. A condition has {allowed}.", token.start)
        # So that `group` or `date` is a name, and SELECT nothing more.
        token.token_type = TokenType.IDENTIFIER
    return tokens
