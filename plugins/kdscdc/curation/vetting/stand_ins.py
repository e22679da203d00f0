"""Columns whose values are not quite the source's, and the refusal of a SELECT that could tell the difference."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import psycopg

from kdscdc.curation.statements.target_inputs import input_steps, select_over
from kdscdc.curation.vetting.parse_tree import Node, parse_tree, passing_name
from kdscdc.curation.vetting.text_rules import TextRules
from kdscdc.curation.vetting.value_flow import (
    EQUALITY,
    EXPLICIT_CAST,
    FINE_EXTRACT,
    JSON,
    ORDER,
    SUBSCRIPT,
    TEXT,
    Use,
    ValueFlow,
)
from kdscdc.db.connection import Connection
from kdscdc.db.own_types import is_kept_as_text
from kdscdc.db.quoting import name
from kdscdc.db.warehouse import Warehouse
from kdscdc.declarations.inputs import Readable, TargetInput
from kdscdc.declarations.tables import Input
from kdscdc.declarations.targets import Target
from kdscdc.events.types import ColumnType
from kdscdc.formats.debezium.values.encoding import Modes


@dataclass(frozen=True)
class StandIn:
    """One way in which stored values differ from the source's."""

    kind: str
    """The stored type. What an expression computes from such a value, in this type, differs as well."""
    cause: str
    remedy: str
    """`{}` is the column."""
    differs_in: frozenset[str]
    """The functions, operators and other uses that the source has too, with another result."""
    mended_by: frozenset[str]


_HSTORE = StandIn(
    "jsonb",
    "is an hstore, which is stored as jsonb",
    "Write `{} ->> 'key'` for a key's text, or `{}::jsonb` to treat it as jsonb",
    frozenset({"->", SUBSCRIPT, ORDER, TEXT}),
    frozenset({EXPLICIT_CAST, JSON}),
)
_LTREE = StandIn(
    "text",
    "is an ltree, which is stored as text",
    "Write `{}::text` to treat it as text, or `string_to_array({}::text, '.')` for its labels",
    frozenset({"||", "~", "@@", ORDER}),
    frozenset({EXPLICIT_CAST, TEXT}),
)
_OPAQUE = StandIn(
    "text",
    "has a type that the warehouse lacks, and is stored as its text",
    "Write `{}::text` to treat it as text",
    frozenset({"||", "~", "@@", EQUALITY, JSON, ORDER}),
    frozenset({EXPLICIT_CAST, TEXT}),
)
_TIMETZ = StandIn(
    "timetz",
    "is a timetz, which Debezium sends in UTC, without its own offset",
    "Write `{} at time zone 'UTC'`",
    frozenset({"extract", "overlaps", "time", "timestamptz", EQUALITY, FINE_EXTRACT, JSON, ORDER, TEXT}),
    frozenset({"timezone"}),
)
_XML = StandIn(
    "xml",
    "is xml, which the log gives as PostgreSQL prints it, mostly without its declaration",
    "Take its parts with `xpath` or `xmltable`, or write `concat({})` for the printed text",
    frozenset({EXPLICIT_CAST}),
    frozenset({"xpath"}),
)
_INTERVAL = StandIn(
    "interval",
    "is an interval, and by default Debezium sends 24 hours as it sends one day",
    "Write `justify_hours({})`. If the connector has interval.handling.mode=string, or is not PostgreSQL's, "
    "put `interval_handling_mode: string` in the pipeline's file instead. After changing that mode, take a snapshot",
    frozenset({"date_trunc", "extract", "to_char", JSON, TEXT}),
    frozenset({"justify_hours", "justify_interval"}),
)
_NUMERIC = StandIn(
    "numeric",
    "is a numeric with no scale, whose trailing zeros Debezium drops",
    "Write `trim_scale({})` or `round({}, 2)`. If the source's column has a scale, declare it instead. If the "
    "connector has always had decimal.handling.mode=string, put `decimal_handling_mode: string` in the pipeline's file",
    frozenset({"scale", TEXT}),
    frozenset({"ceil", "ceiling", "floor", "numeric", "round", "trim_scale", "trunc"}),
)


@dataclass(frozen=True)
class _Inexact:
    """A source table's column that has a stand-in."""

    table: str
    column: str
    stand_in: StandIn

    def is_kept_by(self, use: Use) -> bool:
        return use.name not in self.stand_in.mended_by and use.may_give(self.stand_in.kind)


_Columns = dict[str, frozenset[_Inexact]]
"""For each column of an input or a target, the inexact ones whose values it can hold."""


