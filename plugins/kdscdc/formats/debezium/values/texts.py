"""Text, JSON and uuids."""

import functools
import re
import uuid
from decimal import Decimal
from typing import Any

import msgspec

from kdscdc.events.event import Gap
from kdscdc.events.types import ColumnType
from kdscdc.formats.debezium.values.decimals import evident_number, fit
from kdscdc.formats.debezium.values.encoding import (
    Decoder,
    FieldSchema,
    Modes,
    UnstorableError,
    UnsupportedValueError,
    wrong_type,
)
from kdscdc.formats.debezium.values.placeholders import PLACEHOLDER, TEXT_PLACEHOLDERS, is_placeholder
from kdscdc.formats.debezium.values.units import may_be_a_time

_SHORTEST_PLACEHOLDER = len(PLACEHOLDER)
_ANY_NUMBER = ColumnType("numeric")
_is_plain_uuid = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}").fullmatch
_escaped_nul = re.compile(r"(\\\\)|\\u0000")
_check_json = msgspec.json.Decoder(float_hook=lambda text: fit(Decimal(text), _ANY_NUMBER)).decode


def text_decoder(column: ColumnType, schema: FieldSchema | None, modes: Modes) -> Decoder:
    false, true = ("0", "1") if modes.is_mysql or modes.is_sql_server else ("false", "true")

    def decode(value: Any) -> str | Gap:
        if type(value) is not str:
            return from_another_type(value)
        if len(value) >= _SHORTEST_PLACEHOLDER and value in TEXT_PLACEHOLDERS:
            return Gap.UNCHANGED
        return value.replace("\0", "\ufffd") if "\0" in value else value

    def from_another_type(value: Any) -> str | Gap:
        if is_placeholder(value):
            return Gap.UNCHANGED
        if type(value) is bool:
            return true if value else false
        if type(value) is not int:
            # Not even other numbers: 12.5 may be the source's 12.50.
            raise wrong_type("it is not text")
        if not schema and may_be_a_time(value, modes):
            raise wrong_type("it is a number that may be an integer, a date or a timestamp")
        return str(value)

    def limited(value: Any) -> str | Gap:
        text = decode(value)
        if type(text) is str and len(text) > characters:
            raise wrong_type(f"it is longer than {characters} characters")
        return text

    characters = column.precision or 0
    return limited if characters else decode


def unpadded(decoder: Decoder) -> Decoder:
    """A decoder that spells a `char(n)` as its cast to text does, with no padding. PostgreSQL pads it again."""
    return lambda value: decoder(value.rstrip(" ") if type(value) is str else value)


def enum_decoder(column: ColumnType, read_text: Decoder) -> Decoder:
    labels = frozenset(column.labels)

    def decode(value: Any) -> Any:
        label = read_text(value)
        if label not in labels and label is not Gap.UNCHANGED:
            raise UnsupportedValueError(
                "its enum has no such label. For a PostgreSQL source, run `kdscdc pull --source -`, and then the "
                "upgrade that it names. Or add the label to the pipeline's `enums`, at the place that it has at the "
                "source, and run `kdscdc db upgrade`"
            )
        return label

    return decode


def decode_json(value: Any) -> str | Gap:
    if is_placeholder(value):
        return Gap.UNCHANGED
    if type(value) is dict and (number := evident_number(value)) is not None:
        return fit(number, _ANY_NUMBER)
    text = value if type(value) is str else msgspec.json.encode(value).decode()
    try:
        _check_json(text)
    except UnstorableError:
        raise
    except (ValueError, ArithmeticError, RecursionError, msgspec.DecodeError):
        raise wrong_type("it is not JSON that PostgreSQL can hold") from None
    return _escaped_nul.sub(lambda match: match[1] or "\\ufffd", text) if "\\u0000" in text else text


@functools.lru_cache(1 << 15)  # A guid comes many times: as a key, and as a link.
def decode_uuid(value: Any) -> str:
    try:
        return value if _is_plain_uuid(value) else str(uuid.UUID(value))
    except (ValueError, TypeError):
        raise wrong_type("it is not a uuid") from None
