"""Ids of products and people are text, however a caller holds them."""

MAX_ID_LENGTH = 256


def id_text(value: object) -> str:
    """An id as a caller may hold it: 42, 42.0, "42.0" and " 42 " are all "42"; "007" stays."""
    text = str(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text
