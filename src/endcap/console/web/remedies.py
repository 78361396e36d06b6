"""What the readers, the training and the experiments have to say, in a shop owner's words."""

import re

from endcap.console.web import words
from endcap.errors import PLACEHOLDERS, EndcapError, Problem, Remedy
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
    "retrain": "Choose “Retrain now” under Models.",
    "import_again": "Import the full export, and tick “Replace the history”.",
}
_COLUMN_NAMES = sorted({name for vocabulary in COMMON.values() for name in vocabulary if "_" in name})
_QUOTED_OR_COLUMN = re.compile(
    rf"""(?<!\w)'[^']*'|"[^"]*"|(?<![\w/])({"|".join(_COLUMN_NAMES)})(?![\w/]|\.\w)"""
)
_MODEL = re.compile(
    rf"""(?<!\w)'[^']*'|"[^"]*"|“[^”]*”|(?<![\w/-])({"|".join(words.COINED_MODELS)})(?![\w/-]|\.\w)"""
)
_PLACEMENT = re.compile(rf"(?<=\bFor )({'|'.join(words.PLACEMENTS)})(?=,)")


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
    message = message.error if isinstance(message, Problem) else message
    text = message if isinstance(message, str) else message.worded(as_fields, details=False)
    return _by_labels(text)


def _by_labels(text: str) -> str:
    """Call the settings, columns, models and placements that a sentence names what the pages call them."""
    for name, label in _SPELLING_FIELDS.items():
        text = text.replace(f"The setting {name!r}", f"“{label}”")
    text = _QUOTED_OR_COLUMN.sub(lambda found: f"“{words.column(found[1])}”" if found[1] else found[0], text)
    text = re.sub(
        r"(?:(?<=model )|(?<=choice to ))'([\w-]+)'", lambda found: f"“{words.model(found[1])}”", text
    )
    text = _MODEL.sub(lambda found: f"“{words.model(found[1])}”" if found[1] else found[0], text)
    return _PLACEMENT.sub(lambda found: f"“{words.placement(found[1])}”", text)
