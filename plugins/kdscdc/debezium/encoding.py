"""How a connector wrote a value, and what a decoder may answer besides a value."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from kdscdc.settings import BinaryMode, DecimalMode, TimeMode

Decoder = Callable[[Any], Any]
"""From a JSON value other than null to one whose text PostgreSQL is sure to accept for the column."""


class Gap(enum.Enum):
    """A column for which an event has no value."""

    UNCHANGED = enum.auto()
    """Debezium's placeholder in an update, or a column that the event lacks."""
    UNKNOWN = enum.auto()
    """The placeholder in a create, or a value that cannot be stored. An older value must not stand in for it."""


class UnstorableError(ValueError):
    """Why a value does not fit its column. The text never quotes the value."""


class WrongModeError(UnstorableError):
    """The value was written with other connector settings than ours."""


@dataclass(frozen=True)
class Modes:
    """The connector's settings. They matter only for messages that carry no schema."""

    decimal: DecimalMode = "precise"
    time: TimeMode = "adaptive"
    binary: BinaryMode = "bytes"


class FieldSchema(msgspec.Struct):
    """One field of a Kafka Connect schema."""

    field: str = ""
    type: str = ""
    name: str = ""
    parameters: dict[str, Any] = {}
    fields: list["FieldSchema"] = []
    items: "FieldSchema | None" = None
