"""Orders from a bulk operation, put in the shape of Shopify's webhooks."""

from typing import Any

from endcap.platforms.shopify.bulk import children_of
from endcap.platforms.shopify.graphql import GraphQL, Node, number_of

FIELDS = """
  id name email test createdAt processedAt updatedAt cancelledAt displayFinancialStatus
  customer { id } customAttributes { key value } refunds { id createdAt }
  lineItems { edges { node {
    id name sku vendor quantity currentQuantity product { id } variant { id }
    originalUnitPriceSet { shopMoney { amount } }
  } } }"""

# A bulk operation cannot read a connection inside a list, so refunds' lines are asked for apart.
# That is needed only where an order has several refunds: what its only one returned is what the order now lacks.
_LINES = "nodes { quantity lineItem { id } } pageInfo { hasNextPage endCursor }"
REFUNDS = f"""query ($ids: [ID!]!) {{
  nodes(ids: $ids) {{ ... on Refund {{ id refundLineItems(first: 10) {{ {_LINES} }} }} }}
}}"""
LONG_REFUND = f"""query ($id: ID!, $after: String) {{
  refund(id: $id) {{ refundLineItems(first: 250, after: $after) {{ {_LINES} }} }}
}}"""
_REFUNDS_A_QUERY = 40  # at up to 23 points each, where one query may cost 1,000


def as_messages(graphql: GraphQL, orders: list[Node]) -> list[dict[str, Any]]:
    returned: dict[str, list[Node]] = {}  # the lines of each refund
    unclear = []
    for order in orders:
        missing = [
            {"quantity": line["quantity"] - line["currentQuantity"], "lineItem": line}
            for line in children_of(order, "LineItem")
            if line["currentQuantity"] < line["quantity"]
        ]
        if missing and len(order["refunds"]) == 1:
            returned[order["refunds"][0]["id"]] = missing
        elif missing:
            unclear += [refund["id"] for refund in order["refunds"]]
    for start in range(0, len(unclear), _REFUNDS_A_QUERY):
        for refund in filter(
            None, graphql.query(REFUNDS, ids=unclear[start : start + _REFUNDS_A_QUERY])["nodes"]
        ):
            lines = refund["refundLineItems"]
            if lines["pageInfo"]["hasNextPage"]:
                lines["nodes"] = list(
                    graphql.nodes(LONG_REFUND, "refund", "refundLineItems", id=refund["id"])
                )
            returned[refund["id"]] = lines["nodes"]
    return [_message(order, returned) for order in orders]


def _message(order: Node, returned: dict[str, list[Node]]) -> dict[str, Any]:
    lines = {
        line["id"]: _line(line)
        for line in sorted(children_of(order, "LineItem"), key=lambda each: number_of(each) or 0)
    }
    refunds = [
        {
            "created_at": refund["createdAt"],
            "refund_line_items": [
                {"quantity": each["quantity"], "line_item": lines[each["lineItem"]["id"]]}
                for each in returned.get(refund["id"], ())
                if each["lineItem"]["id"] in lines
            ],
        }
        for refund in order["refunds"]
    ]
    return {
        "id": number_of(order),
        "name": order["name"],
        "email": order["email"],
        "test": order["test"],
        "created_at": order["createdAt"],
        "processed_at": order["processedAt"],
        "updated_at": order["updatedAt"],
        "cancelled_at": order["cancelledAt"],
        "financial_status": (order["displayFinancialStatus"] or "pending").lower(),
        "customer": {"id": number_of(order["customer"])},
        "note_attributes": [
            {"name": each["key"], "value": each["value"]}
            for each in order["customAttributes"]
            if each["key"] == "endcap_visitor"
        ],
        "line_items": list(lines.values()),
        "refunds": refunds,
    }


def _line(line: Node) -> dict[str, Any]:
    return {
        "product_id": number_of(line["product"]),
        "variant_id": number_of(line["variant"]),
        "price": line["originalUnitPriceSet"]["shopMoney"]["amount"],
        **{name: line[name] for name in ("name", "sku", "vendor", "quantity")},
    }
