"""Taking excluded columns out of messages. Every other value keeps the very bytes that it came in."""

import base64
import contextlib
import functools
import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import msgspec

from kdscdc.events.places import Origin
from kdscdc.events.refusals import RefusedError
from kdscdc.events.shapes import Shape
from kdscdc.formats.debezium.envelope import open_envelope
from kdscdc.formats.excluded import WITHHELD, Excluded, withheld

Members = dict[str, msgspec.Raw]
"""A JSON object, with its values as they were written."""

_NULL = msgspec.Raw(b"null")
_NO_FIELDS = msgspec.Raw(b"[]")
_IMAGES = ("before", "after")
_ENVELOPE_FIELDS = {*_IMAGES, "source", "op", "transaction", "ts_ms", "ts_us", "ts_ns"}
_HAS_SHORT_ESCAPE = re.compile(r'["\\/\x00-\x1f]')
_OBJECT_START = re.compile(rb'\s*\{\s*["}]')
_PUNCTUATION = re.compile(r"[ \t\r\n]*([{}:,])[ \t\r\n]*")
_NOT_PARSED = (msgspec.DecodeError, ValueError, RecursionError)

_encode = msgspec.json.Encoder().encode
_strict_members = msgspec.json.Decoder(Members).decode
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode
_lenient_value = json.JSONDecoder(parse_int=str).raw_decode


class _SentSource(msgspec.Struct, frozen=True, gc=False):
    table: str
    db: str = ""
    schema: str | None = None
    connector: str | None = None
    query: str | None = None
    """MySQL's connector can send the statement that made the change, with its values."""


class _SkimmedSource(msgspec.Struct, gc=False):
    source: _SentSource | None = None
    payload: "_SkimmedSource | None" = None
    Message: None = None
    """One that has this wraps another, and is no plain change."""


_skim = msgspec.json.Decoder(_SkimmedSource).decode
_source = msgspec.json.Decoder(_SentSource).decode


class ColumnNames:
    """Some columns' names, with a quick test of whether a text may have one of them, however JSON spells it."""

    def __init__(self, names: Iterable[str]) -> None:
        self.all = frozenset(names)
        signs = {max(_HAS_SHORT_ESCAPE.split(name), key=len).encode() for name in self.all}
        self._signs = [*signs, b"\\u"] if signs else []

    def may_be_in(self, text: bytes) -> bool:
        return any(map(text.__contains__, self._signs))


