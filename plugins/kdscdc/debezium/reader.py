"""From a message to a typed event of a declared table."""

import base64
import contextlib
import functools
import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from kdscdc.debezium.encoding import FieldSchema, Modes
from kdscdc.debezium.envelope import Envelope, KafkaTombstone, RefusedError, are_sane_times, open_envelope, times_of
from kdscdc.debezium.event import Event
from kdscdc.debezium.origins import Origin
from kdscdc.debezium.places import Place, Places
from kdscdc.debezium.position import NO_DIGEST, Position, locate
from kdscdc.debezium.rows import RowDecoder, digest_of, digests_of, fields_of
from kdscdc.debezium.salvage import salvage
from kdscdc.debezium.shapes import Shape, printable
from kdscdc.debezium.source_block import SourceBlock
from kdscdc.debezium.values import DECODING_ERRORS

_NO_SCHEMA = b"null"
_NULL_BYTES = len(b"null")
_op_of, _after_of, _block_of = map(operator.attrgetter, ("op", "after", "source"))
_encoding_of = operator.attrgetter("schema", "source.connector")


class Epoch(NamedTuple):
    """Where a log started again, in microseconds since 1970."""

    since: int
    """A source time."""
    sent_since: int | None
    """An envelope time. It decides if there is one, for a restart that source time cannot tell."""


