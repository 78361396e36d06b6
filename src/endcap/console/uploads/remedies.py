"""Remedies, worded as the fields of the page that reviews an upload."""

from endcap.console.web import words
from endcap.errors import PLACEHOLDERS, Remedy

_SPELLING_OPTIONS = ("date_order", "decimal", "timezone", "encoding")


def as_fields(remedy: Remedy) -> str:
    if remedy.option == "columns":
        name = remedy.key.rpartition(".")[2]
        field = "" if name in PLACEHOLDERS else f" as “{words.column(name)}”"
        return f"{remedy.action}{field} under Columns below."
    if remedy.option == "codes":
        lines = " or ".join(f"{remedy.key}={value}" for value in remedy.values)
        return f"{remedy.action} by writing {lines} under Codes below."
    if remedy.option in _SPELLING_OPTIONS:
        return f"{remedy.action} under Dates, numbers and codes below."
    if remedy.option == "items":
        return f"{remedy.action} as the product list."
    if remedy.option.endswith("sql"):
        return "Export its tables as CSV files, and upload those."
    setting = ".".join(filter(None, (remedy.option, remedy.key)))
    return f"{remedy.action} with {setting} under [data] in the shop's endcap.toml."
