"""How each business figure is named and written."""

MONEY = ",.2f"  # for amounts alone, so that the console can add the currency

SALES = {
    "orders": ("Orders", ","),
    "order_value": ("Order value", MONEY),
    "items_per_basket": ("Items per basket", ".1f"),
    "return_rate": ("Return rate", ".1%"),
    "sold_share": ("Products sold", ".1%"),
    "long_tail_share": ("Long-tail revenue", ".1%"),
    "repeat_rate": ("Repeat rate", ".1%"),
    "churn_rate": ("Churn", ".1%"),
    "customer_value": ("Customer value to date", MONEY),
    "hours_to_first_purchase": ("Hours to first purchase", ",.1f"),
}
LABELS = {
    "lists": ("Lists", ","),
    "slots": ("Slots", ","),
    "visitors": ("Visitors", ","),
    "impressions": ("Impressions", ","),
    "buyers": ("Buyers", ","),
    "clicks": ("Clicks", ","),
    "click_through_rate": ("Click-through", ".1%"),
    "add_to_cart_rate": ("Add to cart", ".1%"),
    "conversion_rate": ("Conversion", ".1%"),
    "revenue": ("Revenue", MONEY),
    "revenue_per_visitor": ("Revenue per visitor", MONEY),
    "attributed_revenue": ("Attributed revenue", MONEY),
    "attributed_revenue_per_visitor": ("Attributed revenue per visitor", MONEY),
    "attributed_share": ("Attributed share of revenue", ".1%"),
    "fallback_share": ("Fallback lists", ".1%"),
    "shown_share": ("Products shown", ".1%"),
    **SALES,
}
SIMULATED = "These figures are simulated: {share:.0%} of the visits came from the simulator."


def shown(key: str, value: float | None) -> str:
    return "-" if value is None else format(value, LABELS[key][1])
