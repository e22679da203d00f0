"""A bag is a table with no key, which may hold equal rows. The engine gives it a key of two columns of its own.

The first is a digest of a row's content. The second numbers the *copies* of that content, from 1 and with no gap.
"""

import hashlib
import uuid
from collections.abc import Iterable
from typing import NamedTuple

from kdscdc.events.types import ColumnType

CONTENT, COPY = "_content", "_copy"
BAG_KEY = {CONTENT: ColumnType.parse("uuid"), COPY: ColumnType.parse("integer")}
_NULL, _END = b"\xff", b"\x00"
"""No text in UTF-8 that PostgreSQL prints has either."""


class Tally(NamedTuple):
    """What an event of a bag does to the number of its row's copies."""

    step: int
    transaction: int = 0
    """The id of the source's transaction, in 32 bits."""
    repeat: int = 0
    """How many changes before it have its place in the log, as the rows of one COPY do."""


def content_of(printed: Iterable[bytes | None]) -> str:
    """The digest of a row. Its values are as the source prints them, and in the order of their declared names."""
    digest = hashlib.sha256(b"".join((_NULL if each is None else each) + _END for each in printed))
    return str(uuid.UUID(bytes=digest.digest()[:16]))


def content_in_sql(values: Iterable[str]) -> str:
    """The SQL for `content_of`."""
    null, end = (f"decode('{each.hex()}', 'hex')" for each in (_NULL, _END))
    printed = (
        f"case when num_nulls({each}) = 1 then {null} else convert_to(concat({each}), 'UTF8') end" for each in values
    )
    joined = " || ".join(f"{each} || {end}" for each in printed)
    return f"encode(substr(sha256({joined}), 1, 16), 'hex')::uuid"
