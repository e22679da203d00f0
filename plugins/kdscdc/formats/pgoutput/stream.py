"""Making landed messages of what the server sends. There, a change means nothing without what came before it."""

import io
import struct
from collections.abc import Mapping

from kdscdc.formats.pgoutput.messages import MARK, TRUNCATE, Description

_BEGIN, _COMMIT, _ORIGIN, _RELATION, _TRUNCATE, _TYPE = (bytes([letter]) for letter in b"BCORTY")
_ROW_CHANGES = frozenset((b"I", b"U", b"D"))
_BEGIN_FIELDS, _COMMIT_FIELDS = struct.Struct(">xQqI"), struct.Struct(">xxQQq")
_COUNT, _OID, _COLUMN_TYPE = struct.Struct(">H"), struct.Struct(">I"), struct.Struct(">Ii")
_FROM_1970_TO_2000 = 946_684_800_000_000
_MESSAGE = b"%b%b%d %d\n%b"
_UNDESCRIBED = MARK + b"\n"
_NO_TRANSACTION = b"no transaction "
_LENGTH_BYTES = 4
"""PostgreSQL counts them in the modifier of a text or a numeric."""


class Stream:
    """One connection's stream. What it cannot read becomes a message too, which staging quarantines."""

    def __init__(self, database: str, types: Mapping[int, str], money_scale: int = 2) -> None:
        """`types` names the built-in types by oid, an array as `int4[]`. The server describes the others itself."""
        self._database, self._types, self._money_scale = database, dict(types), money_scale
        self._lines: dict[bytes, bytes] = {}
        """The description of each table, by its oid as it is sent."""
        self._stamp = _NO_TRANSACTION
        """The part of a stamp that the changes of the open transaction share."""
        self._lsn, self._repeat = 0, 0
        """Of the last change of a row."""
        self.messages: list[bytes] = []
        self.size = 0
        """The bytes of `messages`."""
        self.whole = 0
        """How many of `messages` belong to transactions that have ended."""
        self.in_transaction = False

    def add_change(self, sent: bytes, lsn: int) -> bool:
        """Add what the server sent, if it is the change of a row, as most is. Returns whether it was."""
        if sent[:1] not in _ROW_CHANGES:
            return False
        self._repeat = self._repeat + 1 if lsn == self._lsn else 0
        self._lsn = lsn
        message = _MESSAGE % (self._lines.get(sent[1:5], _UNDESCRIBED), self._stamp, lsn, self._repeat, sent)
        self.messages.append(message)
        self.size += len(message)
        return True

    def add_other(self, sent: bytes, lsn: int, send_time: int) -> None:
        """Take in anything else that the server sent."""
        letter = sent[:1]
        try:
            if letter == _BEGIN:
                self._stamp, self.in_transaction = _NO_TRANSACTION, True
                commit_lsn, commit_time, transaction = _BEGIN_FIELDS.unpack(sent)
                self._stamp = b"%d %d %d %d " % (commit_lsn, commit_time + _FROM_1970_TO_2000, send_time, transaction)
            elif letter == _COMMIT:
                self._stamp, self.in_transaction = _NO_TRANSACTION, False
                _COMMIT_FIELDS.unpack(sent)
            elif letter == _RELATION:
                self._describe_table(sent)
            elif letter == _TYPE:
                self._describe_type(sent)
            elif letter == _TRUNCATE:
                for oid in _truncated(sent):
                    self._add(self._lines.get(oid, _UNDESCRIBED), lsn, TRUNCATE)
            elif letter != _ORIGIN:
                raise ValueError("an unknown letter")
        except (struct.error, ValueError):
            self._add(_UNDESCRIBED, lsn, sent)
        if not self.in_transaction:
            self.whole = len(self.messages)

    def take(self, count: int) -> list[bytes]:
        """Remove the first messages."""
        taken, self.messages = self.messages[:count], self.messages[count:]
        self.size, self.whole = sum(map(len, self.messages)), max(self.whole - count, 0)
        return taken

    def _add(self, line: bytes, lsn: int, change: bytes) -> None:
        self.messages.append(_MESSAGE % (line, self._stamp, lsn, 0, change))
        self.size += len(self.messages[-1])

    def _describe_table(self, sent: bytes) -> None:
        # If this one cannot be read, the older one must not stand in for it.
        self._lines.pop(sent[1:5], None)
        fields = _Fields(sent)
        fields.unpack(_OID)
        schema, table, columns = fields.name() or "pg_catalog", fields.name(), {}
        fields.read(1)
        for _ in range(*fields.unpack(_COUNT)):
            fields.read(1)
            name = fields.name()
            columns[name] = self._spelling(*fields.unpack(_COLUMN_TYPE))
        self._lines[sent[1:5]] = Description(self._database, schema, table, columns).as_line()

    def _describe_type(self, sent: bytes) -> None:
        """The server names a domain by the type below it, and an array by its element with an underscore."""
        fields = _Fields(sent)
        [oid], is_built_in, name = fields.unpack(_OID), not fields.name(), fields.name()
        element = name.removeprefix("_")
        self._types[oid] = (element if is_built_in else f"own {element}") + ("" if name == element else "[]")

    def _spelling(self, oid: int, modifier: int) -> str:
        """A type as a declaration would have it, or else by a name that none has."""
        name = self._types.get(oid, "unknown")
        element, size = name.removesuffix("[]"), ""
        if element == "money":
            size = f"({self._money_scale})"
        elif element in ("bpchar", "varchar") and modifier >= _LENGTH_BYTES:
            size = f"({modifier - _LENGTH_BYTES})"
        elif element == "numeric" and modifier >= _LENGTH_BYTES:
            precision, scale = divmod(modifier - _LENGTH_BYTES, 1 << 16)
            size = f"({precision},{scale})" if scale <= precision else ""
        elif element == "bit":
            element, size = ("bit", f"({modifier})") if modifier > 0 else ("varbit", "")
        elif element == "char":
            element = '"char"'
        return element + size + ("[]" if name.endswith("[]") else "")


class _Fields(io.BytesIO):
    """The fields of what the server sent, after its letter."""

    def __init__(self, sent: bytes) -> None:
        super().__init__(sent)
        self._sent = sent
        self.seek(1)

    def unpack(self, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack(self.read(layout.size))

    def name(self) -> str:
        return self.read(self._sent.index(0, self.tell()) + 1 - self.tell())[:-1].decode()


def _truncated(sent: bytes) -> list[bytes]:
    """The oids of a truncate's tables. They follow their count, and a byte of options."""
    [count] = _OID.unpack_from(sent, 1)
    if len(sent) != 6 + count * _OID.size:
        raise ValueError("another number of tables")
    return [sent[at : at + _OID.size] for at in range(6, len(sent), _OID.size)]
