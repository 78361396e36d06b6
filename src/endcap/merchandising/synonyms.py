"""Words that a search should treat as other words."""

from collections.abc import Iterator
from typing import Annotated, Self
from zlib import crc32

from pydantic import AfterValidator, Field, model_validator

from endcap.models.features.words import words_of
from endcap.models.search import LONGEST_SYNONYM
from endcap.options import Options

MOST_SYNONYMS = 2000  # in a shop
_MOST_PHRASES = 20
_LONGEST_NAME = 100


def _as_phrase(text: str) -> str:
    if not text.isprintable() or not 0 < len(words_of(text)) <= LONGEST_SYNONYM:
        raise ValueError(f"Each entry is 1 to {LONGEST_SYNONYM} words on one line, such as 'tea towel'")
    return " ".join(text.split())


Phrase = Annotated[str, Field(max_length=100), AfterValidator(_as_phrase)]


class Synonym(Options):
    """A search for any of `words` also finds the others. With `finds`, it finds those instead, and not the reverse."""

    words: Annotated[tuple[Phrase, ...], Field(min_length=1, max_length=_MOST_PHRASES)]
    finds: Annotated[tuple[Phrase, ...], Field(max_length=_MOST_PHRASES)] = ()

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not any(words_of(typed) != words_of(meant) for typed, meant in self.pairs()):
            raise ValueError("Give two different `words` that mean the same, or say what else a word `finds`")
        return self

    def pairs(self) -> Iterator[tuple[str, str]]:
        """Yield each phrase that may be typed, with each other one that it also finds."""
        return (
            (typed, meant) for typed in self.words for meant in self.finds or self.words if typed != meant
        )

    def __str__(self) -> str:
        return f"{', '.join(self.words)} → {', '.join(self.finds)}" if self.finds else " = ".join(self.words)

    @property
    def default_name(self) -> str:
        """What it is stored as, if it is given no name. Saving it again changes nothing."""
        name = " to ".join(", ".join(phrases) for phrases in (self.words, self.finds) if phrases).lower()
        if len(name) <= _LONGEST_NAME:
            return name
        suffix = f" {crc32(name.encode()):08x}"  # or two that begin alike would replace each other
        return name[: _LONGEST_NAME - len(suffix)] + suffix