class Reader:
    """Reads the messages of one pipeline."""

    def __init__(self, places: Places, modes: Modes, epochs: Mapping[str, Sequence[Epoch]]) -> None:
        self.places = places
        self._epochs = epochs
        self._decoder = functools.lru_cache(256)(functools.partial(_row_decoder, modes))
        self.find_place = functools.lru_cache(4096)(places.find)
        self.unknown_columns: set[tuple[str, str]] = set()
        self.ended_snapshots: set[str] = set()
        """The full snapshots whose last row has been read. It may be of a table that is not declared."""

    def read(self, message: bytes) -> Event | None:
        """None if the message changes no row. Raises RefusedError if not even its key can be read."""
        try:
            opened = open_envelope(message, self.places.shapes)
            if isinstance(opened, KafkaTombstone):
                return self.read_tombstone(opened)
            place = opened and self.place_of(opened)
            return self.decode(opened, place) if opened and place else None
        except RefusedError as refusal:
            if event := self.salvage(message, refusal):
                return event
            raise

    def place_of(self, envelope: Envelope) -> Place | None:
        """None for an ignored table."""
        assert envelope.source
        self._note_snapshot_ends([envelope])
        return self.find_place(Origin.of(envelope.source))

    def decode(self, envelope: Envelope, place: Place) -> Event:
        try:
            return self._decode(envelope, place)
        except RefusedError as refusal:
            refusal.table = place.shape.name
            raise

    def decode_usual(self, envelopes: Sequence[Envelope], place: Place) -> list[Event | None]:
        """What `decode` gives for each, several times sooner. One that is at all unusual gets None instead."""
        self._note_snapshot_ends(envelopes)
        events: list[Event | None] = []
        for (schema, connector), group in itertools.groupby(envelopes, _encoding_of):
            alike = list(group)
            try:
                events += self._decode_alike(alike, place, self._decoder(place.shape, bytes(schema), connector))
            except (ValueError, RefusedError):
                events += [None] * len(alike)
        return events

    def salvage(self, message: bytes, refusal: RefusedError) -> Event | None:
        """For a refused message, an event that hides its row, which may have moved. None if no key can be read."""
        with contextlib.suppress(RefusedError):
            if (envelope := salvage(message)) and (place := self.place_of(envelope)):
                return self._hiding(envelope, place, refusal)
        return None

    def read_tombstone(self, tombstone: KafkaTombstone) -> Event | None:
        """Compaction may have removed the delete before it. None unless its key is a declared table's."""
        for place in self.places.of_topic(tombstone.topic):
            with contextlib.suppress(RefusedError, *DECODING_ERRORS):
                key = msgspec.json.decode(base64.b64decode(tombstone.key))
                schema, row = (key["schema"], key["payload"]) if key.keys() == {"schema", "payload"} else (None, key)
                as_after = msgspec.json.encode(schema and {"fields": [schema | {"field": "after"}]})
                decoder = self._decoder(place.shape, as_after, self.places.claims[place.source_database].kind)
                if len(row) == place.shape.key_size:
                    return Event(place.shape.name, place.source_database, "d", decoder.read_key(row), [], None)
        return None

    def locate_read(self, block: SourceBlock, log: str) -> Position:
        """The position of rows that were read from the source itself. Both their times are the block's."""
        return self._locate(Envelope("r", ts_us=block.ts_us), block, log, NO_DIGEST)

    def _locate(self, envelope: Envelope, block: SourceBlock, log: str, digest: int) -> Position:
        [position] = self._locate_all([envelope], [block], log, [digest])
        return position

    def _locate_all(
        self, envelopes: list[Envelope], blocks: list[SourceBlock], log: str, digests: Iterable[int]
    ) -> list[Position]:
        """Raises ValueError if any one's coordinates cannot be read."""
        source_times, envelope_times = times_of(blocks), times_of(envelopes)
        if not are_sane_times(source_times + envelope_times):
            raise RefusedError("malformed", "The event's time is out of range.")
        epochs: Iterable[int] = itertools.repeat(0)
        if log in self._epochs:
            epochs = map(functools.partial(_epoch_at, self._epochs[log]), source_times, envelope_times)
        return list(map(locate, blocks, map(_op_of, envelopes), epochs, source_times, digests, envelope_times))

    def _decode_alike(self, envelopes: list[Envelope], place: Place, decoder: RowDecoder) -> list[Event | None]:
        others = [n for n, each in enumerate(envelopes) if not each.after or each.op not in "cur" or each.damaged]
        with_rows = list(envelopes)
        for number in reversed(others):
            del with_rows[number]
        events = self._decode_rows(with_rows, place, decoder)
        for number in others:
            events.insert(number, None)
        return events

    def _decode_rows(self, envelopes: list[Envelope], place: Place, decoder: RowDecoder) -> list[Event | None]:
        table, source_database, key_size = place.shape.name, place.source_database, place.shape.key_size
        ops, rows, blocks = (list(map(part, envelopes)) for part in (_op_of, _after_of, _block_of))
        positions = self._locate_all(envelopes, blocks, place.log, digests_of(ops, rows))
        events = [
            Event(table, source_database, op, values[:key_size], values, position, block) if values else None
            for op, values, position, block in zip(ops, decoder.read_usual(rows), positions, blocks, strict=True)
        ]
        for number in [n for n, each in enumerate(envelopes) if each.op == "u" and len(each.before) > _NULL_BYTES]:
            if event := events[number]:
                _find_departure(event, positions[number], decoder, envelopes[number])
        if max(map(len, rows), default=0) > len(place.shape.columns):
            self._note_unknown(table, decoder.unknown_fields(set().union(*rows)))
        return events

    def _note_snapshot_ends(self, envelopes: Sequence[Envelope]) -> None:
        blocks = [each.source for each in envelopes if each.op == "r"]
        self.ended_snapshots.update(block.snapshot_name for block in blocks if block and block.snapshot == "last")

    def _note_unknown(self, table: str, fields: set[str]) -> None:
        self.unknown_columns.update((table, printable(name)) for name in fields)

    def _decode(self, envelope: Envelope, place: Place) -> Event:
        block, op, after = envelope.source, envelope.op, envelope.after
        assert block and op
        try:
            position = self._locate(envelope, block, place.log, digest_of(op, after))
        except ValueError:
            raise RefusedError("malformed", "The log coordinates in `source` cannot be read.") from None
        event = Event(place.shape.name, place.source_database, op, (), [], position, block)
        if op == "t":
            return event

        decoder = self._decoder(place.shape, bytes(envelope.schema), block.connector)
        # Unless the replica identity is FULL, the rest of `before` holds dummy values.
        row = fields_of(envelope.before, decoder.key_names) if op == "d" else after
        if row is None:
            raise RefusedError("malformed", f"The event has no `{'before' if op == 'd' else 'after'}` row.")
        if op == "u" and len(envelope.before) > _NULL_BYTES:
            _find_departure(event, position, decoder, envelope)
        if op == "d":
            event.key = decoder.read_key(row, envelope.damaged)
        else:
            decoder.read(event, row, envelope.damaged)
            self._note_unknown(event.table, decoder.unknown_fields(row.keys()))
        if envelope.damaged and not event.refusal:
            event.refusal = RefusedError("malformed", "The message is not UTF-8.")
        if event.refusal and event.position:
            event.position = event.position.with_partial(True)
        return event

    def _hiding(self, envelope: Envelope, place: Place, refusal: RefusedError) -> Event | None:
        block, shape = envelope.source, place.shape
        assert block
        try:
            position = self._locate(envelope, block, place.log, NO_DIGEST)
        except ValueError:
            times_only = SourceBlock(block.db, ts_ms=block.ts_ms, ts_us=block.ts_us)
            position = self._locate(envelope, times_only, place.log, NO_DIGEST)
        try:
            decoder = self._decoder(shape, bytes(envelope.schema), block.connector)
        except RefusedError:
            decoder = self._decoder(shape, _NO_SCHEMA, block.connector)
        event = Event(shape.name, place.source_database, envelope.op or "u", (), [], position, block)
        for row in filter(None, (envelope.after, fields_of(envelope.before, decoder.key_names))):
            with contextlib.suppress(RefusedError):
                if envelope.op == "u" and row is envelope.after:
                    _find_departure(event, position, decoder, envelope)
                decoder.read(event, row, damaged=True)
                event.op = "u" if event.op not in ("c", "r") else event.op
                return event.refused(refusal, frozenset([*range(shape.key_size), *shape.required]))
        return None


