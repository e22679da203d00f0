"""The transactions that must end before a table is replaced. The wait takes no lock, so nobody queues behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kdscdc.db.connection import Connection
from kdscdc.db.statements import Statements

_sql = Statements(__file__)


@dataclass
class Readers:
    connection: Connection
    tables: Sequence[str]
    _awaited: set[str] = field(default_factory=set)

    def await_snapshots(self) -> None:
        """Wait for those that have a snapshot now. To an older one than its rows, a table looks empty."""
        self._awaited |= {each for each, _, has_snapshot, _ in self._open() if has_snapshot}

    def await_users(self) -> None:
        """Wait for those that have used the tables by now."""
        self._awaited |= {each for each, _, _, uses_tables in self._open() if uses_tables}

    def left(self) -> list[int]:
        """The processes of those that are still in the way."""
        left = {each: pid for each, pid, *in_the_way in self._open() if each in self._awaited and any(in_the_way)}
        self._awaited = set(left)
        return sorted(left.values())

    def _open(self) -> list[tuple[str, int, bool, bool]]:
        return self.connection.execute(_sql("transactions"), {"tables": list(self.tables)}).fetchall()
