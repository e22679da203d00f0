"""Keys and stores as a user types them."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

from kdscdc.declarations.tables import Table
from kdscdc.errors import KdscdcError
from kdscdc.events.event import Key
from kdscdc.events.types import INTEGER_BITS, ColumnType
from kdscdc.formats.debezium.values.decoders import DECODING_ERRORS, decoder_for
from kdscdc.formats.debezium.values.encoding import Modes

_MOST_READINGS = 100
_WRAPPED = re.compile(r"[(\[](.*)[)\]]|[\"'`\u2018\u201c](.*)[\"'`\u2019\u201d]", re.DOTALL)


def parse_value(column: ColumnType, text: str) -> Any:
    """The value as the reader would give it, so that both spell it alike."""
    try:
        value: Any = text
        if column.kind in INTEGER_BITS:
            value = int(text)
        elif column.kind == "boolean":
            value = {"true": True, "false": False}.get(text.strip().lower())
        elif column.family != "text":
            value = text.strip().removeprefix("\\x")
        return decoder_for(column, None, Modes(decimal="string", binary="hex"), indexed=True)(value)
    except DECODING_ERRORS:
        raise KdscdcError(f"{text[:100]!r} is not a valid {'label' if column.enum else column}.") from None


def parse_key(table: Table, text: str) -> Key:
    """A table's key from its text. A composite key has commas between its parts."""
    parts = text.split(",", len(table.key) - 1)
    if len(parts) < len(table.key):
        raise KdscdcError(f"The key of {table.name} is {','.join(table.key)}. Give each part, with commas between.")
    return tuple(parse_value(table.columns[name], part) for name, part in zip(table.key, parts, strict=True))


def readings(typed: str) -> list[str]:
    """What a pasted key may mean. It is first taken as it is, since a key of text can have spaces and quotes."""
    whole = _unwrapped(typed)
    in_brackets = whole if typed.lstrip().startswith(("(", "[")) else typed
    bare = [typed, typed.strip(), whole, *(",".join(map(_unwrapped, each.split(","))) for each in (in_brackets, whole))]
    return list(dict.fromkeys([*bare, *map(str.lower, bare), *map(str.upper, bare)]))


def _unwrapped(text: str) -> str:
    """The text without the spaces around it, and without one pair of quotes or brackets."""
    wrapped = _WRAPPED.fullmatch(text.strip())
    return (wrapped[1] or wrapped[2] or "").strip() if wrapped else text.strip()


def possible_keys(table: Table, text: str) -> Iterator[Key]:
    """Each way to read the text as a key of the table. There are several if a part has commas of its own."""
    commas = [place for place, character in enumerate(text) if character == ","]
    for cuts in itertools.islice(itertools.combinations(commas, len(table.key) - 1), _MOST_READINGS):
        parts = [text[start + 1 : end] for start, end in itertools.pairwise((-1, *cuts, len(text)))]
        with contextlib.suppress(KdscdcError):
            yield tuple(parse_value(table.columns[name], part) for name, part in zip(table.key, parts, strict=True))
