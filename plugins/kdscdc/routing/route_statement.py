"""The one statement that gives rows their route, and does all that follows from it.

Staging uses it to write new events, and the router to route stored rows again. Each brings its own first and last step.
"""

from dataclasses import dataclass

from kdscdc.changes.changed_keys import POSITION
from kdscdc.changes.sets import record_images
from kdscdc.db.quoting import literal, name, names
from kdscdc.db.statements import Statements
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.routing.relations import relation_steps
from kdscdc.routing.sweeps import sweep_steps
from kdscdc.routing.unresolved import unresolved_steps

_sql = Statements(__file__)


@dataclass(frozen=True)
class _Route:
    """A row's route as SQL, over the row `m`, its parent's relation `p` and its store's mapping `t`."""

    store: str = "null::text"
    business_date: str = "null::date"
    resolved: str = "true"
    ambiguous: str = "null::boolean"
    null_in: str | None = None
    """The table in which the route meets a null, if it can."""


def _route(table: Table) -> _Route:
    if not table.routed:
        return _Route()
    store = f"m.{name(table.tenant)}" if table.tenant else "p.tenant"
    resolved = "coalesce(not t.ambiguous, false)" if table.mapped else f"{store} is not null"
    ambiguous, null_in = "t.ambiguous" if table.mapped else _Route.ambiguous, _null_in(table)
    if shared := table.nulls_taken_as("shared"):
        resolved = f"({resolved} or coalesce({null_in} = any({literal(shared)}), false))"
    return _Route(store, _business_date(table), resolved, ambiguous, null_in)


def _null_in(table: Table) -> str | None:
    inherited = "p.null_in" if table.parent and table.parent.null_choices else None
    if not table.when_null:
        return inherited
    # In a hidden row, null may stand for a tenant that could not be read. A delete leaves a route as it was.
    own = f"case m._state when 'live' then {literal(table.name)} when 'hidden' then null else m._old_null_in end"
    return f"case when num_nulls({names(table.route_columns, 'm')}) > 0 then {own} else {inherited or 'null'} end"


def _business_date(table: Table) -> str:
    if table.parent:
        return "p.business_date"
    if not table.business_date:
        return "null::date"
    moment, kind = f"m.{name(table.business_date)}", table.columns[table.business_date].kind
    if kind == "date" or not table.mapped:
        return f"{moment}::date"
    local = f"({moment} at time zone t.timezone)" if kind == "timestamptz" else moment
    mapped = f"({local} - t.day_starts_at::interval)::date"
    if table.tenant and table.when_null:
        return f"case when m.{name(table.tenant)} is null then {moment}::date else {mapped} end"
    return mapped


def _may_have_children(parent: Table, child: Table) -> str:
    """The SQL for whether the parent's row `r` may have children, in any source database."""
    compared = [*(parent.columns[column] for column in parent.key), *(child.columns[column] for column in child.link)]
    if any(column.collation or column.kind in ("char", "citext") for column in compared):
        # The comparison might not be the one that the child's index serves.
        return "true"
    linked = f"({names(child.link, 'c')}) = ({names(parent.key, 'r')})"
    return f"(select true from {name('staging', child.staging)} as c where {linked} limit 1)"


def route_columns(table: Table) -> list[str]:
    """The staging columns that hold a row's route."""
    null_in = ["_null_in"] if table.null_choices else []
    return ["_resolved", "_store", "_business_date", *null_in] if table.routed else ["_resolved"]


def old_columns(pipeline: Pipeline, table: Table) -> str:
    """The stored row `s`, as the `_old_*` columns that `merged` must have."""
    store, business_date = ("s._store", "s._business_date") if table.routed else (_Route.store, _Route.business_date)
    carried = pipeline.carried(pipeline.inputs[table.name]).stored
    return _sql("old_columns", table=table, store=store, business_date=business_date, carried=carried)


def route_statement(
    pipeline: Pipeline, table: Table, *, merged: str, writes: str, new_events: bool, are_bounded: bool = False
) -> str:
    """`merged` selects each row's new values and its `old_columns`. `writes` are the steps that store `routed`."""
    carried = pipeline.carried(pipeline.inputs[table.name])
    position = [POSITION] if pipeline.has_documents else []
    before = [f"_old_{number}" for number in range(len(carried.names))]
    return _sql(
        "route",
        table=table,
        route=_route(table),
        merged=merged,
        may_have_children=[
            _may_have_children(table, each) for each in pipeline.tables.values() if each.parent is table
        ],
        steps=[writes, *relation_steps(table, new_events), *unresolved_steps(table), *sweep_steps(table, new_events)],
        carried=carried.stored,
        before=before,
        position=position,
        record=record_images(table.name, [*carried.names, *position], are_bounded=are_bounded),
    )