def stand_in_refusal(warehouse: Warehouse, target: Target) -> str | None:
    """Why the SELECT could differ from the source's answer. Only passing a stand-in through is no reason."""
    flow, rules = _flow(warehouse, target), TextRules(warehouse)
    reasons = {
        f"{target.file.name} {use} {each.table}.{each.column}. That {each.stand_in.cause}. "
        f"{each.stand_in.remedy.replace('{}', each.column)}."
        for use, each in (flow.uses if flow else ())
        if use.name in each.stand_in.differs_in
    }
    if rules.differ:
        reasons |= {f"{target.file.name} {each}" for each in rules.differences(_tree(warehouse.connection, target, {}))}
    if not reasons:
        return None
    return f"Target {target.name} is not written, because it could differ from the source's answer: " + " ".join(
        sorted(reasons)
    )


def _stand_in(connection: Connection, column: ColumnType, modes: Modes) -> StandIn | None:
    match column.stands_for or column.kind:
        case "hstore":
            return _HSTORE
        case "ltree":
            return _LTREE
        case "opaque":
            return _OPAQUE
        case "extension" if is_kept_as_text(connection, column):
            return _OPAQUE
        case "xml":
            return _XML
        case "timetz" if not column.is_exact:
            return _TIMETZ
        case "interval" if not column.keeps_hours:
            return _INTERVAL
        case "numeric" if not (column.precision or column.is_exact) and modes.decimal != "string":
            return _NUMERIC
    return None


def _inexact_columns(warehouse: Warehouse, input_: Readable) -> _Columns:
    pipeline = warehouse.pipeline
    if isinstance(input_, Input):
        return {
            column: frozenset({_Inexact(input_.table.name, column, stand_in)})
            for column, kind in input_.table.columns.items()
            if (stand_in := _stand_in(warehouse.connection, kind, pipeline.modes))
        }
    if isinstance(input_, TargetInput) and (flow := _flow(warehouse, upstream := pipeline.targets[input_.target])):
        return dict(zip(upstream.columns, flow.outputs, strict=True))
    return {}


def _flow(warehouse: Warehouse, target: Target) -> ValueFlow[_Inexact] | None:
    """Where the SELECT's inexact values go. None if it reads none."""
    inputs: dict[str, _Columns] = {}
    for input_, columns in target.reads.items():
        inexact = _inexact_columns(warehouse, input_)
        inputs[input_.name] = {column: inexact.get(column, frozenset()) for column in columns}
    if not any(held for columns in inputs.values() for held in columns.values()):
        return None
    connection = warehouse.connection
    try:
        with connection.transaction(force_rollback=True):
            tree = _tree(connection, target, dict(_own_types(connection, target, inputs)))
    except psycopg.ProgrammingError:
        # Such as a recursive query, whose parts must agree in their types.
        tree = _tree(connection, target, {})
    return ValueFlow(connection, tree, [list(columns.values()) for columns in inputs.values()], _Inexact.is_kept_by)


def _own_types(
    connection: Connection, target: Target, inputs: Mapping[str, _Columns]
) -> Iterator[tuple[tuple[str, str], str]]:
    """Domains for columns that have a stand-in. PostgreSQL keeps no trace of a cast to a column's own type."""
    domains = {each: passing_name(each.kind) for each in (_HSTORE, _LTREE, _OPAQUE)}
    for stand_in, domain in domains.items():
        connection.execute(f"create domain {domain} as {stand_in.kind}", prepare=False)
    for input_, columns in inputs.items():
        for column, held in columns.items():
            spelling = target.inputs[input_].columns[column]
            for stand_in in {each.stand_in for each in held} & domains.keys():
                if spelling.removesuffix("[]") == stand_in.kind:
                    yield (input_, column), spelling.replace(stand_in.kind, domains[stand_in])


def _tree(connection: Connection, target: Target, types: Mapping[tuple[str, str], str]) -> Node:
    """The parse tree of the SELECT, with other types for some of its inputs' columns."""

    def retyped(input_: str, columns: tuple[str, ...]) -> str:
        outputs = ", ".join(name(c) + (f"::{types[input_, c]}" if (input_, c) in types else "") for c in columns)
        return f"(with {input_steps(target)}_input as (select {outputs} from {name(input_)}) table _input) as _input"

    tables = {input_: retyped(input_, columns) for input_, columns in target.columns_read.items()}
    as_written = replace(target, select=replace(target.select, text=target.select.written))
    return parse_tree(connection, select_over(as_written, tables) % {"source_database": "''::text"})
