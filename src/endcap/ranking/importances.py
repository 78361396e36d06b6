"""Features' names, in a shop owner's words."""

_PLAIN_WORDS = {
    "own history": "their own past with the product",
    "customer": "how they shop",
    "against the crowd": "their buying against everyone's",
    "orders": "bought together",
    "recent orders": "bought together lately",
    "order patterns": "fit with the order as a whole",
    "next steps": "chosen next",
    "sequence": "what follows their latest products",
    "earlier steps": "chosen just before",
    "two hops": "chosen two steps on",
    "forecast": "what similar customers choose",
    "content": "similar products",
}


def family_of(feature: str) -> str:
    """What a feature named "family: detail" is about."""
    family = feature.partition(":")[0].partition(",")[0]
    words = _PLAIN_WORDS.get(family, family)
    return words.replace("affinity to", "taste for").replace("word of title", "word of a title")
