"""Decoding the envelopes of one table into events. This is the only decoder: one envelope is a list of one."""

import base64
import contextlib
import functools
import itertools
import operator
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from kdscdc.events.event import Event
from kdscdc.events.places import Place
from kdscdc.events.position import NO_DIGEST, Epoch, Position, epoch_at
from kdscdc.events.refusals import KeylessChange, RefusedError, printable
from kdscdc.events.shapes import Shape
from kdscdc.formats.debezium.envelope import Envelope, KafkaTombstone, are_sane_times, times_of
from kdscdc.formats.debezium.rows import RowDecoder, fields_of
from kdscdc.formats.debezium.source_block import SourceBlock, coordinates_as_json, locate
from kdscdc.formats.debezium.values.decoders import DECODING_ERRORS
from kdscdc.formats.debezium.values.encoding import FieldSchema, Modes

_NO_SCHEMA = b"null"
_NULL_BYTES = len(b"null")
_op_of, _after_of, _block_of = map(operator.attrgetter, ("op", "after", "source"))
_encoding_of = operator.attrgetter("schema", "source.connector", "damaged")
_encode = msgspec.json.Encoder().encode


class ChangeDecoder:
    """Decodes the envelopes of one pipeline."""

    def __init__(
        self, modes: Modes, epochs: Mapping[str, Sequence[Epoch]], unknown_columns: set[tuple[str, str]]
    ) -> None:
        """The decoder adds to `unknown_columns` each table and column that it meets, and that is not declared."""
        self._modes, self._epochs, self._unknown_columns = modes, epochs, unknown_columns

    def events(self, envelopes: Sequence[Envelope], place: Place) -> list[Event]:
        """An event for each envelope. Raises RefusedError if the key or the position of any one cannot be read."""
        events: list[Event] = []
        for (schema, connector, damaged), alike in itertools.groupby(envelopes, _encoding_of):
            decoder = _row_decoder(self._modes, place.shape, bytes(schema), connector)
            events += self._events(list(alike), place, decoder, damaged)
        return events

    def hiding_event(self, salvaged: Envelope, place: Place, refusal: RefusedError) -> Event | None:
        """For a refused message, an event that hides its row, which may have moved. None if no key can be read.

        The refusal learns the message's position, if that can be read.
        """
        block, shape = salvaged.source, place.shape
        assert block
        try:
            position = self._position_of(salvaged, block, place.log)
            refusal.change = KeylessChange(place.source_database, position, salvaged.op == "d")
        except RefusedError:
            times_only = SourceBlock(block.db, ts_ms=block.ts_ms, ts_us=block.ts_us)
            position = self._position_of(salvaged, times_only, place.log)
        try:
            decoder = _row_decoder(self._modes, shape, bytes(salvaged.schema), block.connector)
        except RefusedError:
            decoder = _row_decoder(self._modes, shape, _NO_SCHEMA, block.connector)
        for row in filter(None, (salvaged.after, fields_of(salvaged.before, decoder.key_names))):
            with contextlib.suppress(RefusedError):
                [values], _ = decoder.read([row], damaged=True)
                op = salvaged.op if salvaged.op in ("c", "r") else "u"
                [event] = _events_at(place, [op], [values], [position], [block])
                if salvaged.op == "u" and row is salvaged.after:
                    _note_departure(event, decoder, salvaged)
                return event.hiding(refusal, shape.placing)
        return None

    def tombstone_event(self, tombstone: KafkaTombstone, place: Place, connector: str | None) -> Event | None:
        """The delete that a tombstone stands for. None unless its key is one of this table's."""
        with contextlib.suppress(RefusedError, *DECODING_ERRORS):
            key = msgspec.json.decode(base64.b64decode(tombstone.key))
            schema, row = (key["schema"], key["payload"]) if key.keys() == {"schema", "payload"} else (None, key)
            as_after = msgspec.json.encode(schema and {"fields": [schema | {"field": "after"}]})
            if len(row) == place.shape.key_size:
                [found] = _row_decoder(self._modes, place.shape, as_after, connector).read_keys([row])
                return Event(place.shape.name, place.source_database, "d", found, (), None)
        return None

    def _position_of(self, envelope: Envelope, block: SourceBlock, log: str) -> Position:
        """The position of an event whose content is not known."""
        [position] = self._positions([envelope], [block], log, [NO_DIGEST])
        return position

    def _positions(
        self, envelopes: list[Envelope], blocks: list[SourceBlock], log: str, digests: Iterable[int]
    ) -> list[Position]:
        source_times, envelope_times = times_of(blocks), times_of(envelopes)
        if not are_sane_times(source_times + envelope_times):
            raise RefusedError("malformed", "The event's time is out of range.")
        epochs: Iterable[int] = itertools.repeat(0)
        if log in self._epochs:
            epochs = map(functools.partial(epoch_at, self._epochs[log]), source_times, envelope_times)
        try:
            return list(map(locate, blocks, map(_op_of, envelopes), epochs, source_times, digests, envelope_times))
        except ValueError:
            raise RefusedError("malformed", "The log coordinates in `source` cannot be read.") from None

    def _events(self, envelopes: list[Envelope], place: Place, decoder: RowDecoder, damaged: bool) -> list[Event]:
        ops, afters, blocks = (list(map(part, envelopes)) for part in (_op_of, _after_of, _block_of))
        positions = self._positions(envelopes, blocks, place.log, _digests(ops, afters))
        with_row = [number for number, op in enumerate(ops) if op in "cur"]
        rows = _present([afters[number] for number in with_row], "after")
        values, flaws = decoder.read(rows, damaged)
        if max(map(len, rows), default=0) > len(place.shape.columns) or flaws:
            self._unknown_columns.update((place.shape.name, printable(name)) for name in decoder.unknown_fields(rows))
        if len(with_row) < len(envelopes):
            by_number = dict(zip(with_row, values, strict=True))
            values = [by_number.get(number, ()) for number in range(len(envelopes))]
        events = _events_at(place, ops, values, positions, blocks)
        if deletes := [number for number, op in enumerate(ops) if op == "d"]:
            # Unless the replica identity is FULL, the rest of `before` holds dummy values.
            befores = _present([fields_of(envelopes[n].before, decoder.key_names) for n in deletes], "before")
            for number, key in zip(deletes, decoder.read_keys(befores, damaged), strict=True):
                events[number].key = key
        for event, envelope in zip(events, envelopes, strict=True):
            if len(envelope.before) > _NULL_BYTES and event.op == "u":
                _note_departure(event, decoder, envelope)
        for number, found in flaws.items():
            events[with_row[number]] = events[with_row[number]].with_flaws(
                found.gaps, found.refusals, place.shape.placing
            )
        return [_of_damaged_message(event) for event in events] if damaged else events