class Stripper:
    """Strips the messages of one pipeline."""

    def __init__(
        self, shapes: Sequence[Shape], ignored_tables: Sequence[str], excluded: Mapping[str, Collection[str]]
    ) -> None:
        """`excluded` is by declared table."""
        self._shapes, self._excluded = shapes, Excluded(shapes, ignored_tables, excluded)
        self._of_any_table = ColumnNames(self._excluded.of_any_table)
        self._names_for = functools.lru_cache(4096)(self._find_names)

    def strip(self, message: bytes) -> bytes:
        """The message without excluded columns. If they cannot be taken out, a note of its size and digest."""
        try:
            skimmed = _skim(message)
        except _NOT_PARSED:
            return self._strip_any(message)
        source = (skimmed.payload or skimmed).source
        if source and source.query is None and not self._names_for(source).may_be_in(message):
            return message
        return self._strip_any(message)

    def _find_names(self, source: _SentSource) -> ColumnNames:
        return ColumnNames(self._excluded.of(Origin(source.db, source.table, source.schema, source.connector)))

    def _strip_any(self, message: bytes) -> bytes:
        try:
            return self._strip_object(message)
        except _NOT_PARSED:
            return self._withhold(message) if self._may_hold_a_value(message) else message

    def _strip_object(self, message: bytes) -> bytes:
        """Strip a change, a change in SNS's wrapping, or a Kafka tombstone. Anything else raises one of _NOT_PARSED."""
        outer = _members(message)
        if _text(outer, "Type") == "Notification" and "Message" in outer:
            wrapped = _text(outer, "Message").encode()
            inner = self.strip(wrapped)
            if inner.startswith(WITHHELD):
                return inner
            edits = {} if inner == wrapped else {"Message": _encode(inner.decode())}
        elif "kafka_tombstone" in outer:
            edits = {"kafka_tombstone": self._strip_tombstone(bytes(outer["kafka_tombstone"]))}
        elif outer.get("payload", _NULL) != _NULL:
            payload = bytes(outer["payload"])
            names, stripped = self._strip_change(payload, _members(payload))
            edits = {"payload": stripped}
            if outer.get("schema", _NULL) != _NULL and names.may_be_in(schema := bytes(outer["schema"])):
                edits["schema"] = _with_fields(schema, functools.partial(_strip_image_schema, names))
        else:
            return self._strip_change(message, outer)[1]
        return _edited(message, outer, edits)

    def _strip_change(self, text: bytes, change: Members) -> tuple[ColumnNames, bytes]:
        if change.keys().isdisjoint(("op", *_IMAGES)):
            raise ValueError("no change of a row")
        block, edits = bytes(change.get("source", _NULL)), dict[str, bytes | None]()
        source = _members(block)
        try:
            names = self._names_for(msgspec.structs.replace(_source(block), query=None))
        except _NOT_PARSED:
            names = self._names_for(_SentSource(_text(source, "table")))
        if "query" in source:
            edits["source"] = _edited(block, source, {"query": b"null"})
        for field, raw in change.items():
            if field in _IMAGES and raw != _NULL and names.may_be_in(image := bytes(raw)):
                edits[field] = _edited(image, _members(image), dict.fromkeys(names.all))
            elif field not in _ENVELOPE_FIELDS and (field in names.all or names.may_be_in(bytes(raw))):
                edits[field] = None
        return names, _edited(text, change, edits)

    def _strip_tombstone(self, text: bytes) -> bytes:
        """Empty a tombstone's key if it has an excluded column. That is no declared key, and so deletes nothing."""
        tombstone = _members(text)
        topic, encoded = _text(tombstone, "topic"), _text(tombstone, "key")
        shapes = (
            shape
            for shape in self._shapes
            if any(topic.endswith(f".{each.table}") for each in (shape.source, *shape.former_sources))
        )
        declared = {name for shape in shapes for column in shape.key for name in shape.names_of(column)}
        with contextlib.suppress(*_NOT_PARSED):
            key = _members(base64.b64decode(encoded))
            key = _members(bytes(key["payload"])) if key.keys() == {"schema", "payload"} else key
            if (self._of_any_table.all - declared).isdisjoint(key):
                return text
        return _edited(text, tombstone, {"key": b'""'})

    def _may_hold_a_value(self, message: bytes) -> bool:
        """Whether a message that cannot be parsed may hold an excluded value.

        In JSON a value follows its name, so a message that is only cut short holds none without that.

        A schema's default comes before the name, though, and a statement needs none.
        """
        if not _OBJECT_START.match(message):
            return bool(message.strip())
        return self._of_any_table.may_be_in(message) or b'"default' in message or b'"query' in message

    def _withhold(self, message: bytes) -> bytes:
        if message.startswith(WITHHELD):
            return message
        cause = "It is nested too deep, or is not quite JSON."
        try:
            if not open_envelope(message, self._shapes):
                # It changes no row, so nothing needs it.
                return b""
        except RefusedError as refusal:
            cause = refusal.detail
        return withheld(message, cause)


def _strip_image_schema(names: ColumnNames, field: str, schema: bytes) -> bytes:
    if field not in _IMAGES:
        return schema
    return _with_fields(schema, lambda column, own: None if column in names.all else own)


def _with_fields(schema: bytes, edit: Callable[[str, bytes], bytes | None]) -> bytes:
    """A struct's schema, in which `edit` has had each field's name and schema. None removes the field."""
    struct = _members(schema)
    old = list(map(bytes, _elements(struct.get("fields", _NO_FIELDS))))
    new = [edit(_text(_members(each), "field"), each) for each in old]
    return schema if new == old else _edited(schema, struct, {"fields": b"[%s]" % b",".join(filter(None, new))})


def _edited(text: bytes, members: Members, edits: Mapping[str, bytes | None]) -> bytes:
    """The object with these values, less the members that have None. It is the same text if nothing changes."""
    edited = dict(members)
    for name in edits.keys() & members.keys():
        if (value := edits[name]) is None:
            del edited[name]
        else:
            edited[name] = msgspec.Raw(value)
    return text if edited == members else _encode(edited)


def _text(members: Members, name: str) -> str:
    """A member's value if it is a string, and otherwise empty."""
    value = msgspec.json.decode(members.get(name, _NULL))
    return value if isinstance(value, str) else ""


def _members(text: bytes) -> Members:
    try:
        return _strict_members(text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _lenient_members(text.decode(errors="surrogateescape"))


def _lenient_members(text: str) -> Members:
    """The members of an object with NaN or broken text in it, which staging still reads."""
    members, place = Members(), 0

    def passes(expected: str) -> str:
        nonlocal place
        if not ((found := _PUNCTUATION.match(text, place)) and found[1] in expected):
            raise ValueError("no JSON object")
        place = found.end()
        return found[1]

    last = passes("{")
    while last != "}":
        name, place = _lenient_value(text, place)
        passes(":")
        start, (_, place) = place, _lenient_value(text, place)
        members[str(name)] = msgspec.Raw(text[start:place].encode(errors="surrogateescape"))
        last = passes(",}")
    if place < len(text):
        raise ValueError("more than one JSON object")
    return members
