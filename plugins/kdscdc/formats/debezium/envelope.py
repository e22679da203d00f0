"""From a message to a change envelope, or to the reason why it is none."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Sequence, Set
from typing import Any

import msgspec

from kdscdc.events.position import LATEST_TIME
from kdscdc.events.refusals import RefusedError, printable
from kdscdc.events.shapes import Shape
from kdscdc.formats.debezium.mending import mend
from kdscdc.formats.debezium.source_block import SourceBlock

MAX_MESSAGE_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100

_ABSENT = msgspec.Raw(b"null")
_OPERATIONS = frozenset("crudt")
_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class Envelope(msgspec.Struct, gc=False):
    op: str = ""
    source: SourceBlock | None = None
    before: msgspec.Raw = _ABSENT
    after: dict[str, Any] | None = None
    ts_ms: int | None = None
    ts_us: int | None = None
    schema: msgspec.Raw = _ABSENT
    payload: "Envelope | None" = None
    damaged: bool = msgspec.field(default=False, name="__kdscdc_damaged")
    """Whether some text was not Unicode, and now holds U+FFFD."""


class KafkaTombstone(msgspec.Struct):
    """What the Kafka transport lands for a record that has a key and no value."""

    topic: str
    key: str
    """In base64."""


_decode = msgspec.json.Decoder(Envelope).decode


def times_of(timed: Iterable[Envelope | SourceBlock]) -> list[int]:
    """The time of each in microseconds since 1970, or 0 for one that has none."""
    return [each.ts_us or (each.ts_ms or 0) * 1000 for each in timed]


def are_sane_times(times: Sequence[int]) -> bool:
    return not times or (min(times) >= 0 and max(times) <= LATEST_TIME)


def open_envelope(message: bytes, shapes: Sequence[Shape]) -> Envelope | KafkaTombstone | None:
    """The envelope of a row change or a truncate, or None for a message that changes no row."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise RefusedError("unsupported", f"The message is larger than {MAX_MESSAGE_BYTES >> 20} MiB.")
    if _is_too_deep(message):
        raise RefusedError("unsupported", f"The message is nested more than {MAX_DEPTH} deep.")
    problem = "It has no `source` with a `db` and a `table`, or no known `op`."
    try:
        envelope = _decode(message)
    except msgspec.ValidationError as error:
        problem = f"{error}."
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    else:
        envelope = _with_its_schema(envelope)
        if envelope.op in _OPERATIONS and envelope.source and envelope.source.table:
            return envelope
    return _open_other(message, problem, shapes)


def _with_its_schema(envelope: Envelope) -> Envelope:
    if envelope.payload:
        envelope.payload.schema = envelope.schema
    return envelope.payload or envelope


def _is_too_deep(message: bytes) -> bool:
    # Few messages have that many brackets at all. `count` would look at a byte at a time, and take twice as long.
    if len(message) - len(message.replace(b"{", b"").replace(b"[", b"")) <= MAX_DEPTH:
        return False
    brackets = _STRINGS.sub(b"", message).translate(None, _NOT_BRACKETS)
    return any(depth > MAX_DEPTH for depth in itertools.accumulate(1 if b in b"[{" else -1 for b in brackets))


def _is_bare_row(names: Set[str], shapes: Sequence[Shape]) -> bool:
    return any(2 * len(names & shape.columns.keys()) > len(shape.columns) for shape in shapes)


def _open_other(message: bytes, problem: str, shapes: Sequence[Shape]) -> Envelope | KafkaTombstone | None:
    if not message.strip():
        return None
    if message[0] == 0:
        raise RefusedError("unsupported", "The message looks like Avro or Protobuf: set value.converter to JSON.")
    try:
        content = msgspec.json.decode(message)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        mended, damaged = mend(message) or (message, False)
        with contextlib.suppress(RefusedError):
            if mended != message and isinstance(envelope := open_envelope(mended, shapes), Envelope):
                envelope.damaged |= damaged
                return envelope
        raise RefusedError("malformed", f"The message is not JSON in UTF-8 ({error}).") from None
    match content:
        case {"Type": "Notification", "Message": str(wrapped)}:
            return open_envelope(wrapped.encode(), shapes)
        case {"kafka_tombstone": {"topic": str(topic), "key": str(key)}}:
            return KafkaTombstone(topic, key)
        case {"kdscdc_withheld": {"bytes": int(size), "cause": str(cause)}}:
            raise RefusedError("withheld", f"Its {size:,} bytes may hold an excluded column. {printable(cause)}")
        case {"schema": _, "payload": payload}:
            content = payload
    match content:
        case None | {"op": "m"} | {"status": "BEGIN" | "END", "id": _} | {"aggregate_type": _, "additional_data": _}:
            return None
        case {"source": _, "ddl": _} | {"source": _, "tableChanges": _}:
            return None
        case {"ts_ms": _} if content.keys() <= {"ts_ms", "ts_us", "ts_ns"}:
            return None
        case [str(), {"s3BucketName": _}] | {"s3BucketName": _}:
            raise RefusedError(
                "unsupported",
                "The message is a pointer to S3: turn off payload offloading (payloadSupportEnabled) in the sender, "
                "and leave large columns out with the connector's column.exclude.list.",
            )
        case {"specversion": _}:
            raise RefusedError("unsupported", "The message is a CloudEvent: set value.converter to JSON.")
        case dict() if content.keys() & {"__op", "__deleted", "__table"} or _is_bare_row(content.keys(), shapes):
            raise RefusedError(
                "unsupported",
                "The message is a flattened row: remove ExtractNewRecordState from the connector's transforms.",
            )
    raise RefusedError("malformed", f"The message is not a Debezium change event. {problem}")
