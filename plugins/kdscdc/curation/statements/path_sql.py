"""The statements that follow a target's paths, from changed keys to the values of one scope."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kdscdc.curation.statements.target_inputs import InputTable, place_of
from kdscdc.curation.store.partitions import partitioning_of
from kdscdc.curation.store.registry import TargetLayout
from kdscdc.db.quoting import name, names, verbatim
from kdscdc.db.statements import Statements
from kdscdc.declarations.inputs import Columns, Readable, TargetInput, has_tenants, stand_in_type
from kdscdc.declarations.tables import Input
from kdscdc.declarations.targets import Target
from kdscdc.lineage.indexing import hash_of
from kdscdc.lineage.results import Hop, Path, Scope, Value

_sql = Statements(__file__)


def _computed(values: Iterable[Value], columns: dict[str, str]) -> list[str]:
    return [Value(verbatim(value.template), value.columns).sql(columns) for value in values]


def _numbered(columns: Sequence[str], alias: str) -> list[str]:
    return [f"{alias}.c{number}" for number in range(len(columns))]


@dataclass(frozen=True)
class PathSql:
    target: Target
    layout: TargetLayout
    scope: Scope

    @property
    def types(self) -> list[str]:
        return self.layout.real_types(self.scope.types)

    @property
    def paths(self) -> dict[int, Path]:
        """The paths that lead to the scope, by their number in the target."""
        return {number: path for number, path in enumerate(self.target.paths) if path.scope == self.scope.columns}

    @functools.lru_cache(1024)  # noqa: B019
    def reach(self, paths: tuple[int, ...], direct: bool, placed: bool, locate: bool) -> str:
        """The statement that leads from changed keys to the scope: see scope.sql.

        `paths` are the numbers of the paths that have changed keys, `direct` says whether values of the scope itself
        are given, and `placed` whether they are given with a value that their partition column had.
        """
        scope, partitioning = self.scope.columns, partitioning_of(self.layout)
        branches = [self._follow(number) for number in paths]
        if direct:
            branches.append(_sql("given_keys", prefix="direct", types=self.types, scope=scope, vacated=None))
        if placed and partitioning:
            types, vacated = [*self.types, partitioning.column_type], partitioning.part_of(f"c{len(scope)}")
            branches.append(_sql("given_keys", prefix="placed", types=types, scope=scope, vacated=vacated))
        result = self._located() if locate else _sql("in_key_order", scope=scope)
        return _sql("scope", scope=scope, branches=branches, result=result)

    def count_reached(self, number: int) -> str:
        """A query for how many values one path gives, repeats included. It stops at `most`."""
        return f"select count(*) from (\n{self._follow(number)}\nlimit %(most)s) as reached"

    def having_more_shared_rows(self) -> list[str]:
        """Queries for whether an input whose changes reach all the bound tenant, or target, has over `rows`."""
        queries = []
        for path in (path for path in self.target.paths if set(path.scope) <= {"tenant_id"}):
            place, input_ = self._place(path.table), self.target.inputs[path.table]
            query = f"select from {place.table} as s where {place.live_rows('s')}"
            if self.scope.columns and path.scope and has_tenants(input_):
                query += f" and s.{name(input_.stored['tenant_id'][0])} = %(tenant)s::{self.types[0]}"
            queries.append(f"{query} offset %(rows)s limit 1")
        return list(dict.fromkeys(queries))

    def _place(self, table: str) -> InputTable:
        return place_of(self.target.inputs[table], self.target)

    def _over(self, table: str, alias: str, values: Iterable[Value]) -> list[str]:
        """The SQL of the values, over the table's stored row `alias`."""
        stored = self.target.inputs[table].stored
        return _computed(values, {column: f"{alias}.{name(place)}" for column, (place, _) in stored.items()})

    def _matched(self, hop: Hop, alias: str, given: Sequence[str]) -> str:
        match = Columns(self.target.inputs[hop.table], hop.match)
        conditions = [self._place(hop.table).live_rows(alias), *self._over(hop.table, alias, hop.conditions)]
        return " and ".join([self._has_values(match, alias, given), *conditions])

    def _has_values(self, columns: Columns, alias: str, given: Sequence[str]) -> str:
        """Whether the row's columns equal the given values, in the form that their index serves."""
        conditions = [f"({names(columns.stored, alias)}) = ({', '.join(given)})"]
        for column, kind, value in zip(columns.stored, self.layout.real_types(columns.types), given, strict=True):
            if column not in columns.input.key and (hashed := hash_of(kind)):
                conditions.append(f"{hashed.format(f'{alias}.{name(column)}')} = {hashed.format(value)}")
        return " and ".join(conditions)

    @functools.lru_cache(1024)  # noqa: B019
    def recorded_types(self, number: int) -> list[str]:
        """The types of the values that a path starts from."""
        path = self.target.paths[number]
        return self.layout.real_types(Columns(self.target.inputs[path.table], path.recorded).types)

    def _follow(self, number: int) -> str:
        path = self.target.paths[number]
        return _sql(
            "follow_path",
            number=number,
            path=path,
            recorded=self.recorded_types(number),
            start=[self._start(path, value) for value in path.start],
            hops=[self._hop(hop, f"h{n}") for n, hop in enumerate(path.hops)],
            types=self.types,
        )

    def _start(self, path: Path, value: Value) -> str:
        """A path's first value, over the recorded row `k`. Text keeps its column's collation, as in the SELECT."""
        columns = {column: f"k.c{n}" for n, column in enumerate(path.recorded)}
        for column in value.columns if value.template != "{}" else ():
            if collation := self._collation(self.target.inputs[path.table], column):
                columns[column] = f"(select k.c{path.recorded.index(column)} collate {verbatim(collation)})"
        return _computed([value], columns)[0]

    def _collation(self, input_: Readable, column: str) -> str:
        if isinstance(input_, TargetInput):
            return self.layout.real_types([stand_in_type(input_.target, column)])[0].partition(" collate ")[2]
        declared = input_.table.columns.get(column) if isinstance(input_, Input) else None
        return declared.collation.in_sql if declared and declared.collation else ""

    def _hop(self, hop: Hop, earlier: str) -> str:
        known = {*hop.match, *(value.columns[0] for value in hop.take if value.template == "{}")}
        # Rows that give the same values would multiply the work of each later hop.
        distinct = "" if known >= set(self.target.inputs[hop.table].key) else "distinct "
        return (
            f"select {distinct}{', '.join(self._over(hop.table, 's', hop.take))} from {self._place(hop.table).table} "
            f"as s\n    where {self._matched(hop, 's', _numbered(hop.match, earlier))}"
        )

    def _located(self) -> str:
        anchor, partitioning = self.target.anchor, partitioning_of(self.layout)
        assert anchor and partitioning
        value, place = f"s.{name(anchor.stored[-1])}", self._place(anchor.input.name)
        by_scope = Columns(anchor.input, anchor.names[:-1])
        return _sql(
            "located",
            scope=self.scope.columns,
            is_anchor=self._has_values(by_scope, "s", _numbered(by_scope.names, "scope")),
            table=place.table,
            in_database=place.in_database.format(s="s"),
            anchor_part=partitioning.part_of(value),
            has_part=f"({value} is not null or {place.visible.format(s='s')})",
            has_several=not set(anchor.names[:-1]) >= set(anchor.input.key),
        )

    def source_lsn(self) -> str:
        """The SQL for document `d`'s position. Only staged rows have one, and only paths to its id lead back."""
        paths = (path for path in self.target.paths if path.scope == self.target.key)
        walks = [self._highest_position(path) for path in paths if isinstance(self.target.inputs[path.table], Input)]
        return _sql("source_lsn", walks=walks)

    def _highest_position(self, path: Path) -> str:
        given, joins = self._over(path.table, "h0", path.start), []
        for number, hop in enumerate(path.hops, 1):
            joins.append((self._place(hop.table).table, self._matched(hop, f"h{number}", given)))
            given = self._over(hop.table, f"h{number}", hop.take)
        place = self._place(path.table)
        in_database = place.in_database.format(s="h0")
        return _sql("highest_position", table=place.table, joins=joins, end=given[0], in_database=in_database)

    def as_text(self, values: Sequence[str]) -> str:
        """Values of the scope as an array, in the one spelling under which they are set aside."""
        casts = (f"({value})::{kind}::text" for value, kind in zip(values, self.types, strict=True))
        return f"array[{', '.join(casts)}]::text[]"

    def for_each_tenant(self, values: str, of_tenant: bool) -> str:
        """A query for the main scope's values, which add each tenant to those of the query `values`."""
        tenants = [
            f"select distinct s.{name(input_.stored['tenant_id'][0])}::text from {self._place(input_.name).table} as s "
            f"where {self._place(input_.name).visible_rows('s')}"
            for input_ in filter(has_tenants, self.target.reads)
        ]
        listed = "select %(tenant)s::text" if of_tenant else " union ".join(tenants)
        return f"select found || tenant from ({values}) as v (found) cross join ({listed}) as t (tenant)"

    def staged_values(self, of_tenant: bool) -> list[str]:
        """Queries for the values in which paths end, found without the SELECT."""
        if not self.scope.columns:
            return [f"select {self.as_text([])}"]
        ends = ((p.hops[-1].table, p.hops[-1].take) if p.hops else (p.table, p.start) for p in self.paths.values())
        queries = []
        for table, values in dict.fromkeys(ends):
            place, input_ = self._place(table), self.target.inputs[table]
            query = f"select {self.as_text(self._over(table, 's', values))} from {place.table} as s"
            query += f" where {place.visible_rows('s')}"
            if of_tenant and has_tenants(input_) and self.target.divides_by_tenant:
                query += f" and (s.{name(input_.stored['tenant_id'][0])}::text = %(tenant)s) is not false"
            queries.append(query)
        return queries
