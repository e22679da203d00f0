"""Decoding the rows of envelopes into the declared columns' values, a column at a time."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from kdscdc.events.event import Gap, Key
from kdscdc.events.refusals import RefusedError
from kdscdc.events.shapes import Shape
from kdscdc.formats.debezium.values.columns import ColumnDecoder
from kdscdc.formats.debezium.values.decoders import DECODING_ERRORS, decoder_for
from kdscdc.formats.debezium.values.encoding import FieldSchema, Modes, UnstorableError, wrong_type

SentRow = Mapping[str, Any]
"""The `after` or `before` of an envelope."""
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def fields_of(raw: bytes | msgspec.Raw, names: list[str]) -> dict[str, Any] | None:
    """Some fields of a JSON object. The others stay undecoded, so that nothing in them can get in the way."""
    try:
        fields = _fields(raw)
        return {name: msgspec.json.decode(fields[name]) for name in names if name in fields}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


@dataclass
class Flaws:
    """The columns of one row that have no value, by their place."""

    gaps: dict[int, Gap] = field(default_factory=dict)
    refusals: dict[int, RefusedError] = field(default_factory=dict)


class RowDecoder:
    """Decodes the rows of one table that were sent under one schema."""

    def __init__(self, shape: Shape, fields: Mapping[str, FieldSchema], modes: Modes) -> None:
        self.key_names = [name for column in shape.key for name in shape.names_of(column)]
        self._columns = [_SentColumn(shape, column, fields, modes) for column in shape.columns]
        self._key_columns = self._columns[: shape.key_size]

    def read(self, rows: Sequence[SentRow], damaged: bool = False) -> tuple[list[tuple[Any, ...]], dict[int, Flaws]]:
        """Each row's values, and the flaws of some by the row's number. Raises RefusedError for a flawed key."""
        return self._read(self._columns, rows, damaged)

    def read_keys(self, rows: Sequence[SentRow], damaged: bool = False) -> list[Key]:
        keys, _ = self._read(self._key_columns, rows, damaged)
        return keys

    def unknown_fields(self, rows: Iterable[SentRow]) -> set[str]:
        return set().union(*rows).difference(*(column.names for column in self._columns))

    def _read(
        self, columns: Sequence["_SentColumn"], rows: Sequence[SentRow], damaged: bool
    ) -> tuple[list[tuple[Any, ...]], dict[int, Flaws]]:
        decoded, flaws = [], defaultdict[int, Flaws](Flaws)
        for index, column in enumerate(columns):
            values, lacking = column.read(rows, damaged)
            decoded.append(values)
            for number, why in lacking.items():
                if isinstance(why, Gap):
                    flaws[number].gaps[index] = why
                elif index < len(self._key_columns):
                    raise why
                else:
                    flaws[number].refusals[index] = why
        return list(zip(*decoded, strict=True)), flaws


class _SentColumn:
    def __init__(self, shape: Shape, column: str, fields: Mapping[str, FieldSchema], modes: Modes) -> None:
        self.names = shape.names_of(column)
        self._title, self._type = f"{shape.name}.{column}", shape.columns[column]
        self._is_required = list(shape.columns).index(column) in shape.placing
        self._refuses_null, self._why_needed = (
            self._is_required and column not in shape.nullable,
            shape.why_needed(column),
        )
        schema, indexed = next((fields[name] for name in self.names if name in fields), None), column in shape.indexed
        self._decode_one = decoder_for(self._type, schema, modes, indexed=indexed, is_placing=self._is_required)
        self._decoder = ColumnDecoder(self._type, schema, self._decode_one, indexed)

    def read(self, rows: Sequence[SentRow], damaged: bool) -> tuple[list[Any], dict[int, Gap | RefusedError]]:
        """The column's value in each row.

        Where a row has none, that is null, and the cause is given by the row's number.
        """
        unusual = set[int]()
        try:
            sent = list(map(operator.itemgetter(self.names[0]), rows))
        except KeyError:
            sent = [next((row[name] for name in self.names if name in row), None) for row in rows]
            unusual.update(number for number, row in enumerate(rows) if row.keys().isdisjoint(self.names))
        if damaged:
            unusual.update(number for number, value in enumerate(sent) if _is_damaged(value))
        values, lacking = self._decoder.decode(sent, unusual, self._refuses_null), {}
        for number in unusual:
            lacking[number] = self._why_lacking(sent[number], damaged)
            values[number] = None
        return values, lacking

    def _why_lacking(self, sent: Any, damaged: bool) -> Gap | RefusedError:
        try:
            if damaged and _is_damaged(sent):
                raise UnstorableError("it is not UTF-8")
            gap: Gap = Gap.ABSENT if sent is None else self._decode_one(sent)
            if self._is_required:
                raise UnstorableError(self._why_needed)
        except DECODING_ERRORS as error:
            why = error if isinstance(error, UnstorableError) else wrong_type(f"it is not a {self._type}")
            return RefusedError(why.reason, f"Column {self._title} cannot be stored: {why}.")
        return gap


def _is_damaged(sent: Any) -> bool:
    return type(sent) is str and "\ufffd" in sent
