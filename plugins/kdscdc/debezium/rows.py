"""From the `after` or `before` of an envelope to the declared columns' values."""

import operator
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from kdscdc.debezium.columns import ColumnDecoder
from kdscdc.debezium.encoding import FieldSchema, Gap, Modes, UnstorableError, WrongModeError, wrong_type
from kdscdc.debezium.envelope import RefusedError
from kdscdc.debezium.event import Event, Key
from kdscdc.debezium.shapes import Shape
from kdscdc.debezium.values import DECODING_ERRORS, decoder_for

_UNCHANGED = Gap.UNCHANGED
_encode = msgspec.json.Encoder().encode
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def digest_of(op: str, row: object) -> int:
    [digest] = digests_of([op], [row])
    return digest


def digests_of(ops: Iterable[str], rows: Iterable[object]) -> Iterable[int]:
    return map(zlib.crc32, map(_encode, zip(ops, rows, strict=True)))


def fields_of(raw: bytes | msgspec.Raw, names: list[str]) -> dict[str, Any] | None:
    """Some fields of a JSON object. The others stay undecoded, so that nothing in them can get in the way."""
    try:
        fields = _fields(raw)
        return {name: msgspec.json.decode(fields[name]) for name in names if name in fields}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


class RowDecoder:
    """For one table, under one schema."""

    def __init__(self, shape: Shape, fields: Mapping[str, FieldSchema], modes: Modes) -> None:
        self.shape = shape
        self.key_names = [name for column in shape.key for name in shape.names_of(column)]
        self._by_name = {
            name: decoder_for(kind, fields.get(name), modes, indexed=column in shape.indexed)
            for column, kind in shape.columns.items()
            for name in shape.names_of(column)
        }
        self._columns = {
            column: ColumnDecoder(kind, fields.get(column), self._by_name[column], column in shape.indexed)
            for column, kind in shape.columns.items()
        }

    def read_usual(self, rows: Sequence[Mapping[str, Any]]) -> list[tuple[Any, ...] | None]:
        """Many rows, a column at a time. It gives None for one that has a gap or a flaw, which `read` must explain."""
        shape, unusual, columns = self.shape, set[int](), []
        for index, (column, decoder) in enumerate(self._columns.items()):
            try:
                sent = list(map(operator.itemgetter(column), rows))
            except KeyError:
                sent = [row.get(column) for row in rows]
                unusual.update(number for number, row in enumerate(rows) if column not in row)
            columns.append(decoder.decode(sent, unusual, required=index < shape.key_size or index in shape.required))
        found: list[tuple[Any, ...] | None] = list(zip(*columns, strict=True))
        for number in unusual:
            found[number] = None
        return found

    def read(self, event: Event, row: Mapping[str, Any], damaged: bool) -> None:
        """Any row. Raises RefusedError if its key cannot be read."""
        shape = self.shape
        event.key = self.read_key(row, damaged)
        values = [*event.key]
        gaps: dict[int, Gap] = {}
        for index, column in list(enumerate(shape.columns))[shape.key_size :]:
            try:
                value = self._value(column, row, damaged, required=index in shape.required)
            except RefusedError as refusal:
                event.refusal, value = event.refusal or refusal.with_traceback(None), Gap.UNKNOWN
            if type(value) is Gap:
                # A new key has no older value to keep.
                gaps[index], value = Gap.UNKNOWN if value is _UNCHANGED and event.starts_a_key else value, None
            values.append(value)
        event.values, event.gaps = values, gaps

    def read_key(self, row: Mapping[str, Any], damaged: bool = False) -> Key:
        return tuple(self._value(column, row, damaged, required=True) for column in self.shape.key)

    def unknown_fields(self, fields: Iterable[str]) -> set[str]:
        return set(fields) - self._by_name.keys()

    def _value(self, column: str, row: Mapping[str, Any], damaged: bool, required: bool) -> Any:
        name = next((name for name in self.shape.names_of(column) if name in row), None)
        try:
            value = Gap.ABSENT if name is None else row[name]
            if damaged and type(value) is str and "\ufffd" in value:
                raise UnstorableError("it is not UTF-8")
            if name is not None and value is not None:
                value = self._by_name[name](value)
            if required and (value is None or type(value) is Gap):
                raise UnstorableError("it is null or missing, and the row needs it for its key or its tenant")
        except DECODING_ERRORS as error:
            why = (
                error if isinstance(error, UnstorableError) else wrong_type(f"it is not a {self.shape.columns[column]}")
            )
            detail = f"Column {self.shape.name}.{column} cannot be stored: {why}."
            raise RefusedError("unsupported" if isinstance(error, WrongModeError) else "malformed", detail) from None
        return value