def _epoch_at(epochs: Sequence[Epoch], source_time: int, envelope_time: int) -> int:
    return sum(
        envelope_time >= each.sent_since if each.sent_since else (source_time or envelope_time) >= each.since
        for each in epochs
    )


@functools.lru_cache(256)
def _row_decoder(modes: Modes, shape: Shape, schema: bytes, connector: str | None) -> RowDecoder:
    try:
        parts = (msgspec.json.decode(schema, type=FieldSchema | None) or FieldSchema()).fields
        fields = {field.field: field for part in parts if part.field == "after" for field in part.fields}
        return RowDecoder(shape, fields, replace(modes, connector=connector))
    except DECODING_ERRORS:
        raise RefusedError("malformed", "The message's `schema` is not a Kafka Connect schema.") from None


def _find_departure(event: Event, position: Position, decoder: RowDecoder, envelope: Envelope) -> None:
    """With no primary key at the source, a change of the declared key is one update. Its old key must go."""
    after, old = envelope.after or {}, fields_of(envelope.before, decoder.key_names)
    if not old or all(after.get(name) == value for name, value in old.items()):
        return
    with contextlib.suppress(RefusedError, msgspec.DecodeError, UnicodeDecodeError):
        before: dict[str, Any] = msgspec.json.decode(envelope.before)
        # Under some replica identities `before` has only a few real values, and the key is a dummy such as 0.
        is_real = any(old.values()) or any(value and after.get(name) == value for name, value in before.items())
        if is_real and (key := decoder.read_key(old)) != decoder.read_key(after):
            left = msgspec.structs.replace(position, digest=digest_of("u", before), left_key=True)
            event.departure = Event(event.table, event.source_database, "d", key, [], left, event.block)
            event.position = msgspec.structs.replace(position, took_key=True)
