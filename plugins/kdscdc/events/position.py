"""Which of two events of one row is newer. Only this module knows how a position is stored:

token (epoch, then the coordinates in the source's log) | flags | source time | digest | envelope time
"""

import enum
import struct
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

_TAIL = struct.Struct(">BQIQ")
_NO_COORDINATES = struct.Struct(">B")
_POSTGRES = struct.Struct(">BQ?Q")
_MYSQL = struct.Struct(">BIQ?Q")
_MYSQL_ROW_BYTES = 8
_SQL_SERVER = struct.Struct(">B10s10sQ")
_EPOCH_BYTES, _TAIL_BYTES, _MYSQL_BYTES = _NO_COORDINATES.size, _TAIL.size, _MYSQL.size
_FLAG_COUNT = 7
_FLAGS = [tuple(bool(byte >> bit & 1) for bit in range(_FLAG_COUNT)) for byte in range(1 << _FLAG_COUNT)]
_FLAG_BYTES = {flags: byte for byte, flags in enumerate(_FLAGS)}
_LSN_BYTES = 8
_LSN_BITS = 56
_HIGHEST_LSN = 2**_LSN_BITS - 1
_1970 = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
LATEST_TIME = 253_402_300_799_000_000
"""The last time that can be shown as a date."""
DELETE_DIGEST = zlib.crc32(b'["d",null]')
"""The digest that a format must give each delete. By it, a delete is told from a create at the same position."""
NO_DIGEST = 0
"""For an event whose content could not be read, or has lost an excluded column since."""


class Order(enum.Enum):
    NEWER = enum.auto()
    OLDER = enum.auto()
    SAME = enum.auto()
    """One event, perhaps sent again."""
    UNKNOWN = enum.auto()
    """The positions cannot tell, so landing order must."""


def _by(mine: object, theirs: object) -> Order:
    return Order.UNKNOWN if mine == theirs else Order.NEWER if mine > theirs else Order.OLDER  # type: ignore[operator]


