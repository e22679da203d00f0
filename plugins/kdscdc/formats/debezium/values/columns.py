"""Decoding a column of many rows at once. It gives what the column's decoder gives for each value, only sooner."""

import contextlib
import functools
from collections.abc import Callable
from datetime import datetime
from types import NoneType
from typing import Any

from kdscdc.events.event import Gap
from kdscdc.events.types import ColumnType
from kdscdc.formats.debezium.values.conversions import needs_no_conversion
from kdscdc.formats.debezium.values.decoders import DECODING_ERRORS
from kdscdc.formats.debezium.values.encoding import Decoder, FieldSchema
from kdscdc.formats.debezium.values.placeholders import TEXT_PLACEHOLDERS

Shortcut = Callable[[list[str]], list[Any] | None]
"""Decodes texts together, if all have the usual form."""

_FLAWED = Gap.UNKNOWN
_HEX_AS_ZERO = bytes.maketrans(b"123456789abcdef", b"0" * 15)
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_UUID = b"00000000-0000-0000-0000-000000000000,"
_MOMENTS = {b"0000-00-00T00:00:00Z", b"0000-00-00T00:00:00.000Z", b"0000-00-00T00:00:00.000000Z"}
_PLACEHOLDERS = frozenset(TEXT_PLACEHOLDERS)
_EQUAL_ONLY_IF_SAME = ({str}, {int}, {bool})
"""Unlike 1 and true, or 0.0 and -0.0."""


def plain_uuids(texts: list[str]) -> list[str] | None:
    return texts if f"{','.join(texts)},".encode().translate(_HEX_AS_ZERO) == _UUID * len(texts) else None


def _texts(texts: list[str]) -> list[str] | None:
    return texts if "\0" not in "".join(texts) and _PLACEHOLDERS.isdisjoint(texts) else None


def _moments(texts: list[str]) -> list[datetime] | None:
    if set(",".join(texts).encode().translate(_DIGITS_AS_ZERO).split(b",")) <= _MOMENTS:
        with contextlib.suppress(ValueError):
            return list(map(datetime.fromisoformat, texts))
    return None


def _shortcut(column: ColumnType, schema: FieldSchema | None, indexed: bool) -> Shortcut | None:
    if column.array or (schema and not needs_no_conversion(column, schema)):
        return None
    if column.kind == "text" and not indexed:
        return _texts
    return plain_uuids if column.kind == "uuid" else _moments if column.kind == "timestamptz" else None


class ColumnDecoder:
    def __init__(self, column: ColumnType, schema: FieldSchema | None, decoder: Decoder, indexed: bool) -> None:
        self._decoder = decoder
        self._shortcut = _shortcut(column, schema, indexed)
        is_small = column.family in ("boolean", "date", "integer", "numeric") and not column.array
        self._repeated = functools.lru_cache(4096, typed=True)(self._attempt) if is_small else self._attempt

    def decode(self, sent: list[Any], unusual: set[int], required: bool) -> list[Any]:
        """Decode a column. The places of the values that are gaps, or cannot be stored, are added to `unusual`."""
        types = set(map(type, sent))
        has_nulls, types = NoneType in types, types - {NoneType}
        if has_nulls and required:
            unusual.update(number for number, value in enumerate(sent) if value is None)
        if self._shortcut and types == {str}:
            texts = [text for text in sent if text is not None] if has_nulls else sent
            if (decoded := self._shortcut(texts)) is texts:
                return sent
            if decoded is not None:
                return _with_nulls(decoded, sent) if has_nulls else decoded
        if not types or types in _EQUAL_ONLY_IF_SAME:
            # Flags, counts and prices repeat, so each is decoded once.
            distinct = {value: self._repeated(value) for value in set(sent)}
            values, outcomes = list(map(distinct.__getitem__, sent)), list(distinct.values())
        else:
            values = outcomes = list(map(self._attempt, sent))
        if Gap in map(type, outcomes):
            unusual.update(number for number, value in enumerate(values) if type(value) is Gap)
        return values

    def _attempt(self, value: Any) -> Any:
        try:
            return None if value is None else self._decoder(value)
        except DECODING_ERRORS:
            return _FLAWED


def _with_nulls(decoded: list[Any], sent: list[Any]) -> list[Any]:
    values = iter(decoded)
    return [None if each is None else next(values) for each in sent]
