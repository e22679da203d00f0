"""How a connector wrote a value, and what a decoder may answer besides a value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from kdscdc.events.refusals import Reason
from kdscdc.settings import BinaryMode, DecimalMode, TimeMode

Decoder = Callable[[Any], Any]
"""From a JSON value other than null to one whose text PostgreSQL is sure to accept for the column."""

IntervalMode = Literal["numeric", "string"]

_SEMANTIC_PREFIXES = ("io.debezium.", "org.apache.kafka.connect.data.")
_SEMANTIC_KINDS = {
    "Bits": "bit",
    "ZonedTimestamp": "timestamptz",
    **dict.fromkeys(("Decimal", "VariableScaleDecimal"), "numeric"),
    **dict.fromkeys(("Date", "IsoDate"), "date"),
    **dict.fromkeys(("Time", "MicroTime", "NanoTime", "IsoTime"), "time"),
    **dict.fromkeys(("Timestamp", "MicroTimestamp", "NanoTimestamp", "IsoTimestamp"), "timestamp"),
    **dict.fromkeys(("MicroDuration", "NanoDuration"), "interval"),
}
_PLAIN_KINDS = {
    "array": "array",
    "boolean": "boolean",
    "bytes": "bytea",
    "string": "text",
    **dict.fromkeys(("int8", "int16", "int32", "int64"), "integer"),
    **dict.fromkeys(("float", "double", "float32", "float64"), "float"),
    **dict.fromkeys(("map", "struct"), "object"),
}


class UnstorableError(ValueError):
    """Why a value does not fit its column. The text never quotes the value."""

    reason: Reason = "malformed"


class UnsupportedValueError(UnstorableError):
    """The value is sound, and the pipeline is not set up for it."""

    reason = "unsupported"


class WrongModeError(UnsupportedValueError):
    """The value was written with other connector settings than ours."""


def wrong_type(cause: str) -> UnstorableError:
    """The error for a value that its declared type cannot hold, or in which it has no sure meaning."""
    return UnstorableError(
        f"{cause}: declare the type that the source has and run `kdscdc db upgrade`, with --source if that is "
        "PostgreSQL, or snapshot the table if that type changed after this event"
    )


def how_to_set(mode: Literal["decimal_handling_mode", "time_precision_mode", "binary_handling_mode"]) -> str:
    return f"set the pipeline's `{mode}` (or KDSCDC_{mode.upper()}) to the connector's {mode.replace('_', '.')}"


@dataclass(frozen=True)
class Modes:
    """The connector and its settings. They tell what a message's schema does not, or would if it had one."""

    decimal: DecimalMode = "precise"
    time: TimeMode = "adaptive"
    binary: BinaryMode = "bytes"
    connector: str | None = None
    """As the message's `source` names it."""

    @property
    def is_mysql(self) -> bool:
        return self.connector in ("mysql", "mariadb")

    @property
    def is_sql_server(self) -> bool:
        return self.connector == "sqlserver"


class FieldSchema(msgspec.Struct):
    """One field of a Kafka Connect schema."""

    field: str = ""
    type: str = ""
    name: str = ""
    parameters: dict[str, Any] = {}
    fields: list["FieldSchema"] = []
    items: "FieldSchema | None" = None

    @property
    def kind(self) -> str:
        """What the source's column held when the event was written. A name that is not known here adds nothing."""
        semantic = self.name.rpartition(".")[2] if self.name.startswith(_SEMANTIC_PREFIXES) else ""
        if semantic.startswith("Structured"):
            return "structured time"
        return _SEMANTIC_KINDS.get(semantic) or _PLAIN_KINDS.get(self.type, "unknown type")
