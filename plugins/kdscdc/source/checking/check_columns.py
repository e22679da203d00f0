"""Declared columns beside the source's own."""

import json
from collections.abc import Iterator

from kdscdc.declarations.columns import enum_name
from kdscdc.declarations.pipeline import Pipeline
from kdscdc.declarations.tables import Table
from kdscdc.events.types import COLLATABLE, SLOT_ONLY, ColumnType
from kdscdc.formats.debezium.values.encoding import Modes
from kdscdc.source.catalog import Catalog, SourceColumn, SourceTable
from kdscdc.source.catalog_types import can_alter_labels, odd_arrays, type_of, why_undeclarable
from kdscdc.source.checking.findings import RELOAD, Finding

_KEEPING_ROWS = "Then run `kdscdc db upgrade`, which keeps the rows. `kdscdc status` names any that must be read again."
_PULL = "Run `kdscdc pull --source URL`."
_MILLISECOND_DIGITS = 3


def columns_at_source(table: Table, found: SourceTable) -> dict[str, SourceColumn]:
    """The declared columns that the source has, by declared name."""
    return {
        column: found.columns[name]
        for column in table.declared_columns
        if (name := next((each for each in table.source_names_of(column) if each in found.columns), None))
    }


def check_collation(catalog: Catalog, pipeline: Pipeline) -> Iterator[Finding]:
    columns = (column for table in pipeline.tables.values() for column in table.columns.values())
    if pipeline.file.collation != catalog.collation and any(column.kind in COLLATABLE for column in columns):
        problem = f"The source orders text by {catalog.collation}, and the pipeline does not say so."
        remedy = f"Declare `collation: {catalog.collation}`. Then run `kdscdc db upgrade`."
        yield Finding("The collation", problem, remedy, is_error=False)


def check_columns(catalog: Catalog, pipeline: Pipeline, table: Table, found: SourceTable) -> Iterator[Finding]:
    columns, exact = columns_at_source(table, found), bool(pipeline.file.slot_queue)
    for name in table.declared_columns:
        if not (column := columns.get(name)):
            by_hand = f"remove it from {table.name}, or declare its new name, with this one in `former_names`"
            remedy = f"{_PULL} Or {by_hand}."
            yield Finding(f"{found}.{name}", "The source has no such column.", remedy)
            continue
        subject, removal = f"{found}.{column.in_sql}", f"Remove it from the columns of {table.name}."
        if why := why_undeclarable(column, exact):
            # A varbit whose values all have one length can be declared so, and only its rows tell.
            if not _is_fixed_varbit(catalog, found, column, table.columns[name]):
                yield Finding(subject, f"The stream cannot carry it: {why}.", removal)
                continue
        else:
            # What was declared for Debezium stays right after a move to a slot.
            is_own = exact and bool(table.columns[name].kind in SLOT_ONLY or why_undeclarable(column))
            yield from _check_type(subject, catalog, pipeline, table, name, type_of(column, is_own))
        if odd := not exact and odd_arrays(catalog, found, column):
            yield Finding(subject, f"It holds {odd}.", f"{removal} Or store it as jsonb at the source.")


def check_undeclared(catalog: Catalog, table: Table, found: SourceTable) -> Iterator[Finding]:
    """A warning of the columns that could be declared, and are not."""
    declared = {name for column in table.declared_columns for name in table.source_names_of(column)}
    declared |= set(table.excluded_columns)
    exact = any(column.is_exact for column in table.columns.values())
    others = [c for name, c in found.columns.items() if name not in declared and not why_undeclarable(c, exact)]
    if others := [each for each in others if exact or not odd_arrays(catalog, found, each)]:
        problem = f"It has columns that are not declared, and are ignored: {', '.join(each.in_sql for each in others)}."
        remedy = f"{_PULL} Or to keep one, add it to the columns of {table.name}. {RELOAD}"
        yield Finding(str(found), problem, remedy, is_error=False)


def _is_fixed_varbit(catalog: Catalog, found: SourceTable, column: SourceColumn, declared: ColumnType) -> bool:
    if (column.base, column.dimensions, declared.kind) != ("varbit", 0, "bit") or column.is_generated:
        return False
    return not catalog.has_row(found, f"length({column.in_sql}) <> {declared.precision}", column.in_sql)


