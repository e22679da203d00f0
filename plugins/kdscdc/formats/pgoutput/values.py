"""From PostgreSQL's own text of a value to what staging stores.

Where the declared type holds the source's, the text is stored as it came. Any other value is checked, since a cast
would cut or round it in silence. A key or a route's column is given as every format gives it, so that one row has one
key.
"""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import msgspec

from kdscdc.events.event import Gap
from kdscdc.events.types import INTEGER_BITS, SLOT_ONLY, ColumnType
from kdscdc.formats.debezium.values.columns import plain_uuids
from kdscdc.formats.debezium.values.decoders import DECODING_ERRORS, MAX_INDEXED_BYTES, decoder_for
from kdscdc.formats.debezium.values.encoding import FieldSchema, Modes, UnstorableError, wrong_type

Conversion = Callable[[str], Any]
"""It may raise any of DECODING_ERRORS."""

_AS_TEXT, _MODES = FieldSchema(type="string"), Modes(decimal="string", binary="hex")
_SPELLINGS = {"int2": "smallint", "int4": "integer", "int8": "bigint", "float4": "real", "name": "text"}
_MOMENTS = {"date", "timestamp", "timestamptz"}
_QUOTED = r'"((?:[^"\\]++|\\.)*+)"'
_elements = re.compile(rf'^\[[^=]*+=|{_QUOTED}|([^{{}},"]++)', re.DOTALL)
_pairs = re.compile(rf"{_QUOTED}=>(?:NULL|{_QUOTED})(?:, |\Z)", re.DOTALL)
_escaped = re.compile(r"\\(.)", re.DOTALL)
_money = re.compile(r"money\(([0-9]{1,2})\)").fullmatch


class ColumnReader:
    """Reads the values of one column, which the source sent in one type."""

    def __init__(self, declared: ColumnType, sent: str, *, is_indexed: bool, is_placing: bool) -> None:
        self._declared = declared
        is_held = _holds(declared, sent)
        is_limited = is_indexed and declared.family in ("bit", "bytea", "numeric", "text") and not declared.array
        # Uuids are bound in binary, so each must have the right form.
        is_plain = is_held and not (is_placing or is_limited or str(declared) == "uuid")
        self._convert = None if is_plain else _conversion(declared, sent, is_indexed, is_placing)
        self._shortcut = _shortcut(declared) if is_held else None

    def read(self, texts: Sequence[str | None]) -> tuple[Sequence[Any], dict[int, UnstorableError]]:
        """The values, and why some are refused, by their number. Those are null."""
        present = [text for text in texts if text is not None] if None in texts else texts
        joined = "".join(present)  # type: ignore[arg-type]
        if joined.isascii() and "\0" not in joined:
            if not self._convert:
                return texts, {}
            with contextlib.suppress(ValueError):
                if self._shortcut and (values := self._shortcut(present)):
                    each = iter(values)
                    return values if present is texts else [None if t is None else next(each) for t in texts], {}
        return self._read_each(texts)

    def _read_each(self, texts: Sequence[str | None]) -> tuple[list[Any], dict[int, UnstorableError]]:
        values: list[Any] = [None] * len(texts)
        refused = {}
        for number, sent in enumerate(texts):
            try:
                if sent is not None:
                    text = _in_unicode(sent)
                    values[number] = self._convert(text) if self._convert else text
            except UnstorableError as error:
                refused[number] = error
            except DECODING_ERRORS:
                refused[number] = wrong_type(f"it is not a {self._declared}")
        return values, refused


def _in_unicode(sent: str) -> str:
    try:
        if "\0" not in sent:
            return sent.encode("latin-1").decode()
    except UnicodeDecodeError:
        pass
    raise UnstorableError("it is not UTF-8 text")


