"""Text as a part of a condition."""


def quoted(text: str, mark: str = "'") -> str:
    """Return `text` as a string literal or, with a double quote as `mark`, as a column name."""
    return mark + text.replace(mark, 2 * mark) + mark
