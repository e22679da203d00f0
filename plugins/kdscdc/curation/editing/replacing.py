"""Putting shadows' tables in the place of the old ones, with all that users have put on those or built on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kdscdc.access import policies
from kdscdc.curation.editing.dependents import drop_dependents, make_dependents
from kdscdc.curation.store.additions import attempt, find_additions, make_partitions, restore_additions
from kdscdc.curation.store.registry import TargetLayout
from kdscdc.curation.store.tables import CuratedTable, wanted_indexes
from kdscdc.curation.writing.guard import guarded
from kdscdc.db.connection import Connection, scanning, table_exists
from kdscdc.db.quoting import name
from kdscdc.db.statements import Statements
from kdscdc.declarations.editions import declared_name
from kdscdc.errors import KdscdcError

_sql = Statements(__file__)


class InTheWayError(KdscdcError):
    """Something of a user's cannot be carried over to a target's new table."""

    def __init__(self, targets: Sequence[str], things: Sequence[str]) -> None:
        super().__init__(
            f"The edit of {', '.join(targets)} is not applied, because these do not fit or cannot be carried over:\n"
            + "".join(f"  {each}\n" for each in things)
            + "Nothing was changed. Change or drop them, and run `kdscdc db upgrade`."
        )


@dataclass
class Replacement:
    """A shadow, and the table whose place it takes."""

    shadow: CuratedTable
    old: TargetLayout | None
    """None if the target has no table yet."""
    _made_ahead: dict[str, str] = field(default_factory=dict)
    """For each of the users' indexes that the shadow has already, the statement that gives it its name."""

    @property
    def connection(self) -> Connection:
        return self.shadow.connection

    @property
    def target(self) -> str:
        return declared_name(self.shadow.target.name)

    @property
    def table(self) -> str:
        return name("curated", self.target)

    def prepare(self) -> None:
        """Do what takes long while the old table can still be read. Nothing may write to that any more."""
        if self.old:
            with scanning(self.connection):
                self._mark_as_written(self.old)
            self._make_indexes(self.old)
        self.connection.execute(f"analyze {name('curated', self.shadow.target.name)}", {})

    def _mark_as_written(self, old: TargetLayout) -> None:
        """Make each row newer than all of the old table, for those who read on from where they stopped."""
        connection, target, shadow = self.connection, self.shadow.target, name("curated", self.shadow.target.name)
        if target.collection and old.documents:
            id_type = self.shadow.layout.types["id"].partition(" collate ")[0]
            gone = _sql("gone_documents", table=self.table, shadow=shadow, id_type=id_type)
            guarded(connection, gone, {"id_type": id_type})
            connection.execute(f"update {shadow} set _revision = nextval('cdc.document_revisions')", {})
        if target.written_at:
            [(now,)] = connection.execute("select clock_timestamp()")
            connection.execute(f"update {shadow} set {name(target.written_at)} = %s", (now,))

    def _make_indexes(self, old: TargetLayout) -> None:
        users = {each.thing for each in find_additions(self.connection, self.target, old) if not each.bound}
        tables = {"table": self.table, "shadow": name("curated", self.shadow.target.name)}
        self._made_ahead = {
            thing: renaming
            for thing, making, renaming in self.connection.execute(_sql("indexes"), tables).fetchall()
            if thing in users and not attempt(self.connection, making)
        }

    def take_over(self) -> list[str]:
        """Drop the old table, and give the shadow's its name and its additions. Returns those that do not fit."""
        connection, additions = self.connection, []
        if self.old:
            connection.execute(f"lock table {self.table}", {})
            policies.lift(connection, self.target)
            additions = [
                each if each.bound else each._replace(statement=self._made_ahead.get(each.thing, each.statement))
                for each in find_additions(connection, self.target, self.old)
            ]
            if cause := attempt(connection, f"drop table {self.table}"):
                raise InTheWayError([self.target], [cause])
        policies.lift(connection, self.shadow.target.name)
        self._rename()
        if self.old and self.old.partition == self.shadow.layout.partition:
            make_partitions(connection, self.table, additions)
        return restore_additions(connection, self.table, additions) if self.old else []

    def _rename(self) -> None:
        shadow = self.shadow.target.name
        renamed = dict(self.connection.execute(_sql("named_after"), {"shadow": shadow, "target": self.target}))
        renamed |= {each.stored_name(shadow): each.stored_name(self.target) for each in wanted_indexes(self.shadow)}
        for old, new in renamed.items():
            self.connection.execute(f"alter table if exists {name('curated', old)} rename to {name(new)}", {})


def replace_tables(connection: Connection, replacements: Sequence[Replacement], *, with_rows: bool) -> None:
    """Replace the tables, in the caller's transaction. From here to its end, their readers wait."""
    old_tables = [each.table for each in replacements if table_exists(connection, each.table)]
    dependents, lost = drop_dependents(connection, old_tables)
    if not lost:
        for each in replacements:
            lost += each.take_over()
        lost += make_dependents(connection, dependents, with_rows=with_rows)
    if lost:
        raise InTheWayError([each.target for each in replacements], lost)
