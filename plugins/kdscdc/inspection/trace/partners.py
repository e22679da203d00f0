"""A join finds no row where that row is hidden or gone. The SELECT's own condition is then not to blame."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from kdscdc.db.quoting import name, names_as_text
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.tables import Table
from kdscdc.declarations.targets import Target
from kdscdc.inspection.commands import command
from kdscdc.inspection.flawed_rows import columns_refused
from kdscdc.inspection.health.problem import listed
from kdscdc.inspection.trace.trails import has_values
from kdscdc.inspection.trace.verdicts import Judgement, Verdict
from kdscdc.staging.store.layout import HIDDEN_ROWS, TableLayout, incomplete_rows, stored_layouts

_MOST_ROWS = 1000
_GONE = {"deleted": "is deleted at the source", "erased": "was erased"}


@dataclass(frozen=True)
class Partner:
    table: Table
    state: str
    refused: list[str]
    """The columns whose values could not be stored."""
    values: Mapping[str, str | None]

    @property
    def key(self) -> list[str]:
        return [self.values[column] or "" for column in self.table.key]

    def is_hidden_from(self, readers: Sequence[Target]) -> bool:
        read = _columns_read(readers, self.table)
        return read is not None and (self.state == "hidden" or (self.state == "live" and bool(read & {*self.refused})))


class Partners:
    """The rows that a SELECT would join to the traced one: those on its route, and those that match one of these."""

    def __init__(self, warehouse: Warehouse, table: Table, source_database: str, key: tuple[str, ...]) -> None:
        self._warehouse, self._table, self._source_database, self._key = warehouse, table, source_database, key

    def explain(self, target: Target, found: Judgement) -> Judgement:
        """Amend the judgement of a row that the SELECT gets and that shapes nothing, if a partner may be why."""
        pipeline = self._warehouse.pipeline
        readers = [*pipeline.upstream(target), target]
        for row in self._route[1:]:
            key = ",".join(row.key)
            belongs = f"It belongs to {row.table.name} {key}, which the SELECT reads, and which"
            if row.is_hidden_from(readers):
                why = f"It shapes no row for now. {belongs} is hidden by an event that could not be stored."
                remedy = f"{command('trace', key, pipeline=pipeline.name)} says how to get that row back."
                return Judgement(Verdict.held_up, why, remedy)
            if row.state in _GONE and _columns_read(readers, row.table) is not None:
                return replace(found, why=f"{found.why} {belongs} {_GONE[row.state]}.")
        if found.verdict is Verdict.filtered and (rows := ", and ".join(self._hidden_partners(readers))):
            return replace(found, why=f"{found.why} The row that it should join may be a hidden one: {rows}.")
        return found

    def _hidden_partners(self, readers: Sequence[Target]) -> Iterator[str]:
        """For each table off the route, its hidden rows that belong to a row of the route, or match a value of one."""
        on_route = {row.table: row for row in self._route}
        values = [row.values[column] for row in self._route for column in _joined_by(readers, row.table)]
        for table in self._warehouse.pipeline.tables.values():
            layout = self._layouts.get(table.name)
            if table in on_route or not layout or _columns_read(readers, table) is None:
                continue
            parent, link = on_route.get(table.parent) if table.parent else None, names_as_text(table.link)
            # A row that is hidden since its first event has only its key.
            belongs = f"array[{link}] = %(parent)s or ({link}) is null" if parent else "false"
            matches = f"array[{names_as_text(_joined_by(readers, table))}]::text[] && %(values)s"
            condition = f"({HIDDEN_ROWS} or {incomplete_rows(layout)}) and ({belongs} or {matches})"
            rows = self._rows(table, condition, {"parent": parent and parent.key, "values": values})
            if keys := sorted(",".join(row.key) for row in rows if row.is_hidden_from(readers)):
                yield f"{table.name} {listed(keys, len(keys))}"

    @cached_property
    def _route(self) -> list[Partner]:
        """The row itself, then its parent, and so on for as long as they are staged."""
        found: list[Partner] = []
        table: Table | None = self._table
        key: tuple[str | None, ...] = self._key
        while table and (rows := self._rows(table, *has_values(table.key, "s", "key", key))):
            found += rows
            key = tuple(rows[0].values[column] for column in table.link)
            table = table.parent
        return found

    def _rows(self, table: Table, condition: str, parameters: Mapping[str, Any]) -> list[Partner]:
        columns = list(dict.fromkeys((*table.key, *table.link, *_joined_by(self._targets, table))))
        found = self._warehouse.connection.execute(
            f"select _state, _cells, {names_as_text(columns)} from {name('staging', table.staging)} as s "
            f"where {condition} and source_database = {table.source_database_in_sql} limit {_MOST_ROWS}",
            {**parameters, "source_database": self._source_database},
        )
        return [
            Partner(table, state, columns_refused(cells), dict(zip(columns, values, strict=True)))
            for state, cells, *values in found
        ]

    @property
    def _targets(self) -> list[Target]:
        return list(self._warehouse.pipeline.targets.values())

    @cached_property
    def _layouts(self) -> Mapping[str, TableLayout]:
        return stored_layouts(self._warehouse)


def _columns_read(readers: Sequence[Target], table: Table) -> set[str] | None:
    """None if they do not read the table at all."""
    read = [reader.columns_read[table.name] for reader in readers if table.name in reader.columns_read]
    return {column for columns in read for column in columns} if read else None


def _joined_by(readers: Sequence[Target], table: Table) -> list[str]:
    """The table's columns that the readers match to others, but for those of its route, which lead to known rows."""
    matched = {column for reader in readers for read, column in reader.select.matched if read == table.name}
    return [column for column in table.columns if column in matched and column not in table.route_columns]