def _holds(declared: ColumnType, sent: str) -> bool:
    """Whether the text of every value of the sent type is that of an equal value of the declared one."""
    element, is_array = sent.removesuffix("[]"), sent.endswith("[]")
    if str(declared) == "text":
        # A cast of a boolean gives another text than its own, and a snapshot casts.
        return sent != "bool" and not _money(sent)
    if declared.array != is_array:
        return False
    if element.startswith("own "):
        # An array of a domain does not say what is below that. No cast to one of these kinds cuts a value.
        return declared.kind in ("bytea", "citext", "interval", "text", *SLOT_ONLY) and not declared.precision
    try:
        parsed = ColumnType.parse(_SPELLINGS.get(element, element))
    except ValueError:
        return declared.kind == "text"
    return declared.holds(replace(parsed, array=is_array))


def _shortcut(declared: ColumnType) -> Callable[[Any], Sequence[Any] | None] | None:
    """What converts the usual keys together, or gives None. Their texts are ASCII."""
    if declared.array:
        return None
    if declared.kind in INTEGER_BITS:
        limit = 1 << INTEGER_BITS[declared.kind] - 1
        return lambda texts: numbers if max(map(abs, numbers := list(map(int, texts)))) < limit else None
    if declared.kind in ("citext", "text", "varchar"):
        longest = min(declared.precision or MAX_INDEXED_BYTES, MAX_INDEXED_BYTES)
        return lambda texts: texts if max(map(len, texts)) <= longest else None
    return plain_uuids if declared.kind == "uuid" else None


def _conversion(declared: ColumnType, sent: str, is_indexed: bool, is_placing: bool) -> Conversion:
    if declared.array != sent.endswith("[]") and (declared.array or declared.family != "text"):
        return _refusing(sent)
    if declared.array:
        return _of_each_element(_conversion(replace(declared, array=False), sent.removesuffix("[]"), False, False))
    decode = decoder_for(declared, _AS_TEXT, _MODES, indexed=is_indexed, is_placing=is_placing)
    prepare = _preparation(declared, sent)

    def convert(text: str) -> Any:
        if declared.kind in _MOMENTS and sent == declared.kind and text.endswith(" BC"):
            return text
        # The decoder takes a few texts for Debezium's marker of an unchanged value. Here they are only text.
        return text if (value := decode(prepare(text))) is Gap.UNCHANGED else value

    return convert


def _preparation(declared: ColumnType, sent: str) -> Callable[[str], str]:
    """What gives a sent text the form in which the declared type's decoder reads it."""
    if money := _money(sent):
        return lambda text: f"{Decimal(re.sub('[$,.]', '', text)).scaleb(-int(money[1])):f}"
    if sent == "bool" and declared.family in ("text", "jsonb"):
        return lambda text: {"t": "true", "f": "false"}.get(text, text)
    if sent == "own hstore" and declared.kind == "jsonb":
        return _hstore_as_json
    if declared.kind == "bytea":
        return (lambda text: text.removeprefix("\\x")) if sent == "bytea" else _refusing(sent)
    if (sent, declared.kind) == ("timetz", "time"):
        return _refusing(sent)
    return str


def _refusing(sent: str) -> Conversion:
    def refuse(_: str) -> None:
        raise wrong_type(f"the source has it as {sent.removeprefix('own ')[:70]!r}")

    return refuse


def _of_each_element(convert: Conversion) -> Conversion:
    """The conversion of an array. It keeps the dimensions and their bounds."""

    def converted(match: re.Match[str]) -> str:
        quoted, bare = match.groups()
        if quoted is None and bare in (None, "NULL"):
            return match[0]
        value = str(convert(bare or _escaped.sub(r"\1", quoted)))
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return lambda text: _elements.sub(converted, text)


def _hstore_as_json(text: str) -> str:
    pairs, at = {}, 0
    while at < len(text):
        if not (pair := _pairs.match(text, at)):
            raise ValueError("no hstore")
        pairs[_escaped.sub(r"\1", pair[1])], at = pair[2] and _escaped.sub(r"\1", pair[2]), pair.end()
    return msgspec.json.encode(pairs).decode()
