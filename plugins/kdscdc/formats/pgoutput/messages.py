"""A landed message: one change as the server sent it, after two lines that make it readable by itself.

    pgoutput {"db":"shop","schema":"public","table":"orders","columns":{"id":"integer","note":"text"}}
    COMMIT_LSN COMMIT_TIME SEND_TIME TRANSACTION LSN REPEAT
    the server's Insert, Update or Delete, or a T for a truncate

The times are in microseconds since 1970. The commit's is by the source's clock, and the send time by the reader's.
"""

import struct
from collections.abc import Collection, Sequence
from typing import Annotated

import msgspec

from kdscdc.events.position import LATEST_TIME
from kdscdc.events.refusals import RefusedError

MARK = b"pgoutput "
TRUNCATE = b"T"
_TEXT, _NULL, _UNCHANGED = b"tnu"
_ROWS_START = 5
"""A change starts with its letter, and its table's oid."""
_ROWS_OF = {b"I": (b"N",), b"U": (b"N", b"KN", b"ON"), b"D": (b"K", b"O")}
_length_at = struct.Struct(">I").unpack_from
_Lsn = Annotated[int, msgspec.Meta(ge=0)]
_Number = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
_Time = Annotated[int, msgspec.Meta(ge=0, le=LATEST_TIME)]


class Description(msgspec.Struct):
    """A table as it was when a change was made."""

    db: str
    schema: str
    table: str
    columns: dict[str, str]
    """Each column's type, in the order of a row's values."""

    def as_line(self) -> bytes:
        return MARK + msgspec.json.encode(self) + b"\n"


class Stamp(msgspec.Struct, gc=False, array_like=True, forbid_unknown_fields=True):
    """Where a change is in the log, and when it was committed and sent."""

    commit_lsn: _Lsn
    commit_time: _Time
    send_time: _Time
    transaction: _Number
    lsn: _Lsn
    repeat: _Number
    """How many changes before it have this LSN, as the rows of one COPY do."""


class SentRow(msgspec.Struct, gc=False):
    """A row of a change."""

    letter: bytes
    """`N` for the new row, `O` for the whole old one, and `K` for the old one's replica identity alone."""
    texts: list[str | None]
    """A character for each byte: `values.py` decodes a column's values together."""
    unchanged: list[int]
    """The places of the large values that an update left alone, and the server left out."""
    sent: bytes = b""
    """The bytes that it was read from, after its letter."""

    def written(self, without: Collection[int] = ()) -> bytes:
        """The row as the server would send it, after its letter."""
        kept = [(place, text) for place, text in enumerate(self.texts) if place not in without]
        return len(kept).to_bytes(2) + b"".join(
            b"u" if place in self.unchanged else b"n" if text is None else _written_text(text) for place, text in kept
        )


class DamagedChangeError(RefusedError):
    """A change whose bytes are not as pgoutput writes them."""

    def __init__(self, rows: Sequence[SentRow]) -> None:
        super().__init__("malformed", "The message is not a change as pgoutput writes it.")
        self.rows = rows
        """As far as they could be read."""


_description = msgspec.json.Decoder(Description).decode
_stamp = msgspec.json.Decoder(Stamp).decode


def first_line(message: bytes) -> bytes:
    return message[: message.find(b"\n") + 1]


def read_description(line: bytes) -> Description:
    try:
        return _description(line.removeprefix(MARK))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise RefusedError("malformed", "The message is no change of a table that pgoutput has described.") from None


def split_message(message: bytes) -> tuple[Stamp, bytes]:
    """A message's stamp, and its change."""
    try:
        _, numbers, change = message.split(b"\n", 2)
        # As a JSON array, the numbers are read and checked in a third of the time.
        stamp = _stamp(b"[%b]" % numbers.replace(b" ", b","))
        if stamp.commit_lsn < 2**64 and stamp.lsn < 2**64:
            return stamp, change
    except (ValueError, msgspec.DecodeError):
        pass
    raise RefusedError("malformed", "The message's place in the log cannot be read.")


def read_rows(change: bytes, columns: int) -> list[SentRow]:
    """The rows of an insert, an update or a delete, the old one first. Raises DamagedChangeError."""
    rows: list[SentRow] = []
    characters, letters, at, size = change.decode("latin-1"), b"", _ROWS_START, len(change)
    try:
        while at < size and len(rows) < 2:
            row, start = SentRow(change[at : at + 1], [], []), at + 1
            if change[at + 1] << 8 | change[at + 2] != columns:
                break
            rows.append(row)
            texts = row.texts
            at += 3
            for place in range(columns):
                kind = change[at]
                if kind == _TEXT:
                    first = at + 5
                    at = first + _length_at(change, at + 1)[0]
                    texts.append(characters[first:at])
                elif kind in (_NULL, _UNCHANGED):
                    texts.append(None)
                    at += 1
                    if kind == _UNCHANGED:
                        row.unchanged.append(place)
                else:
                    raise DamagedChangeError(rows)
            row.sent, letters = change[start:at], letters + row.letter
    except (IndexError, struct.error):
        letters = b""
    if at == size and letters in _ROWS_OF.get(change[:1], ()):
        return rows
    if rows and at > size:
        del rows[-1].texts[-1:]
    raise DamagedChangeError(rows)


def without_columns(message: bytes, description: Description, names: Collection[str]) -> bytes:
    """The message as it would be if its table lacked these columns."""
    _, change = split_message(message)
    places = {place for place, name in enumerate(description.columns) if name in names}
    kept = {name: kind for name, kind in description.columns.items() if name not in names}
    stamp_line = message[len(first_line(message)) : len(message) - len(change)]
    if change != TRUNCATE:
        rows = read_rows(change, len(description.columns))
        change = change[:_ROWS_START] + b"".join(row.letter + row.written(places) for row in rows)
    return msgspec.structs.replace(description, columns=kept).as_line() + stamp_line + change


def _written_text(text: str) -> bytes:
    return b"t" + len(text).to_bytes(4) + text.encode("latin-1")
