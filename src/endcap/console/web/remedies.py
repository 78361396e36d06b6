"""What the readers, the training and the experiments have to say, in a shop owner's words."""

import re

from endcap.console.web import words
from endcap.errors import PLACEHOLDERS, EndcapError, Remedy
from endcap.readers.headers.vocabulary import COMMON

_SPELLING_FIELDS = {
    "date_order": "Dates",
    "decimal": "Decimal mark",
    "timezone": "Time zone",
    "encoding": "Text encoding",
}
_SENTENCES = {
    "overlap": "Say which under “Rows that the shop has already” below, or choose a column of dates or orders.",
    "force": "If that is as it should be, tick “Import it even so” below.",
    "replace": "Add the orders, or do not tick “Replace the history”.",
}
_COLUMN_NAMES = sorted({name for vocabulary in COMMON.values() for name in vocabulary if "_" in name})
_QUOTED_OR_COLUMN = re.compile(
    rf"""(?<!\w)'[^']*'|"[^"]*"|(?<![\w/])({"|".join(_COLUMN_NAMES)})(?![\w/]|\.\w)"""
)
_MODEL_NAMES = (
    "als",
    "buy-again",
    "cooccurrence",
    "ease",
    "item-knn",
    "item2vec",
    "popular-by-category",
    "rp3beta",
)
_MODEL = re.compile(
    rf"""(?<!\w)'[^']*'|"[^"]*"|“[^”]*”|(?<![\w/-])({"|".join(_MODEL_NAMES)})(?![\w/-]|\.\w)"""
)
_PLACEMENT = re.compile(rf"(?<=\bFor )({'|'.join(words.PLACEMENTS)})(?=,)")
_IN_THE_CONSOLE = {
    "`endcap retrain`": "Choose “Retrain now” under Models.",
    "choice to 'auto'": "At the next import, choose “Full” training.",
    "with --replace": "Import the full export, and tick “Replace the history”.",
}
_FOR_A_TERMINAL = re.compile(r"(?<!\S)--[a-z]|`|TMPDIR")


def as_fields(remedy: Remedy) -> str:
    """Name the field that applies a remedy. One that has no field, such as a setting, is left unsaid."""
    if remedy.option == "columns":
        name = remedy.key.rpartition(".")[2]
        field = "" if name in PLACEHOLDERS else f" as “{words.column(name)}”"
        return f"{remedy.action}{field} under Columns below."
    if remedy.option == "codes":
        return f"{remedy.action} under Codes below."
    if remedy.option in _SPELLING_FIELDS:
        return f"{remedy.action} under “{_SPELLING_FIELDS[remedy.option]}” below."
    if remedy.option == "items":
        return f"{remedy.action} as the product list."
    if remedy.option.endswith("sql"):
        return "Export its tables as CSV files, and upload those."
    return _SENTENCES.get(remedy.option, "")


def for_owner(message: EndcapError | str) -> str:
    """Word a message for one who has only this page: by its labels, and with no command or library's error."""
    text = message if isinstance(message, str) else message.worded(as_fields, details=False)
    for name, label in _SPELLING_FIELDS.items():
        text = text.replace(f"The setting {name!r}", f"“{label}”")
    text = _QUOTED_OR_COLUMN.sub(lambda found: f"“{words.column(found[1])}”" if found[1] else found[0], text)
    text = re.sub(r"(?<=model )'([\w-]+)'", lambda found: f"“{words.model(found[1])}”", text)
    text = _MODEL.sub(lambda found: f"“{words.model(found[1])}”" if found[1] else found[0], text)
    text = _PLACEMENT.sub(lambda found: f"“{words.placement(found[1])}”", text)
    cause, *rest = re.split(r"(?<=\.) +(?=[A-Z])", text)
    return " ".join(filter(None, [cause, *map(_without_commands, rest)]))


def _without_commands(sentence: str) -> str:
    for command, instead in _IN_THE_CONSOLE.items():
        if command in sentence:
            return instead
    return "" if _FOR_A_TERMINAL.search(sentence) else sentence
