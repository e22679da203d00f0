"""Where a message says that it is from. Reading only that takes a third of the time of opening it."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from kdscdc.debezium.source_block import SourceBlock


class Origin(msgspec.Struct, frozen=True, gc=False, rename={"kind": "connector", "connector": "name"}):
    """What a `source` block says of where its event is from."""

    db: str
    table: str
    schema: str | None = None
    kind: str | None = None
    """The kind of connector."""
    connector: str | None = None
    """Its `topic.prefix`."""

    @staticmethod
    def of(block: SourceBlock) -> "Origin":
        return Origin(block.db, block.table or "", block.schema, block.connector, block.name)

    @property
    def qualifier(self) -> str:
        return self.schema or self.db


class _Skimmed(msgspec.Struct, gc=False):
    op: Literal["c", "r", "u", "d", "t"] | None = None
    source: Origin | None = None
    payload: "_Skimmed | None" = None
    # A message with either of these may wrap another, which only opening it can tell.
    Type: None = None
    kafka_tombstone: None = None


_skim = msgspec.json.Decoder(_Skimmed).decode


def origins_of(messages: Sequence[bytes]) -> list[Origin | None]:
    """None for a message that is not plainly a change. One that is may still be refused when it is opened."""
    try:
        changes = [each.payload or each for each in map(_skim, messages)]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return [None] if len(messages) == 1 else [origin for each in messages for origin in origins_of([each])]
    return [change.source if change.op else None for change in changes]