def _digests(ops: Iterable[str], rows: Iterable[object]) -> Iterable[int]:
    """Each event's digest. A delete has no row, and so gets `DELETE_DIGEST`."""
    return map(zlib.crc32, map(_encode, zip(ops, rows, strict=True)))


def _present(rows: list[Any], part: str) -> list[Any]:
    if None in rows:
        raise RefusedError("malformed", f"The event has no `{part}` row.")
    return rows


def _events_at(
    place: Place, ops: list[str], rows: list[tuple[Any, ...]], positions: list[Position], blocks: list[SourceBlock]
) -> list[Event]:
    table, database, key_size = place.shape.name, place.source_database, place.shape.key_size
    return [
        Event(
            table,
            database,
            op,
            values[:key_size],
            values,
            position,
            coordinates_as_json(block),
            0,
            block.server_id or None,
            block.full_snapshot if op == "r" else None,
        )
        for op, values, position, block in zip(ops, rows, positions, blocks, strict=True)
    ]


def _of_damaged_message(event: Event) -> Event:
    """The event of a message with text that was not Unicode. Nothing of its row is sure."""
    if event.op == "t":
        return event
    event = event.without(set(), RefusedError("malformed", "The message is not UTF-8."))
    event.hides = True
    return event


@functools.lru_cache(256)
def _row_decoder(modes: Modes, shape: Shape, schema: bytes, connector: str | None) -> RowDecoder:
    try:
        parts = (msgspec.json.decode(schema, type=FieldSchema | None) or FieldSchema()).fields
        fields = {field.field: field for part in parts if part.field == "after" for field in part.fields}
        return RowDecoder(shape, fields, replace(modes, connector=connector))
    except DECODING_ERRORS:
        raise RefusedError("malformed", "The message's `schema` is not a Kafka Connect schema.") from None


def _note_departure(event: Event, decoder: RowDecoder, envelope: Envelope) -> None:
    """Give an update that changed the declared key the delete of its old one.

    With no primary key at the source, such a change is one update.
    """
    after, old, position = envelope.after or {}, fields_of(envelope.before, decoder.key_names), event.position
    if not (old and position) or all(after.get(name) == value for name, value in old.items()):
        return
    with contextlib.suppress(RefusedError, msgspec.DecodeError, UnicodeDecodeError):
        before: dict[str, Any] = msgspec.json.decode(envelope.before)
        # Under some replica identities `before` has only a few real values, and the key is a dummy such as 0.
        is_real = any(old.values()) or any(value and after.get(name) == value for name, value in before.items())
        if is_real and (key := decoder.read_keys([old])[0]) != event.key:
            [digest] = _digests(["u"], [before])
            left = msgspec.structs.replace(position, digest=digest, left_key=True)
            event.departure = msgspec.structs.replace(event, op="d", key=key, values=(), position=left)
            event.position = msgspec.structs.replace(position, took_key=True)