def _check_type(
    subject: str, catalog: Catalog, pipeline: Pipeline, table: Table, name: str, actual: ColumnType
) -> Iterator[Finding]:
    declared = table.columns[name]
    if declared.enum and actual.enum and declared.array == actual.array:
        if declared.labels != actual.labels:
            remedy = _relabelling(declared.enum.removeprefix(enum_name(pipeline.name, "")), declared, actual)
            yield Finding(subject, "Its enum has other labels than the declared ones.", remedy)
        return
    problem = (
        f"It is {actual.spelling(catalog.collation)}, and is declared {declared.spelling(pipeline.file.collation)}"
    )
    labels = f", with the labels {json.dumps(actual.labels, ensure_ascii=False)} in `enums`" if actual.enum else ""
    remedy = f"Declare `{name}: {actual.spelling(catalog.collation)}`{labels}. {RELOAD}"
    if _is_stood_in_for(actual, declared):
        remedy = f"Declare `{name}: {actual.spelling(catalog.collation)}`. {_KEEPING_ROWS}"
        yield Finding(subject, f"{problem}, so a SELECT can mean something else than at the source.", remedy)
    elif not _reads_rightly(declared, actual, pipeline.modes):
        yield Finding(subject, f"{problem}, so values are refused or misread.", remedy)
    elif name in table.key and declared.is_loose != actual.is_loose:
        yield Finding(subject, f"{problem}, so keys that are equal on one side differ on the other.", remedy)
    elif name not in table.route_columns:
        # A route's columns are declared like its parent's key, or like the other tenant columns.
        own_collations = (_own(declared, pipeline.file.collation), _own(actual, catalog.collation))
        if _meaning(declared) != _meaning(actual) or own_collations[0] != own_collations[1]:
            problem += ", so a SELECT compares or sorts it differently."
            yield Finding(subject, problem, remedy, is_error=False)


def _relabelling(enum: str, declared: ColumnType, actual: ColumnType) -> str:
    labels = json.dumps(actual.labels, ensure_ascii=False)
    if can_alter_labels(declared.labels, actual.labels):
        return f"In `enums`, declare `{enum}: {labels}`. {RELOAD}"
    has_lost_labels = not set(declared.labels) <= set(actual.labels)
    first = "First run `kdscdc snapshot --source URL`, so that no row has a label that is gone. "
    return (
        f"{first if has_lost_labels else ''}A stored enum cannot change so, and needs a new name. In `enums`, declare "
        f"`{enum}_2: {labels}` in place of {enum}, and give each of its columns `enum {enum}_2`. {RELOAD} "
        "The upgrade names each target that needs `--discard` for it."
    )


def _is_stood_in_for(actual: ColumnType, declared: ColumnType) -> bool:
    """Whether the declared type holds the values, but has other functions, another order or another text."""
    return actual.is_cast_from(declared) or (actual.stands_for != declared.stands_for and actual.holds(declared))


def _reads_rightly(declared: ColumnType, actual: ColumnType, modes: Modes) -> bool:
    if declared.is_exact and declared.kind == actual.kind:
        return declared.holds(actual)
    if declared.kind == actual.kind == "numeric" and modes.decimal == "precise" and actual.precision:
        # Without a schema, only the declaration tells the scale.
        return declared.holds(actual) and declared.scale == actual.scale
    if declared.kind == actual.kind and actual.kind in ("time", "timestamp") and modes.time.startswith("adaptive"):
        return declared.holds(actual) and _in_milliseconds(declared) == _in_milliseconds(actual)
    if declared.kind == "char" and actual.kind != "char":
        return False
    as_text = declared.kind == "text" and actual.kind == "uuid" and declared.array == actual.array
    return as_text or declared.holds(actual)


def _in_milliseconds(column: ColumnType) -> bool:
    return column.precision is not None and column.precision <= _MILLISECOND_DIGITS


def _meaning(column: ColumnType) -> str:
    return column.kind if column.kind in ("char", "citext", "enum") else column.family


def _own(column: ColumnType, default: object) -> object:
    return None if column.collation == default else column.collation
