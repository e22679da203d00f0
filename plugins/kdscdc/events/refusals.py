"""Why a message goes to quarantine."""

from typing import Literal, NamedTuple

from kdscdc.events.position import Position

Reason = Literal["malformed", "unsupported", "withheld"]


class KeylessChange(NamedTuple):
    """What is known of a change whose key cannot be read."""

    source_database: str
    position: Position
    is_delete: bool


class RefusedError(Exception):
    """A message that goes to quarantine. The detail never quotes the row."""

    def __init__(self, reason: Reason, detail: str, table: str | None = None) -> None:
        super().__init__(detail)
        self.table = table
        """The table that the message is about, if that much is known."""
        self.reason = reason
        self.detail = detail
        self.change: KeylessChange | None = None


def printable(name: str) -> str:
    """A name from a message, made safe to store and to show."""
    return "".join(c if c.isprintable() else "\ufffd" for c in name[:200])