class Position(msgspec.Struct, frozen=True, gc=False):
    """An event's three witnesses. Times are microseconds since 1970, and the flags are stored in this order.

    The token lies after a failover, source time in a long MySQL statement, and envelope time in a redelivery.
    """

    token: bytes
    """The epoch and the coordinates. Tokens compare bytewise."""
    source_time: int
    digest: int
    """Of the event's content. It tells a redelivery from another event with the same token."""
    envelope_time: int
    snapshot: bool = False
    unanchored: bool = False
    """PostgreSQL gave no previous commit, so the token says little next to a snapshot's."""
    partial: bool = False
    """Part of the event could not be read. The same event, read whole, replaces it."""
    untimed: bool = False
    """The event has no source time of its own."""
    took_key: bool = False
    """An update gave its row this key."""
    left_key: bool = False
    """An update took its row away from this key. The digest is then of the row as it was."""
    by_commit: bool = False
    """The token starts with the event's own commit, as a slot's does. Debezium's starts with the commit before."""

    def pack(self) -> bytes:
        flags = _FLAG_BYTES[
            self.snapshot, self.unanchored, self.partial, self.untimed, self.took_key, self.left_key, self.by_commit
        ]
        return self.token + _TAIL.pack(flags, self.source_time, self.digest, self.envelope_time)

    @staticmethod
    def unpack(stored: bytes) -> "Position":
        flags, source_time, digest, envelope_time = _TAIL.unpack_from(stored, -_TAIL_BYTES)
        return Position(stored[:-_TAIL_BYTES], source_time, digest, envelope_time, *_FLAGS[flags])

    def compare(self, other: "Position") -> Order:
        """How this stands to another event of the same row. It compares pairs, and is no sort key."""
        if self.token[0] != other.token[0]:
            return _by(self.epoch, other.epoch)
        if self.by_commit != other.by_commit and self._may_share_a_transaction_with(other):
            return _by(self._in_transaction, other._in_transaction)
        if self.token == other.token and self.placed and self._has_content_of(other):
            return Order.SAME if self.partial == other.partial else _by(other.partial, self.partial)
        if self.respells_key_with(other):
            return _by(other.digest == DELETE_DIGEST, self.digest == DELETE_DIGEST)
        if (self.left_key or other.left_key) and self._trades_keys_with(other):
            return _by(self.took_key, other.took_key)
        if self.is_later_by_both_times(other):
            return Order.NEWER
        if other.is_later_by_both_times(self):
            return Order.OLDER
        return self._compare_in_log(other) if self.placed and other.placed else Order.UNKNOWN

    def is_newer(self, other: "Position") -> bool:
        return self.compare(other) is Order.NEWER

    def is_later_by_both_times(self, other: "Position") -> bool:
        later = self.source_time > other.source_time and self.envelope_time > other.envelope_time
        return later and not (self.untimed or other.untimed)

    def _may_share_a_transaction_with(self, other: "Position") -> bool:
        """Whether PostgreSQL streamed both, with commits in one millisecond. Some connectors tell no finer time."""
        return bool(self.own_lsn and other.own_lsn) and self.source_time // 1000 == other.source_time // 1000

    @property
    def _in_transaction(self) -> tuple[bytes | None, bool, bool]:
        """Its order in a transaction that both Debezium and a slot have sent. Of one change, the slot's is exact."""
        return self.own_lsn, self.digest != DELETE_DIGEST and not self.left_key, self.by_commit

    @property
    def own_lsn(self) -> bytes | None:
        """Where PostgreSQL logged a streamed change. Debezium and a slot agree in this part of a token."""
        return self.token[-_LSN_BYTES:] if len(self.token) == _POSTGRES.size and not self.snapshot else None

    def _has_content_of(self, other: "Position") -> bool:
        if self.partial != other.partial and NO_DIGEST in (self.digest, other.digest):
            return True
        return self.digest == other.digest and (self.source_time == other.source_time or self.untimed)

    def respells_key_with(self, other: "Position") -> bool:
        """Whether they are the delete and the create of one update at PostgreSQL, as of `Night` to `night`."""
        one_change = self.token == other.token and len(self.token) == _POSTGRES.size
        one_delete = (self.digest == DELETE_DIGEST) != (other.digest == DELETE_DIGEST)
        return one_change and one_delete and self.source_time == other.source_time

    def _trades_keys_with(self, other: "Position") -> bool:
        """Whether one row took a key in the transaction in which another row left it, as in `set n = n + 1`."""
        one_each = (self.took_key and other.left_key) or (self.left_key and other.took_key)
        return one_each and self.source_time == other.source_time and self.digest != other.digest

    def _compare_in_log(self, other: "Position") -> Order:
        if self.unanchored and other.unanchored and self.snapshot != other.snapshot:
            # A transaction that straddles a snapshot streams with an LSN below the snapshot's.
            return _by((self.envelope_time, not self.snapshot), (other.envelope_time, not other.snapshot))
        if self.shares_place_with(other):
            mine, theirs = (self.source_time, self.envelope_time), (other.source_time, other.envelope_time)
            return _by((*mine, self.token), (*theirs, other.token))
        return _by(self.token, other.token)

    def shares_place_with(self, other: "Position") -> bool:
        """Whether both are at one place in the log.

        In a compressed MySQL transaction all events have one `pos`, and `row` starts again with each statement.
        """
        if len(self.token) == _MYSQL.size:
            return self.token[:-_MYSQL_ROW_BYTES] == other.token[:-_MYSQL_ROW_BYTES]
        return self.token == other.token

    def may_be_a_long_statement_after(self, other: "Position") -> bool:
        """MySQL logs one after shorter ones that began later. It can span one rotation of the log, but hardly two."""
        if not (self.in_binlog and other.in_binlog):
            return False
        return bool(_MYSQL.unpack(self.token)[1] - _MYSQL.unpack(other.token)[1] <= 1)

    def with_partial(self, partial: bool) -> "Position":
        return self if partial == self.partial else msgspec.structs.replace(self, partial=partial)

    def as_last_sent(self, same: "Position") -> "Position":
        """This position, with the later envelope time of two deliveries."""
        if same.envelope_time > self.envelope_time:
            return msgspec.structs.replace(self, envelope_time=same.envelope_time)
        return self

    def no_earlier_than(self, other: "Position") -> "Position":
        """This position, with the later of each time."""
        return msgspec.structs.replace(self.as_last_sent(other), source_time=max(self.source_time, other.source_time))

    @property
    def epoch(self) -> int:
        return self.token[0]

    @property
    def placed(self) -> bool:
        """Whether it has coordinates."""
        return len(self.token) > _EPOCH_BYTES

    @property
    def follows_the_log(self) -> bool:
        """Whether token and source time rise together, as they do for streamed changes."""
        return not (self.snapshot or self.unanchored or self.untimed) and len(self.token) > _EPOCH_BYTES

    def plainly_follows(self, other: "Position") -> bool:
        """Whether all three witnesses call it the later, as they do of most events. Nothing then needs weighing."""
        return (
            self.token > other.token
            and self.source_time > other.source_time
            and self.envelope_time > other.envelope_time
            and len(self.token) > _EPOCH_BYTES
            and not (self.untimed or other.untimed)
        )

    @property
    def in_binlog(self) -> bool:
        return len(self.token) == _MYSQL_BYTES

    def digits(self) -> list[str]:
        """Digits that every message at this position holds: its time in milliseconds, and its place in the log."""
        numbers = [self.source_time // 1000]
        if len(self.token) in (_POSTGRES.size, _MYSQL.size):
            numbers.append(_MYSQL.unpack(self.token)[2] if self.in_binlog else _POSTGRES.unpack(self.token)[1])
        return list(map(str, numbers))

    def as_number(self) -> int:
        """Coarsely, as one bigint that rises with the token. For PostgreSQL in epoch 0, this is the LSN."""
        token = self.token
        if len(token) == _MYSQL_BYTES:
            _, file, offset, _, _ = _MYSQL.unpack(token)
            number: int = file << 32 | min(offset, 2**32 - 1)
        else:
            number = int.from_bytes(token[1:9])
        return token[0] << _LSN_BITS | (number if number < _HIGHEST_LSN else _HIGHEST_LSN)


def token_in_sql(column: str) -> str:
    """The SQL for the token of a stored position, or null if it has no coordinates."""
    length = f"length({column}) - {_TAIL.size}"
    return f"case when {length} > {_NO_COORDINATES.size} then substr({column}, 1, {length}) end"


def is_partial_in_sql(stored: str) -> str:
    flags = Position.__struct_fields__[-_FLAG_COUNT:]
    return f"get_byte({stored}, length({stored}) - {_TAIL.size}) & {1 << flags.index('partial')} <> 0"


def envelope_time_in_sql(column: str) -> str:
    return f"('x' || encode(substr({column}, length({column}) - 7), 'hex'))::bit(64)::bigint"


def without_envelope_time_in_sql(column: str) -> str:
    """The SQL for the part of a stored position that a redelivery leaves alone."""
    return f"substr({column}, 1, length({column}) - 8)"


def without_digest_in_sql(column: str) -> str:
    """The SQL for a stored position, with NO_DIGEST."""
    return f"overlay({column} placing int4send({NO_DIGEST}) from length({column}) - 11)"


def token_with_epoch_in_sql(token: str, epoch: str) -> str:
    """The SQL for a token, in hex, with another epoch."""
    return f"overlay({token} placing lpad(to_hex({epoch}), 2, '0') from 1)"


class Epoch(NamedTuple):
    """Where a log started again, in microseconds since 1970."""

    since: int
    """A source time."""
    sent_since: int | None
    """An envelope time. It decides if there is one, for a restart that source time cannot tell."""


def epoch_at(epochs: Sequence[Epoch], source_time: int, envelope_time: int) -> int:
    return sum(
        envelope_time >= each.sent_since if each.sent_since else (source_time or envelope_time) >= each.since
        for each in epochs
    )


def postgres_token(epoch: int, last_commit: int, lsn: int, is_streamed: bool) -> bytes:
    return _POSTGRES.pack(epoch, last_commit if last_commit > lsn else lsn, is_streamed, lsn)


def mysql_token(epoch: int, file: int, offset: int, is_streamed: bool, row: int) -> bytes:
    return _MYSQL.pack(epoch, file, offset, is_streamed, row)


def sql_server_token(epoch: int, commit_lsn: bytes, change_lsn: bytes, serial: int) -> bytes:
    return _SQL_SERVER.pack(epoch, commit_lsn, change_lsn, serial)


def token_without_coordinates(epoch: int) -> bytes:
    return _NO_COORDINATES.pack(epoch)


def as_datetime(microseconds: int) -> datetime:
    return _1970 + microseconds * _MICROSECOND


def as_microseconds(moment: datetime) -> int:
    return (moment - _1970) // _MICROSECOND
