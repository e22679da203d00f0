"""The statements that compute and write one target."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kdscdc.changes.changed_keys import POSITION
from kdscdc.changes.sets import record_images
from kdscdc.curation.statements.long_values import hashes_of
from kdscdc.curation.statements.path_sql import PathSql
from kdscdc.curation.statements.spellings import comparison_of, means_otherwise
from kdscdc.curation.statements.strategies import render_strategy
from kdscdc.curation.statements.target_inputs import as_run, input_steps
from kdscdc.curation.store.partitions import Partitioning, partitioning_of
from kdscdc.curation.store.registry import TargetLayout
from kdscdc.db.bound_rows import given
from kdscdc.db.own_types import exactly
from kdscdc.db.quoting import literal, name, names, names_as_text
from kdscdc.db.statements import Statements
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.targets import Target
from kdscdc.lineage.results import Scope

_sql = Statements(__file__)
_cached = functools.lru_cache(1024)


@dataclass(frozen=True)
class TargetSql:
    """A target's statements for bound values of one scope."""

    pipeline: Pipeline
    target: Target
    layout: TargetLayout
    scope: Scope
    nulls: frozenset[str] = frozenset()
    """The columns that are null in every bound value. An index serves `=` and `is null`, but no mix."""

    def stored_in_scope(self) -> str:
        """Whether the stored row `t` is in the scope that `s` has as c0, c1, ..."""
        conditions = [
            f"t.{name(column)} {'is null' if column in self.nulls else f'= s.c{number}'}"
            for number, column in enumerate(self.scope.columns)
        ]
        values = {column: f"s.c{number}" for number, column in enumerate(self.scope.columns)}
        return " and ".join([*conditions, *self._same_hashes(values), "t.source_database = %(source_database)s"])

    def _same_hashes(self, values: Mapping[str, str]) -> list[str]:
        """The conditions by which an index finds the stored row `t` with these values, where they may be long."""
        hashes = hashes_of(self.target, self.layout.types)
        return [
            f"{hashes[column].format(f't.{name(column)}')} = {hashes[column].format(value)}"
            for column, value in values.items()
            if column in hashes
        ]

    def bound(self, *more_types: str) -> str:
        """The scope's values, as a subquery. The whole target's is one row."""
        types = [*self._paths.types, *more_types]
        if not types:
            return "(select %(source_database)s::text)"
        # A value that came in two spellings would double its rows, and in a bag no key would object.
        return given("s", types) if self.target.key else f"(select distinct * from {given('s', types)} as s)"

    @property
    def _paths(self) -> PathSql:
        return PathSql(self.target, self.layout, self.scope)

    @property
    def required(self) -> list[str]:
        """The columns without which a row is set aside."""
        return [*(["id"] if self.target.collection else []), *(["tenant_id"] if self.target.requires_tenant else [])]

    @property
    def rows_can_move(self) -> bool:
        """Whether a key can be in one scope now, and in another later. In a bag, that is another row."""
        return bool(self.target.key) and not set(self.scope.columns) <= set(self.target.key)

    @property
    def partitioning(self) -> Partitioning | None:
        return partitioning_of(self.layout)

    @_cached
    def write(
        self, ranges: int | None = None, repair: bool = False, *, take_over: bool = False, emptied: bool = False
    ) -> str:
        """Recompute the bound scope and write what differs: see write.sql.

        With `ranges`, the scope comes with its partitions, which make that many ranges. With None, all are searched.
        A key that is stored in another scope fails the statement, unless it may `take_over` a key which that scope no
        longer gives. If the scope is to be `emptied`, the SELECT does not run.
        """
        target, partitioning, scope = self.target, self.partitioning, self.scope.columns
        # An append-only target is repaired, after an erasure or a mapping change, as a merge.
        strategy = "merge" if repair and target.strategy == "append_only" else target.strategy
        stored_row = "t.ctid = d._row and t.tableoid = d._table" if partitioning else "t.ctid = d._row"
        if ranges == 0:
            stored_row = "false"
        elif partitioning and ranges and scope == target.key:
            stored_row += f" and t.{name(partitioning.column)} = d._part and {partitioning.in_bounds(ranges)}"
        no_rows = f"select {names(target.columns)}, true as _present from {name('curated', target.name)} where false"
        fresh = no_rows if emptied else self.fresh()
        key_is_taken = "exists (table _elsewhere)"
        if take_over:
            columns = dict.fromkeys(target.key + scope)
            key_is_taken = _sql("still_given", select=as_run(target), scope=scope, columns=columns)
        source_lsn = self._paths.source_lsn() if target.collection else "null"
        return _sql(
            "write",
            target=target,
            inputs=input_steps(target),
            bound=self.bound("bigint") if target.collection else self.bound(),
            fresh=f"select *, {self._written_at[0]} from (\n{fresh}\n) as q" if target.written_at else fresh,
            refusals=self._refusals(),
            key_is_taken=key_is_taken if self.rows_can_move else None,
            stored=self._stored(ranges),
            diff=self._diff(),
            recorded=self._recorded(),
            strategy=render_strategy(self.pipeline.settings.project_dir, strategy, target, stored_row, source_lsn),
        )

    @property
    def _written_at(self) -> list[str]:
        return [f"%(written_at)s::timestamptz as {name(self.target.written_at)}"] if self.target.written_at else []

    def fresh(self) -> str:
        """The rows that the SELECT gives for `_scope`."""
        rows = as_run(self.target, self.scope.sql(self.nulls, self.layout.borrowed))
        return _sql("fresh", target=self.target, rows=rows, per_value=self.scope.per_value)

    def _refusals(self) -> str:
        return _sql("refusals", target=self.target, required=self.required)

    def _stored(self, ranges: int | None) -> str:
        target, partitioning = self.target, self.partitioning
        part_types = in_partition = None
        if partitioning and ranges:
            part_types = [*self._paths.types, partitioning.part_type]
            in_partition = (
                f"{partitioning.in_part(f's.c{len(self.scope.columns)}')} and {partitioning.in_bounds(ranges)}"
            )
        return _sql(
            "stored",
            target=target,
            part_types=part_types,
            in_scope="false" if ranges == 0 else self.stored_in_scope(),
            in_partition=in_partition,
            rows_can_move=self.rows_can_move,
            same_hashes=self._same_hashes({column: f"arrived.{name(column)}" for column in target.key}),
        )

    def _diff(self) -> str:
        target, scope, more = self.target, self.scope.columns, [*self._written_at, *self._for_readers()]
        if target.collection:
            by_id = scope == target.key
            return _sql("diff_documents", target=target, more=more, scope=scope, by_id=by_id, differs=self._differs())
        part = f"t.{name(target.partition.column)}" if target.partition else "null"
        pairing = self._pairing(set(scope) - self.nulls, exactly)
        return _sql("diff", target=target, more=more, part=part, differs=self._differs(), **pairing)

    def _for_readers(self) -> list[str]:
        """The columns of `_diff` that recorded.sql needs."""
        if not (input_ := self.pipeline.as_input(self.target)):
            return []
        was_stored = "t._row is not null" + (" and t.deleted_at is null" if self.target.collection else "")
        stays = f"{was_stored} and f._present" + (" and f.tenant_id = t.tenant_id" if input_.has_tenants else "")
        changed = ", ".join(
            f"case when {self._differs([each])} then {literal(each)} end" for each in self.target.columns
        )
        return [
            f"{was_stored} as _was_stored",
            f"case when {stays} then array_remove(array[{changed}], null) end as _columns",
            *(f"t.{name(column)} as _old_{n}" for n, column in enumerate(self.pipeline.carried(input_).names)),
        ]

    def _recorded(self) -> str | None:
        if not (input_ := self.pipeline.as_input(self.target)):
            return None
        carried, has_position = self.pipeline.carried(input_).names, self.pipeline.has_documents
        return _sql(
            "recorded",
            carried=carried,
            old=[f"_old_{n}" for n in range(len(carried))],
            position=["%(position)s::bigint"] if has_position else [],
            record=record_images(input_.name, [*carried, *([POSITION] if has_position else [])]),
        )

    @_cached
    def needed_partitions(self) -> str:
        assert self.partitioning
        part = self.partitioning.part_of(f"f.{name(self.partitioning.column)}")
        return self._over_fresh("needed_partitions", part=part)

    @_cached
    def count_rows(self) -> str:
        return self._over_fresh("count_rows", scope=self.scope.columns, refusals=self._refusals())

    def _over_fresh(self, statement: str, **inputs: object) -> str:
        steps = input_steps(self.target)
        return _sql(statement, target=self.target, inputs=steps, bound=self.bound(), fresh=self.fresh(), **inputs)

    def main_values(self, of_tenant: bool) -> str:
        """A query for the main scope's values that have or should have rows in this scope."""
        return self._over_fresh("main_values", stored=self.stored_values(of_tenant), **self._main_value(of_tenant))

    def stored_values(self, of_tenant: bool) -> str:
        scope = {"bound": self.bound(), "in_scope": self.stored_in_scope()}
        return _sql("stored_values", target=self.target, **scope, **self._main_value(of_tenant))

    @_cached
    def having_more_rows(self) -> str:
        bound = given("s", self._paths.types, with_number=True) if self.scope.columns else "(select 1 as number)"
        return _sql("having_more_rows", target=self.target, bound=bound, in_scope=self.stored_in_scope())

    def _main_value(self, of_tenant: bool) -> dict[str, str]:
        main = PathSql(self.target, self.layout, self.target.scopes[0])
        return {
            "value": main.as_text([f"t.{name(column)}" for column in self.target.scope]),
            "chosen": "t.tenant_id::text = %(tenant)s" if of_tenant else "true",
        }

    @_cached
    def drift(self, of_tenant: bool, from_date: bool, until_date: bool) -> str:
        """The rows of the bound scope and portion that differ from a recompute: see drift.sql."""
        target = self.target
        chosen = ["tenant_id = %(tenant)s"] if of_tenant else []
        chosen += ["coalesce(tenant_id::text, '') = ''"] if target.divides_by_tenant and not of_tenant else []
        if column := target.date_column:
            chosen += [f"{name(column)} >= %(first_date)s"] if from_date else []
            chosen += [f"{name(column)} < %(last_date)s::date + 1"] if until_date else []
        return self._drift(chosen, never_null={"tenant_id"} if of_tenant else set())

    @_cached
    def drift_as_written(self) -> str:
        """As `drift` for all of the bound scope, with the SELECT planned by itself, as it is for a write."""
        return self._drift([], never_null=set(), is_planned_alone=True)

    def _drift(self, chosen: list[str], never_null: set[str], is_planned_alone: bool = False) -> str:
        target = self.target

        def either(columns: Sequence[str]) -> str:
            fresh, stored = (f"array[{names_as_text(columns, alias)}]::text[]" for alias in "ft")
            return f"case when f._copies is null then {stored} else {fresh} end"

        return self._over_fresh(
            "drift",
            scope_columns=self.scope.columns,
            in_scope=self.stored_in_scope(),
            chosen=" and ".join(chosen) or "true",
            present="deleted_at is null" if target.collection else "true",
            key=either(target.naming_columns),
            scopes=either(target.scope_columns),
            partition_value=either((target.partition.column,)) if target.partition else "null",
            is_planned_alone=is_planned_alone,
            differs=means_otherwise(target, self.layout.types),
            **self._pairing(never_null, functools.partial(comparison_of, target)),
        )

    def _pairing(self, never_null: set[str], comparison: Callable[[str], str]) -> dict[str, str | None]:
        """`same_row` is whether the fresh row `f` and the stored row `t` are one.

        A bag's rows are paired by all their values, each with the `comparison` for its type. Equal rows are told apart
        by the column that `copy` adds.
        """
        target = self.target
        if target.key:
            values = {column: name(column) for column in target.identity}
        else:
            values = {column: name(column) + comparison(self.layout.types[column]) for column in target.columns}

        def same(column: str) -> str:
            fresh, stored = f"f.{values[column]}", f"t.{values[column]}"
            if column in never_null:
                return f"{fresh} = {stored}"
            # Nulls in arrays are equal, and unlike IS NOT DISTINCT FROM that can be hashed, as a full join must be.
            equal = f"array[{fresh}] = array[{stored}]"
            is_array = self.layout.types[column].endswith("[]")
            return f"{equal} and ({fresh} is null) = ({stored} is null)" if is_array else equal

        same_row = " and ".join(map(same, values))
        if target.key:
            return {"same_row": same_row, "copy": None}
        copy = f"row_number() over (partition by {', '.join(values.values())}) as _copy"
        return {"same_row": f"{same_row} and f._copy = t._copy", "copy": copy}

    def _differs(self, columns: Sequence[str] = ()) -> str:
        values = [name(column) + exactly(self.layout.types[column]) for column in columns or self.target.columns]
        return " is distinct from ".join(f"({', '.join(f'{row}.{value}' for value in values)})" for row in "ft")


def preview(pipeline: Pipeline, target: Target) -> str:
    """The statement for the target's main scope, without asking the database. Some types are guessed."""
    types = {column: target.select.types.get(column, "text") for column in target.columns}
    sql = TargetSql(pipeline, target, TargetLayout.of(target, types), target.scopes[0])
    return sql.write(1 if target.anchor else None).replace("%%", "%")
